//! The application's side of the helper processes: one for each compilation under way.

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use cloison_native::Error;
use cloison_os::fork;
use cloison_os::helper::{Channel, Command, Helper};

use crate::protocol::{Kind, Message};

/// A helper that takes longer over one kernel is killed.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Starts helpers as they are needed. One that has had no work for a few seconds leaves by itself.
#[derive(Debug)]
pub struct Llvm {
    executable: PathBuf,
    command: Command,
    /// Only ever tried, never waited for: a fork may have left it locked.
    idle: Mutex<Vec<Connection>>,
    unavailable: OnceLock<String>,
}

#[derive(Debug)]
struct Connection {
    helper: Helper,
    channel: Channel,
    generation: u32,
}

impl Llvm {
    /// The helper's file name.
    pub const EXECUTABLE: &str = "cloison-llvm";

    /// Without a `library`, the helper takes the newest that the system has. Helpers get the
    /// environment as it is now.
    pub fn new(executable: PathBuf, library: Option<PathBuf>) -> Self {
        let mut command = Command::new(&executable);
        // The application's own libraries and tools have no business in the helper.
        command.inherit_now().env("LD_PRELOAD", "").env("LD_AUDIT", "");
        if let Some(library) = &library {
            command.arg(library);
        }
        Self { executable, command, idle: Mutex::default(), unavailable: OnceLock::new() }
    }

    /// The name of the library in use. This starts a helper.
    pub fn library_name(&self) -> Result<String, Error> {
        self.start().map(|(_, name)| name)
    }

    /// Whether an attempt has shown that there is no LLVM to be had.
    pub fn is_known_unavailable(&self) -> bool {
        self.unavailable.get().is_some()
    }

    pub(crate) fn ask(&self, kind: Kind, module: String) -> Result<Message, Error> {
        let request = Message::new(kind, module);
        // An idle helper may have left, or be leaving just now.
        let reused = self.take_idle().map(|connection| (connection.exchange(&request), connection));
        let (reply, connection) = match reused {
            Some((reply, connection)) if reply.as_ref().err().is_none_or(is_timeout) => {
                (reply, connection)
            }
            _ => self.start().map(|(connection, _)| (connection.exchange(&request), connection))?,
        };
        let reply = reply.map_err(|error| connection.explain(&error))?;
        if let Ok(mut idle) = self.idle.try_lock() {
            idle.push(connection);
        }
        if reply.kind != kind {
            return Err(Error::Bug(format!("LLVM: {}", String::from_utf8_lossy(&reply.bytes))));
        }
        Ok(reply)
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.try_lock().ok()?;
        // A forked child may have closed its parent's descriptors and given their numbers away.
        idle.extract_if(.., |it| it.generation != fork::generation()).for_each(std::mem::forget);
        idle.pop()
    }

    fn start(&self) -> Result<(Connection, String), Error> {
        if let Some(reason) = self.unavailable.get() {
            return Err(Error::Unavailable(reason.clone()));
        }
        let greeted = self.command.spawn().and_then(|(helper, channel)| {
            channel.set_read_timeout(Some(TIME_LIMIT))?;
            channel.set_write_timeout(Some(TIME_LIMIT))?;
            Ok((
                Message::receive(&channel)?,
                Connection { helper, channel, generation: fork::generation() },
            ))
        });
        let reason = match greeted {
            Ok((greeting, connection)) => {
                let text = String::from_utf8_lossy(&greeting.bytes).into_owned();
                if greeting.kind == Kind::Ready {
                    return Ok((connection, text));
                }
                text
            }
            Err(error) => format!("{} does not run: {error}", self.executable.display()),
        };
        Err(Error::Unavailable(self.unavailable.get_or_init(|| reason).clone()))
    }
}

impl Connection {
    fn exchange(&self, request: &Message) -> io::Result<Message> {
        request.send(&self.channel)?;
        Message::receive(&self.channel)
    }

    fn explain(&self, error: &io::Error) -> Error {
        if is_timeout(error) {
            self.helper.kill();
            return Error::Limit(format!("LLVM took more than {} seconds", TIME_LIMIT.as_secs()));
        }
        Error::Bug(match self.helper.wait(Duration::from_secs(1)) {
            Some(exit) => format!("the LLVM helper {exit}"),
            None => format!("the LLVM helper gave no answer: {error}"),
        })
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)
}
