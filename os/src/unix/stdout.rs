//! Writing to the application's standard output.

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Writes through the C library's stream, so that the text follows what the application has printed.
pub fn write(text: &[u8]) {
    // SAFETY: the stream locks itself, and the pointer and length are those of a live slice.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
