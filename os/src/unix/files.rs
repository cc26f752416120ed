//! Telling files apart, noticing that they have changed, and mapping them.

use std::fs::{self, File};
use std::io;
use std::ops::Deref;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::check;

/// The same for every path that leads to one file.
pub type Identity = (u64, u64);

pub fn identity(path: &Path) -> Option<Identity> {
    fs::metadata(path).ok().map(|it| (it.dev(), it.ino()))
}

/// Numbers that change when a file is written, replaced or given other permissions.
pub fn stamp(path: &Path) -> Option<[u64; 5]> {
    let it = fs::metadata(path).ok()?;
    Some([it.ino(), it.len(), it.mode().into(), it.ctime() as u64, it.ctime_nsec() as u64])
}

/// An empty file that has no name, needs no folder and is not inherited.
pub fn anonymous() -> io::Result<File> {
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is a C string, and nobody else owns the new descriptors.
    unsafe {
        let first = File::from_raw_fd(check(libc::memfd_create(c"cloison".as_ptr(), flags))?);
        // It must not stand in for a standard descriptor that the application has closed.
        Ok(File::from_raw_fd(check(libc::fcntl(first.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 3))?))
    }
}

/// The bytes of a library. Only the pages that are looked at are read.
pub struct Mapped {
    start: *mut libc::c_void,
    length: usize,
}

impl Mapped {
    /// The dynamic linker maps libraries too, so they are taken not to be rewritten in place.
    pub fn library(path: &Path) -> io::Result<Self> {
        let length = usize::try_from(fs::metadata(path)?.len()).map_err(io::Error::other)?;
        if length == 0 {
            return Ok(Self { start: std::ptr::dangling_mut(), length });
        }
        let (file, anywhere) = (File::open(path)?, std::ptr::null_mut());
        // SAFETY: a new private mapping disturbs nothing.
        match unsafe {
            libc::mmap(anywhere, length, libc::PROT_READ, libc::MAP_PRIVATE, file.as_raw_fd(), 0)
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start, length }),
        }
    }
}

impl Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping is readable and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.length) }
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        if self.length != 0 {
            // SAFETY: the mapping is ours, and no borrow of it is left.
            unsafe { libc::munmap(self.start, self.length) };
        }
    }
}

/// A path as it is written in a text file, which need not be UTF-8.
pub fn path_from_bytes(bytes: &[u8]) -> std::path::PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}
