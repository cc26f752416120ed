//! The executable and libraries that are loaded.

use std::ffi::{CStr, OsString};
use std::os::windows::ffi::OsStringExt;
use std::ptr::null_mut;

use windows_sys::Win32::System::LibraryLoader::*;

use crate::inspect::modules::Module;
use crate::system::{launch, wide};

/// How the names of language runtimes and of the system's core begin.
pub(crate) const RUNTIMES: &[&str] = &[
    "ntdll.",
    "kernel32.",
    "kernelbase.",
    "ucrtbase",
    "msvcr",
    "msvcp",
    "vcruntime",
    "libwinpthread",
    "libstdc++",
    "libc++",
    "libgcc_s",
];

impl Module {
    pub fn containing(address: usize) -> Option<Self> {
        const FLAGS: u32 =
            GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
        let (mut module, mut name) = (null_mut(), [0; 1024]);
        // SAFETY: any address may be asked about, and the length is the buffer's.
        let length = unsafe {
            // Null would stand for the executable.
            if address == 0 || GetModuleHandleExW(FLAGS, address as *const _, &mut module) == 0 {
                return None;
            }
            GetModuleFileNameW(module, name.as_mut_ptr(), name.len() as u32)
        };
        Some(Self {
            base: module.addr(),
            path: OsString::from_wide(&name[..length as usize]).into(),
        })
    }

    /// Whether this library itself, rather than one that it forwards to, defines a symbol.
    pub fn exports(&self, symbol: &CStr) -> bool {
        // SAFETY: the name is terminated, and a module that has gone gives an error.
        let address = unsafe { GetProcAddress(self.base as *mut _, symbol.as_ptr().cast()) };
        address.and_then(|it| Self::containing(it as usize)).is_some_and(|it| it.base == self.base)
    }
}

/// The address of a symbol in a library that [`launch::preloading`] asked for. Only the program that
/// was launched has those from its start; in one that it starts in turn, they are loaded now.
pub fn preloaded_symbol(name: &CStr) -> Option<usize> {
    launch::companions().find_map(|library| {
        // SAFETY: both names are terminated, and the library is one of ours, which stays loaded.
        unsafe {
            let module = LoadLibraryW(wide(library).as_ptr());
            (!module.is_null())
                .then(|| GetProcAddress(module, name.as_ptr().cast()))?
                .map(|it| it as usize)
        }
    })
}
