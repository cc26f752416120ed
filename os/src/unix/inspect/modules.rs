//! The executable and libraries that are loaded.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub base: usize,
    pub path: PathBuf,
}

impl Module {
    pub fn containing(address: usize) -> Option<Self> {
        // SAFETY: Dl_info is plain data, dladdr accepts any address, and a loaded module's name is
        // a C string.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr(address as *const _, &mut info) == 0 || info.dli_fname.is_null() {
                return None;
            }
            let path = Path::new(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()));
            Some(Self { base: info.dli_fbase as usize, path: path.to_owned() })
        }
    }

    pub fn file_name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    /// Whether this library itself, rather than one that it depends on, defines a symbol.
    pub fn exports(&self, symbol: &CStr) -> bool {
        let Ok(path) = std::ffi::CString::new(self.path.as_os_str().as_bytes()) else {
            return false;
        };
        // SAFETY: both names are terminated, and RTLD_NOLOAD runs no code.
        let address = unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if library.is_null() {
                libc::dlerror();
                return false;
            }
            let address = libc::dlsym(library, symbol.as_ptr());
            libc::dlclose(library);
            address
        };
        Self::containing(address as usize).is_some_and(|module| module.base == self.base)
    }

    /// Whether this is a language runtime, which acts only on behalf of its callers.
    pub fn is_runtime(&self) -> bool {
        let name = self.file_name();
        [
            "libc.so",
            "libpthread.so",
            "libstdc++.so",
            "libc++.so",
            "libgcc_s.so",
            "ld-",
            "linux-vdso",
        ]
        .iter()
        .any(|prefix| name.starts_with(prefix))
    }
}

/// The address of a symbol in the executable or a global library.
pub fn global_symbol(name: &CStr) -> Option<usize> {
    // SAFETY: the name is terminated; dlerror clears a failure that the application did not cause.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        (!address.is_null()).then_some(address as usize)
    }
}
