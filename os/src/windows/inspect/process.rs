//! Stopping the process, and having the last word when it ends.

use std::sync::OnceLock;

use windows_sys::Win32::System::Diagnostics::Debug::DebugBreak;

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> i32;
}

/// Runs `last_word` at exit, after the application's exit handlers and static destructors. Only the
/// first call counts.
pub fn after_exit_handlers(last_word: fn()) {
    static LAST_WORD: OnceLock<fn()> = OnceLock::new();
    extern "C" fn finalise() {
        if let Some(last_word) = LAST_WORD.get() {
            _ = crate::panic::catch(last_word);
        }
    }
    if LAST_WORD.set(last_word).is_ok() {
        // A DLL has a list of its own, which runs when it is detached, after those that import it.
        atexit(finalise);
    }
}

/// Flushes C's streams and ends the process, from anywhere, an exit handler included.
pub fn exit_now(status: u8) -> ! {
    crate::stdout::flush_all_streams();
    crate::process::exit_at_once(status.into())
}

/// Stops in the debugger. Without one, the process dies of `STATUS_BREAKPOINT`.
pub fn breakpoint() {
    // SAFETY: it only raises an exception.
    unsafe { DebugBreak() };
}
