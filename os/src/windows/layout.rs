//! Finding the rest of an installation from the library or executable that holds this code.

use std::path::PathBuf;
use std::ptr::null;

use windows_sys::Win32::System::LibraryLoader::{GetModuleFileNameW, GetModuleHandleW};

use super::modules::own_module;
use super::read_text;
use super::security::has_trusted_owner;

pub const LOADER: &str = "OpenCL.dll";
/// The CPU device as a plain ICD.
pub const DEVICE: &str = "cloison_icd.dll";

/// Whether this code is in a DLL rather than in the executable.
pub fn in_shared_library() -> bool {
    // SAFETY: a null name stands for the executable.
    own_module() != unsafe { GetModuleHandleW(null()) }
}

/// The DLL or executable that holds this code.
pub fn own_file() -> Option<PathBuf> {
    // SAFETY: the module is loaded, and the buffer has that much room.
    read_text(|buffer, room| unsafe { GetModuleFileNameW(own_module(), buffer, room) })
        .map(PathBuf::from)
}

/// The path of a helper executable such as `cloison-host`, if it is installed with us.
pub fn helper(name: &str) -> Option<PathBuf> {
    library(&format!("{name}.exe"))
}

/// The path of one of our libraries, such as `cloison_icd.dll`, if it is installed with us: in our
/// own folder, or in a folder `cloison` there.
pub fn library(name: &str) -> Option<PathBuf> {
    let own = own_file()?;
    let folder = own.parent()?;
    // A test binary is one folder below what is built with it.
    let above = folder.parent().filter(|_| !in_shared_library() && folder.ends_with("deps"));
    let folders =
        [folder.to_owned(), folder.join("cloison")].into_iter().chain(above.map(Into::into));
    folders.map(|it| it.join(name)).find(|it| it.is_file() && has_trusted_owner(it))
}
