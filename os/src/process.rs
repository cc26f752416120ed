//! The C library's standard output, and leaving a helper.

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Writes out what C code has printed so far.
pub fn flush_stdout() {
    // SAFETY: the C library's stream is valid for the life of the process.
    unsafe { libc::fflush(stdout) };
}

/// Prints as C code would, so that the text keeps its place among the application's own.
pub fn write_stdout(text: &[u8]) {
    // SAFETY: as above, and the pointer and length are those of a live slice.
    unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout) };
    flush_stdout();
}

/// Ends the process without running exit handlers or destructors.
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: _exit takes only an integer.
    unsafe { libc::_exit(status) }
}
