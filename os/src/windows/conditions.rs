//! What a driver depends on besides its own files, and what may be holding a process up.

use std::hash::{Hash, Hasher};
use std::os::windows::io::AsRawHandle;
use std::time::Duration;

use windows_sys::Win32::System::Diagnostics::ToolHelp::*;

use super::{catalogue, owned, security};

/// Variables that differ from one prompt or window to the next, and mean nothing to a driver. Each
/// is the start of a name.
const PASSING: &[&str] =
    &["=", "_", "CLOISON_", "OLDPWD", "PROMPT", "PWD", "SHLVL", "VSCODE_", "WINE", "WT_"];

/// Hashes this boot of this machine, the user's rights and the environment: which variables a driver
/// reads cannot be seen.
pub fn hash_circumstances(hasher: &mut impl Hasher) {
    const BOOTS: &str =
        r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters";
    catalogue::machine_value(BOOTS, "BootId").hash(hasher);
    (security::user(), security::is_elevated()).hash(hasher);
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().to_uppercase();
        if !PASSING.iter().any(|start| name.starts_with(start)) {
            (name, value).hash(hasher);
        }
    }
}

/// How long a process has had to wait for a processor, which Windows does not tell.
pub fn time_starved(_process: u32) -> Duration {
    Duration::ZERO
}

/// Whether a process is waiting for a disk or a device, which Windows does not tell.
pub fn waits_for_hardware(_process: u32) -> bool {
    false
}

/// The number of threads in this process.
pub fn thread_count() -> usize {
    let mut entry =
        PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    // SAFETY: the handle is new, and the entry has the size that it states.
    unsafe {
        let Ok(list) = owned(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0)) else { return 1 };
        let mut found = Process32FirstW(list.as_raw_handle(), &mut entry);
        while found != 0 && entry.th32ProcessID != std::process::id() {
            found = Process32NextW(list.as_raw_handle(), &mut entry);
        }
        if found == 0 { 1 } else { entry.cntThreads as usize }
    }
}
