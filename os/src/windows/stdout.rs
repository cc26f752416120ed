//! Writing to the application's standard output.

use std::ffi::{c_int, c_void};
use std::os::windows::io::AsRawHandle;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::Storage::FileSystem::WriteFile;
use windows_sys::Win32::System::Console::{GetConsoleMode, WriteConsoleW};

use super::modules::Library;

/// Writes text after what the application has printed.
pub fn write(text: &[u8]) {
    flush_runtimes();
    write_to(std::io::stdout(), text);
}

type Flush = unsafe extern "C" fn(*mut c_void) -> c_int;

fn runtimes() -> impl Iterator<Item = Library> {
    let names = ["ucrtbase.dll", "ucrtbased.dll", "msvcrt.dll"];
    names.into_iter().filter_map(|name| Library::existing(name.as_ref()))
}

/// Flushes every stream of each shared C runtime that is loaded.
pub(super) fn flush_all_streams() {
    for runtime in runtimes() {
        // SAFETY: the function has this type, and null stands for every stream.
        unsafe { runtime.function::<Flush>(c"fflush").map(|flush| flush(null_mut())) };
    }
}

/// Flushes `stdout` in each shared C runtime that is loaded. Flushing every stream instead would
/// wait for a thread that is reading `stdin`.
pub(super) fn flush_runtimes() {
    /// The size of a `FILE` in `msvcrt.dll`, which has the standard streams in an array.
    const OLD_FILE: usize = if cfg!(target_pointer_width = "64") { 48 } else { 32 };

    for runtime in runtimes() {
        // SAFETY: the functions have these types, and the stream is this runtime's.
        unsafe {
            let by_number =
                runtime.function::<extern "C" fn(u32) -> *mut c_void>(c"__acrt_iob_func");
            let array = || runtime.function::<extern "C" fn() -> *mut c_void>(c"__iob_func");
            let stream = by_number.map(|it| it(1)).or_else(|| Some(array()?().byte_add(OLD_FILE)));
            if let Some((flush, stream)) = runtime.function::<Flush>(c"fflush").zip(stream) {
                flush(stream);
            }
        }
    }
}

pub(super) fn is_console(handle: HANDLE) -> bool {
    // SAFETY: the call checks the handle.
    unsafe { GetConsoleMode(handle, &mut 0) != 0 }
}

/// Writes UTF-8, which a console shows whatever its code page. Failure is ignored.
pub(super) fn write_to(stream: impl AsRawHandle, mut text: &[u8]) {
    let (handle, mut count) = (stream.as_raw_handle(), 0);
    if is_console(handle) {
        let units: Vec<u16> = String::from_utf8_lossy(text).encode_utf16().collect();
        // SAFETY: the pointer and length are those of a live vector.
        unsafe { WriteConsoleW(handle, units.as_ptr(), units.len() as u32, &mut count, null()) };
        return;
    }
    while !text.is_empty() {
        let length = text.len().min(1 << 30) as u32;
        // SAFETY: the pointer and length are within a live slice.
        if unsafe { WriteFile(handle, text.as_ptr(), length, &mut count, null_mut()) } == 0
            || count == 0
        {
            return;
        }
        text = &text[count as usize..];
    }
}
