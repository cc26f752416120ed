//! Runs the compiler in surroundings of its own: a large stack, the default floating-point
//! environment, and a net for panics.

use std::cell::Cell;
use std::fmt::Display;
use std::io;

use cloison_native::FloatEnvironment;
use cloison_os::{panic, threads};

const THREAD_NAME: &str = "cloison-compile";

thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });

#[derive(Clone, Debug)]
pub enum Fault {
    /// No thread could be started.
    OutOfMemory,
    /// With the text for the user.
    Bug(String),
}

/// The text that tells a user of a bug.
pub fn bug(what: impl Display) -> String {
    format!("this is a bug in Cloison's compiler, not in the program: {what}")
}

/// Runs `body` and waits for it. Within another such call, this needs no new thread.
pub fn run<T: Send>(body: impl FnOnce() -> T + Send) -> Result<T, Fault> {
    if GUARDED.get() {
        return guarded(body);
    }
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new()
            .name(THREAD_NAME.into())
            .stack_size(cloison_clc::STACK_SIZE);
        let thread = threads::without_signals(|| builder.spawn_scoped(scope, || guarded(body)));
        let outcome = thread.map_err(|_| Fault::OutOfMemory)?.join();
        outcome.unwrap_or_else(|_| Err(Fault::Bug(bug("its thread was lost"))))
    })
}

/// Starts `body`, for which nobody waits, not even at exit.
pub fn run_in_background(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    threads::spawn_quiet(THREAD_NAME, cloison_clc::STACK_SIZE, || drop(guarded(body)))
}

fn guarded<T>(body: impl FnOnce() -> T) -> Result<T, Fault> {
    GUARDED.set(true);
    let _environment = FloatEnvironment::enter();
    panic::catch(body).map_err(|panic| Fault::Bug(bug(panic)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_reported_as_a_compiler_bug() {
        let Err(Fault::Bug(text)) = run(|| panic!("lane {}", 17)) else { panic!("no fault") };
        assert!(text.contains("bug in Cloison's compiler") && text.contains("lane 17"), "{text}");
    }

    #[test]
    fn a_caller_with_a_small_stack_gets_a_large_one() {
        fn descend(levels: u32) -> u32 {
            let frame = std::hint::black_box([1; 1024]);
            if levels == 0 { 0 } else { descend(levels - 1) + std::hint::black_box(&frame)[7] }
        }
        let caller =
            std::thread::Builder::new().stack_size(32 << 10).spawn(|| run(|| descend(2000)));
        assert_eq!(caller.unwrap().join().unwrap().unwrap(), 2000);
    }
}
