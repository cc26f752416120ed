//! Where configuration is read and caches are kept.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::env;

/// The user's home folder.
pub fn home() -> Option<PathBuf> {
    absolute_var("HOME")
}

fn absolute_var(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

fn user_dir(variable: &str, below_home: &str) -> Option<PathBuf> {
    let base = absolute_var(variable).or_else(|| Some(home()?.join(below_home)))?;
    Some(base.join("cloison"))
}

/// The folders that may hold `cloison.toml`, weakest first: packages', the system's, the user's.
pub fn config() -> Vec<PathBuf> {
    let system = ["/usr/share/cloison", "/etc/cloison"].map(PathBuf::from);
    system.into_iter().chain(user_dir("XDG_CONFIG_HOME", ".config")).collect()
}

/// Where the caches are, whether or not the folder exists. A privileged process has none.
pub fn cache_root() -> Option<PathBuf> {
    user_dir("XDG_CACHE_HOME", ".cache")
}

/// The folder for one kind of cached data, created if need be.
///
/// What is cached gets executed, so this is `None` unless the folder is this user's alone to write.
pub fn private_cache(kind: &str) -> Option<PathBuf> {
    let root = cache_root()?;
    let folder = root.join(kind);
    if !folder.is_dir() {
        // Under `sudo -E`, leave nothing of root's in the invoking user's home.
        let nearest = folder.ancestors().find_map(|path| fs::metadata(path).ok())?;
        if ![0, effective_user()].contains(&nearest.uid()) && effective_user() == 0 {
            return None;
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    }
    (is_private(&root) && is_private(&folder)).then_some(folder)
}

fn is_private(folder: &Path) -> bool {
    fs::metadata(folder).is_ok_and(|it| it.uid() == effective_user() && it.mode() & 0o022 == 0)
}

pub(crate) fn effective_user() -> u32 {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() }
}

/// Replaces a private file so that readers see all of the old contents or all of the new, also when
/// processes on several machines write it at once.
pub fn write_atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    static SERIAL: AtomicU32 = AtomicU32::new(0);
    if contents.len() as u64 > file_size_limit() {
        // The write would raise SIGXFSZ, which ends the application.
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let clock = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().subsec_nanos();
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let mut draft = path.as_os_str().to_owned();
    draft.push(format!(".{}-{clock}-{serial}.tmp", std::process::id()));

    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    let written = file.write_all(contents).and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written
}

fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the pointer is to a live local.
    unsafe { libc::getrlimit64(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
