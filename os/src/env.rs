//! The environment, as far as it can be trusted.

use std::ffi::OsString;
use std::path::PathBuf;

/// Whether this process has more rights than the user who started it (set-user-ID, set-group-ID or
/// file capabilities). Its environment is then that user's input, and is not obeyed.
pub fn is_privileged() -> bool {
    // SAFETY: getauxval only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// A variable's value; `None` if it is unset or empty, or if the process is privileged.
pub fn var_os(name: &str) -> Option<OsString> {
    if is_privileged() {
        return None;
    }
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// [`var_os`] as text. Bytes that are not UTF-8 become replacement characters.
pub fn var(name: &str) -> Option<String> {
    var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// The entries of a variable that is a list like `PATH`, without the empty ones.
pub fn paths(name: &str) -> Vec<PathBuf> {
    let list = var_os(name).unwrap_or_default();
    std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
}

/// The names that the running program goes by: its executable's and the one it was started under.
pub fn application_names() -> Vec<String> {
    let started_as = std::env::args_os().next().filter(|_| !is_privileged()).map(PathBuf::from);
    let mut names: Vec<String> = [std::env::current_exe().ok(), started_as]
        .iter()
        .filter_map(|path| Some(path.as_ref()?.file_name()?.to_string_lossy().into_owned()))
        .collect();
    names.dedup();
    names
}
