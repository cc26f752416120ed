//! The system's loader.

use std::ffi::{CStr, CString, OsString};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::System::Diagnostics::Debug::{SEM_FAILCRITICALERRORS, SetThreadErrorMode};
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::Win32::System::Memory::*;
use windows_sys::Win32::System::ProcessStatus::*;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::{check, read_text, wide};
use crate::modules::Module;

/// Every module, the executable first.
pub fn loaded() -> Vec<Module> {
    // SAFETY: the call checks the handle, and the buffer has that much room.
    list(|handle| read_text(|buffer, room| unsafe { GetModuleFileNameW(handle, buffer, room) }))
}

/// The same, far more slowly, when a thread may never give up the loader's locks.
pub(super) fn loaded_without_locks() -> Vec<Module> {
    list(|handle| {
        // SAFETY: as above.
        read_text(|buffer, room| unsafe {
            K32GetModuleFileNameExW(GetCurrentProcess(), handle, buffer, room)
        })
    })
}

/// `path_of` gives `None` for a module that has been unloaded meanwhile.
fn list(path_of: fn(HMODULE) -> Option<OsString>) -> Vec<Module> {
    let mut handles: Vec<HMODULE> = vec![null_mut(); 256];
    loop {
        let (room, mut needed) = (size_of_val(&handles[..]) as u32, 0);
        // SAFETY: the list has that much room. On failure nothing is needed.
        unsafe {
            K32EnumProcessModules(GetCurrentProcess(), handles.as_mut_ptr(), room, &mut needed)
        };
        handles.resize(needed as usize / size_of::<HMODULE>(), null_mut());
        if needed <= room {
            return handles.into_iter().filter_map(|it| Some(describe(it, path_of(it)?))).collect();
        }
    }
}

fn describe(handle: HMODULE, path: OsString) -> Module {
    let bias = handle as usize;
    let (mut end, mut code) = (bias, None::<Range<usize>>);
    while let Some(next) = region(end).filter(|it| it.AllocationBase == handle) {
        if next.Protect & (PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY) != 0
        {
            code.get_or_insert(end..end).end = end + next.RegionSize;
        }
        end += next.RegionSize;
    }
    Module { path: path.into(), bias, extent: bias..end, code: code.unwrap_or_default() }
}

/// The pages from this address on that are all in the same state.
pub(super) fn region(address: usize) -> Option<MEMORY_BASIC_INFORMATION> {
    let mut region = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: any address may be asked about, and the size is the struct's.
    (unsafe { VirtualQuery(address as _, &mut region, size_of_val(&region)) } != 0)
        .then_some(region)
}

/// Whether a word at this address can be read. Nothing faults.
pub fn is_readable(address: usize) -> bool {
    address.is_multiple_of(align_of::<usize>())
        && region(address).is_some_and(|it| {
            it.State == MEM_COMMIT && it.Protect & (PAGE_NOACCESS | PAGE_GUARD | PAGE_EXECUTE) == 0
        })
}

/// The module that holds this code.
pub(super) fn own_module() -> HMODULE {
    region(own_module as *const () as usize).map_or(null_mut(), |it| it.AllocationBase)
}

/// Keeps the DLL that holds this code loaded for good: vendors keep pointers to our tables, and our
/// threads run our code, after any `FreeLibrary`.
pub fn stay_loaded() {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with that flag the name is an address, which is not read.
    unsafe { GetModuleHandleExW(flags, stay_loaded as *const u16, &mut null_mut()) };
}

/// A library that stays loaded for the rest of the process: foreign code leaves threads and exit
/// handlers behind, so unloading it is never safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Library(usize);

impl Library {
    /// Loads a DLL. Given a path, those that it needs are looked for beside it first.
    ///
    /// # Safety
    /// The library's initialisers run.
    pub unsafe fn open(name: &Path) -> Result<Self, String> {
        // That flag is defined only for a full path, with backslashes.
        let path = std::path::absolute(name).ok().filter(|_| name.components().count() > 1);
        let flags = if path.is_some() { LOAD_WITH_ALTERED_SEARCH_PATH } else { 0 };
        // SAFETY: the caller's promise.
        unsafe { Self::open_with(path.as_deref().unwrap_or(name), flags) }.map_err(|error| {
            format!("{}: {}", name.display(), explain(&error, path.is_some_and(|it| it.exists())))
        })
    }

    /// Loads a DLL so that others which ask for its name get it, as they do with every DLL.
    ///
    /// # Safety
    /// The library's initialisers run.
    pub unsafe fn open_global(name: &Path) -> Result<Self, String> {
        // SAFETY: the caller's promise.
        unsafe { Self::open(name) }
    }

    /// One of the system's own DLLs, whatever the application has beside it.
    pub(super) fn of_system(name: &str) -> Option<Self> {
        // SAFETY: the system's libraries are sound.
        unsafe { Self::open_with(name.as_ref(), LOAD_LIBRARY_SEARCH_SYSTEM32).ok() }
    }

    /// A library that is already loaded.
    pub fn existing(name: &Path) -> Option<Self> {
        let mut handle = null_mut();
        // SAFETY: the name is terminated, and nothing new is loaded.
        check(unsafe { GetModuleHandleExW(0, wide(name).as_ptr(), &mut handle) }).ok()?;
        Some(Self(handle as usize))
    }

    /// The executable's exports. They take the place of no other library's.
    pub fn global_scope() -> Self {
        // SAFETY: a null name stands for the executable.
        Self(unsafe { GetModuleHandleW(null()) } as usize)
    }

    /// # Safety
    /// The library's initialisers run.
    unsafe fn open_with(name: &Path, flags: LOAD_LIBRARY_FLAGS) -> io::Result<Self> {
        let mut mode = 0;
        // SAFETY: the caller's promise, and the name is terminated. A failure must open no dialogue.
        unsafe {
            SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mut mode);
            let handle = LoadLibraryExW(wide(name).as_ptr(), null_mut(), flags);
            let outcome = check((!handle.is_null()).into());
            SetThreadErrorMode(mode, null_mut());
            outcome.map(|()| Self(handle as usize))
        }
    }

    /// The address of one of the library's exports.
    pub fn address(self, name: &str) -> Option<usize> {
        // SAFETY: an address is as large as a function pointer.
        unsafe { self.function(&CString::new(name).ok()?) }
    }

    /// The same: exports have no versions.
    pub fn versioned_address(self, name: &str, _version: &str) -> Option<usize> {
        self.address(name)
    }

    /// # Safety
    /// `F` is the type of the function.
    pub(super) unsafe fn function<F>(self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: the caller's promise; the library is never unloaded, and the name is terminated.
        unsafe {
            GetProcAddress(self.0 as HMODULE, name.as_ptr().cast())
                .map(|function| std::mem::transmute_copy(&function))
        }
    }
}

/// The system's own words are in the user's language, and blame the wrong file.
fn explain(error: &io::Error, exists: bool) -> String {
    match error.raw_os_error().unwrap_or(0) as u32 {
        ERROR_MOD_NOT_FOUND if exists => "a DLL that it needs was not found".into(),
        ERROR_MOD_NOT_FOUND => "it, or a DLL that it needs, was not found".into(),
        ERROR_PROC_NOT_FOUND => "a DLL that it needs lacks a function".into(),
        ERROR_BAD_EXE_FORMAT => "it, or a DLL that it needs, is for another architecture".into(),
        ERROR_DLL_INIT_FAILED => "its initialisation failed".into(),
        _ => error.to_string(),
    }
}
