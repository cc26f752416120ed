//! The environment, as far as it can be trusted.

use std::ffi::OsString;
use std::path::PathBuf;

pub use crate::system::env::is_privileged;
use crate::system::env::{obeys_choices, obeys_path_in};

/// A variable as a helper inherits it; `None` if it is unset or empty.
pub fn inherited(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| obeys_choices() && !value.is_empty())
}

/// A variable that names a file to load or to write; `None` if it is unset or empty, or if the
/// process is privileged.
pub fn var_os(name: &str) -> Option<OsString> {
    inherited(name).filter(|_| obeys_path_in(name))
}

/// A variable that only makes a choice, which an elevated process on Windows obeys too. Bytes that
/// are not UTF-8 become replacement characters.
pub fn var(name: &str) -> Option<String> {
    inherited(name).map(|value| value.to_string_lossy().into_owned())
}

/// Whether [`var`] gives a value that [`var_os`] does not, and that must not be taken for a path.
pub fn is_withheld(name: &str) -> bool {
    inherited(name).is_some() && !obeys_path_in(name)
}

/// The entries of a variable that is a list like `PATH`, without the empty ones.
pub fn paths(name: &str) -> Vec<PathBuf> {
    let list = var_os(name).unwrap_or_default();
    std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
}

/// The names that the running program goes by: its executable's and the one it was started under.
pub fn application_names() -> Vec<String> {
    let started_as = std::env::args_os().next().filter(|_| obeys_choices()).map(PathBuf::from);
    let mut names: Vec<String> = [std::env::current_exe().ok(), started_as]
        .iter()
        .filter_map(|path| Some(path.as_ref()?.file_name()?.to_string_lossy().into_owned()))
        .collect();
    names.dedup();
    names
}
