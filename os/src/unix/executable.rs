//! Memory that holds generated machine code. It is never writable and executable at once.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

/// Pages of code, unmapped when this is dropped.
#[derive(Debug)]
pub struct ExecutableMemory {
    start: *mut u8,
    size: usize,
}

// SAFETY: the pages are owned, and read-only once `new` has returned.
unsafe impl Send for ExecutableMemory {}
// SAFETY: as above.
unsafe impl Sync for ExecutableMemory {}

impl ExecutableMemory {
    /// `fill` writes the code, which will run at the address of the slice that it gets.
    pub fn new(size: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<Self> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping disturbs nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), size, protection, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let memory = Self { start: start.cast(), size };
        // SAFETY: the mapping is writable, zeroed and not yet known to anyone else.
        fill(unsafe { std::slice::from_raw_parts_mut(memory.start, size) });
        memory.flush_instruction_cache();
        // SAFETY: the range is our own mapping.
        if unsafe { libc::mprotect(start, size, libc::PROT_READ | libc::PROT_EXEC) } != 0 {
            let refusal = io::Error::last_os_error();
            memory.remap_from_file().map_err(|_| refusal)?;
        }
        Ok(memory)
    }

    pub fn start(&self) -> *const u8 {
        self.start
    }

    /// Services under `MemoryDenyWriteExecute` may map a file as code, though not change a mapping.
    fn remap_from_file(&self) -> io::Result<()> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"cloison-code".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and owned by nothing else.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        // SAFETY: the range is our own readable mapping.
        file.write_all(unsafe { std::slice::from_raw_parts(self.start, self.size) })?;
        let protection = libc::PROT_READ | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_FIXED;
        // SAFETY: this replaces our own mapping with one of the same contents.
        let mapped = unsafe {
            libc::mmap(self.start.cast(), self.size, protection, flags, file.as_raw_fd(), 0)
        };
        if mapped == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    fn flush_instruction_cache(&self) {
        #[cfg(not(target_arch = "x86_64"))]
        {
            unsafe extern "C" {
                fn __clear_cache(start: *mut u8, end: *mut u8);
            }
            // SAFETY: the range is our own mapping.
            unsafe { __clear_cache(self.start, self.start.add(self.size)) };
        }
    }
}

impl Drop for ExecutableMemory {
    fn drop(&mut self) {
        // SAFETY: the range is our own mapping.
        unsafe { libc::munmap(self.start.cast(), self.size) };
    }
}
