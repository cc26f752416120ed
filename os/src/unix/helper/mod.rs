//! Helpers that are not the application's children, so that they raise no `SIGCHLD`, are never
//! returned by `wait()` and get no signal from the terminal.

mod keeper;
mod launch;

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::helper::{Command, Exit, Output, START_LIMIT};
pub use keeper::enter;

/// A byte stream between the application and a helper. `write` never raises `SIGPIPE`.
pub type Channel = UnixStream;

/// Where a helper finds its channel, and its keeper the lifeline.
const CHANNEL_FD: RawFd = 3;
const LIFELINE_FD: RawFd = 4;

impl Command {
    /// Starts the helper and waits until it has called [`enter`].
    pub fn spawn(&self) -> io::Result<(Helper, Channel)> {
        let (channel, their_channel) = launch::socket_pair()?;
        let (mut lifeline, their_lifeline) = launch::socket_pair()?;
        lifeline.write_all(&std::process::id().to_ne_bytes())?;
        launch::detached(self, their_channel, their_lifeline)?;

        let word = || match read_word(&lifeline, Some(START_LIMIT)) {
            Ok(Some(word)) => Ok(word),
            _ => Err(io::Error::other(format!("{} did not start", self.program.display()))),
        };
        let (keeper, id) = (word()?, word()?);
        Ok((Helper { id: id as u32, keeper, lifeline, exit: Mutex::new(None) }, channel))
    }
}

/// `SIGSEGV` for 11, and so on.
pub fn signal_name(signal: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => stringify!($name).to_owned(),)*
                _ => format!("signal {signal}"),
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
        SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGCHLD SIGXCPU SIGXFSZ SIGPROF SIGSYS)
}

/// A running helper. Once this is dropped, the helper has a moment to leave before it is killed.
#[derive(Debug)]
pub struct Helper {
    id: u32,
    keeper: libc::pid_t,
    lifeline: UnixStream,
    exit: Mutex<Option<Exit>>,
}

impl Helper {
    /// The helper's process id.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Kills the helper at once. Its channel then reads end-of-file.
    pub fn kill(&self) {
        // If this fails, the keeper has gone and the helper with it.
        let _ = (&self.lifeline).write(&[libc::SIGKILL as u8]);
    }

    /// Has the helper abort, so that a handler of its own can report where it is stuck.
    pub fn abort(&self) {
        let _ = (&self.lifeline).write(&[libc::SIGABRT as u8]);
    }

    /// How the helper ended, or `None` if it still runs after `limit`.
    pub fn wait(&self, limit: Duration) -> Option<Exit> {
        wait_readable(&[self.lifeline.as_raw_fd()], Some(limit))?;
        let mut exit = self.exit.lock().unwrap_or_else(PoisonError::into_inner);
        Some(*exit.get_or_insert_with(|| match read_word(&self.lifeline, None) {
            Ok(Some(status)) if libc::WIFEXITED(status) => Exit::Code(libc::WEXITSTATUS(status)),
            Ok(Some(status)) => Exit::Signal(libc::WTERMSIG(status)),
            _ => Exit::Unknown,
        }))
    }
}

impl Drop for Helper {
    /// An application that is a container's first process inherits every orphan, the keeper too.
    fn drop(&mut self) {
        if std::process::id() == 1 {
            self.kill();
            // SAFETY: a null status pointer is allowed.
            unsafe { libc::waitpid(self.keeper, std::ptr::null_mut(), 0) };
        }
    }
}

fn read_word(mut stream: &UnixStream, limit: Option<Duration>) -> io::Result<Option<i32>> {
    if wait_readable(&[stream.as_raw_fd()], limit).is_none() {
        return Ok(None);
    }
    let mut bytes = [0; 4];
    stream.read_exact(&mut bytes)?;
    Ok(Some(i32::from_ne_bytes(bytes)))
}

/// The index of a channel that has data or has been closed; `None` if there is none after `limit`.
pub fn wait_for_any(channels: &[&Channel], limit: Duration) -> Option<usize> {
    let descriptors: Vec<RawFd> = channels.iter().map(|it| it.as_raw_fd()).collect();
    wait_readable(&descriptors, Some(limit))
}

/// Negative descriptors are ignored.
fn wait_readable(descriptors: &[RawFd], limit: Option<Duration>) -> Option<usize> {
    let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
    let mut polled: Vec<_> = descriptors
        .iter()
        .map(|&fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 })
        .collect();
    loop {
        let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
        let millis = left.map_or(-1, |it| it.as_micros().div_ceil(1000).min(1 << 30) as i32);
        // SAFETY: the pointer and count are those of a live vector.
        let ready = unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as _, millis) };
        if ready > 0 {
            return polled.iter().position(|it| it.revents != 0);
        }
        if millis == 0 {
            return None;
        }
    }
}
