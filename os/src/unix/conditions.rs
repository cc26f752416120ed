//! What a driver depends on besides its own files, and what may be holding a process up.

use std::fs;
use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

/// The device nodes through which drivers reach their hardware.
const DEVICE_NODES: &[&str] = &["/dev/dri/renderD128", "/dev/kfd", "/dev/nvidiactl", "/dev/mali0"];

/// Hashes this boot of this machine, the user's rights, and the installed libraries.
pub fn hash_circumstances(hasher: &mut impl Hasher) {
    fs::read("/proc/sys/kernel/random/boot_id").ok().hash(hasher);
    crate::files::stamp(Path::new(crate::search::LINKER_CACHE)).hash(hasher);
    for node in DEVICE_NODES {
        fs::metadata(node).ok().map(|it| (it.mode(), it.uid(), it.gid())).hash(hasher);
    }
    let mut groups = [0; 256];
    // SAFETY: the count is the array's.
    unsafe { (libc::getgroups(256, groups.as_mut_ptr()), libc::getegid()) }.hash(hasher);
    (groups, super::dirs::effective_user()).hash(hasher);
}

/// How long a process has been ready to run and has had to wait for a processor.
pub fn time_starved(process: u32) -> Duration {
    let statistics = fs::read_to_string(format!("/proc/{process}/schedstat")).unwrap_or_default();
    Duration::from_nanos(statistics.split(' ').nth(1).and_then(|it| it.parse().ok()).unwrap_or(0))
}

/// Whether a process is waiting for a disk or a device, as when a GPU powers up.
pub fn waits_for_hardware(process: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    status.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('D'))
}

/// The number of threads in this process.
pub fn thread_count() -> usize {
    fs::read_dir("/proc/self/task").map_or(1, Iterator::count)
}
