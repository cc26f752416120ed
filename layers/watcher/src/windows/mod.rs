//! On Windows, the watcher puts its own functions in the import tables of the other modules.

#[macro_use]
mod imports;
mod heap;
mod sections;

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{GetLastError, SetLastError};
use windows_sys::Win32::System::Diagnostics::Debug::{RtlCaptureStackBackTrace, RtlPcToFileHeader};
use windows_sys::Win32::System::Memory::*;
use windows_sys::Win32::System::SystemServices::DLL_PROCESS_ATTACH;
use windows_sys::Win32::System::Threading::GetCurrentThreadId;

pub use heap::is_still_heap;
pub use sections::Mutex;

#[unsafe(no_mangle)]
extern "system" fn DllMain(_module: *mut c_void, reason: u32, _reserved: *mut c_void) -> i32 {
    if reason == DLL_PROCESS_ATTACH {
        imports::take_over();
    }
    1
}

/// Programs call these functions between a failure and asking for its reason, which using
/// thread-local storage would clear.
fn keeping_last_error<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: both only touch a word of this thread's.
    let error = unsafe { GetLastError() };
    let result = work();
    // SAFETY: as above.
    unsafe { SetLastError(error) };
    result
}

pub fn this_thread() -> u32 {
    // SAFETY: always callable.
    unsafe { GetCurrentThreadId() }
}

/// Whether an address lies in a module's image, as a global variable does.
pub fn is_global(address: usize) -> bool {
    // SAFETY: any address may be asked about.
    !unsafe { RtlPcToFileHeader(address as _, &mut null_mut()) }.is_null()
}

/// Innermost first; unused ones are zero.
pub fn return_addresses<const N: usize>() -> [usize; N] {
    let mut frames = [0usize; N];
    // SAFETY: the array has that many elements.
    unsafe { RtlCaptureStackBackTrace(0, N as u32, frames.as_mut_ptr().cast(), null_mut()) };
    frames
}

/// Zeroed memory of which little will be touched; null if there is none.
pub fn map_sparse(bytes: usize) -> *mut c_void {
    // SAFETY: new pages at an address of the system's choosing.
    unsafe { VirtualAlloc(null(), bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) }
}

/// # Safety
/// This is what [`map_sparse`] gave, and nothing uses it.
pub unsafe fn unmap(start: *mut c_void, _bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { VirtualFree(start, 0, MEM_RELEASE) };
}
