//! Telling the process that started the probe what is happening, to the last.
#![forbid(unsafe_code)]

use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cloison_loader::probe::protocol::{CHANNEL_LOST, Frame, Message};
use cloison_os::helper::Channel;
use cloison_os::modules::{self, Module};
use cloison_os::signals::Crash;
use parking_lot::Mutex;

const FRAME_LIMIT: usize = 48;

struct Reporter {
    channel: Mutex<&'static Channel>,
    /// Where the modules are that were there before the vendor.
    own_modules: Vec<usize>,
    /// A vendor may fork.
    process: u32,
}

static CRASHING: AtomicBool = AtomicBool::new(false);
static REPORTER: OnceLock<Reporter> = OnceLock::new();

pub fn start(channel: Channel) {
    let own_modules = modules::loaded().iter().map(|module| module.extent.start).collect();
    let _ = REPORTER.set(Reporter {
        channel: Mutex::new(Box::leak(Box::new(channel))),
        own_modules,
        process: std::process::id(),
    });
    cloison_os::signals::on_crash(report_crash);
}

pub fn send(message: &Message) {
    let reporter = REPORTER.get().filter(|it| it.process == std::process::id());
    // A thread may have crashed with the lock held.
    let channel = reporter.and_then(|it| it.channel.try_lock_for(Duration::from_secs(1)));
    if channel.is_some_and(|mut channel| channel.write_all(&message.encode()).is_err()) {
        cloison_os::process::exit_at_once(CHANNEL_LOST);
    }
}

/// Never returns while another thread is reporting its crash.
pub fn step(call: &str) {
    while CRASHING.load(Ordering::Relaxed) {
        std::thread::park();
    }
    send(&Message::Step(call.into()));
}

/// Reports which of the modules the vendor has added, and returns those.
pub fn send_libraries(modules: Vec<Module>) -> Vec<Module> {
    let mut added = modules;
    added.retain(|module| {
        REPORTER.get().is_some_and(|it| !it.own_modules.contains(&module.extent.start))
    });
    send(&Message::Libraries(added.iter().map(|module| module.path.clone().into()).collect()));
    added
}

fn report_crash(Crash { signal, modules, stack }: Crash) {
    CRASHING.store(true, Ordering::Relaxed);
    let vendors = send_libraries(modules.clone());
    let is_ours = |address: &usize| modules[0].extent.contains(address);
    let locate = |mut addresses: Vec<usize>| {
        addresses.retain(|it| !is_ours(it));
        // How the probe came to call the vendor is of no interest.
        let entry = addresses.iter().rposition(|&it| modules::containing(&vendors, it).is_some());
        addresses.truncate(entry.map_or(FRAME_LIMIT, |outermost| outermost + 1));
        let frames: Vec<Frame> = addresses.iter().map(|&it| frame(&modules, it)).collect();
        send(&Message::Backtrace(frames.clone()));
        (frames, addresses)
    };
    // The news goes ahead of each piece of work that the process may no longer be able to do.
    let known = stack.map(locate);
    send(&Message::Crashed(signal));
    let (mut frames, addresses) = known.unwrap_or_else(|| {
        // This handler and the kernel's way into it come first.
        locate(own_stack().into_iter().skip_while(is_ours).skip(1).collect())
    });
    for (frame, address) in frames.iter_mut().zip(addresses) {
        backtrace::resolve(address as *mut _, |symbol| {
            frame.function =
                frame.function.take().or(symbol.name().map(|name| format!("{name:#}")));
        });
    }
    send(&Message::Backtrace(frames));
}

fn own_stack() -> Vec<usize> {
    let mut addresses = Vec::new();
    backtrace::trace(|frame| {
        addresses.push(frame.ip() as usize);
        addresses.len() < FRAME_LIMIT
    });
    addresses
}

fn frame(modules: &[Module], address: usize) -> Frame {
    let module = modules::containing(modules, address);
    Frame {
        module: module.map_or("?".into(), |it| it.path.display().to_string()),
        offset: (address - module.map_or(0, |it| it.bias)) as u64,
        function: None,
    }
}
