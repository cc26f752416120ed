//! Stopping the process, and having the last word when it ends.

use std::sync::OnceLock;

static LAST_WORD: OnceLock<fn()> = OnceLock::new();

#[used]
#[unsafe(link_section = ".fini_array")]
static FINALISER: extern "C" fn() = {
    extern "C" fn finalise() {
        if let Some(last_word) = LAST_WORD.get() {
            _ = crate::panic::catch(last_word);
        }
    }
    finalise
};

/// Runs `last_word` at exit, after the application's exit handlers and static destructors, which
/// `atexit` cannot promise. Only the first call counts.
pub fn after_exit_handlers(last_word: fn()) {
    // The reference keeps the finaliser when this crate is linked from an archive.
    std::hint::black_box(&FINALISER);
    LAST_WORD.get_or_init(|| last_word);
}

/// Flushes C's streams and ends the process, from anywhere, an exit handler included.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: both are callable at any time.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status.into())
    }
}

/// Stops in the debugger. Without one, the process dies of `SIGTRAP`.
pub fn breakpoint() {
    // SAFETY: a zeroed action is the default one, and the old action is put back as it was.
    unsafe {
        // Vendors install handlers that would swallow the signal.
        let mut old = std::mem::zeroed();
        libc::sigaction(libc::SIGTRAP, &std::mem::zeroed(), &mut old);
        libc::raise(libc::SIGTRAP);
        libc::sigaction(libc::SIGTRAP, &old, std::ptr::null_mut());
    }
}
