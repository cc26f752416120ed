//! The entry points of critical sections.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU16, AtomicUsize};
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Threading::*;

use super::imports::Hook;
use super::keeping_last_error;
use crate::locks;

pub const HOOKS: &[Hook] = &[
    (c"EnterCriticalSection", with_caller!(on_enter, "rdx")),
    (c"TryEnterCriticalSection", with_caller!(on_try_enter, "rdx")),
    (c"LeaveCriticalSection", with_caller!(on_leave, "rdx")),
    (c"DeleteCriticalSection", with_caller!(on_delete, "rdx")),
    (c"InitializeCriticalSection", on_initialise as *const ()),
    (c"InitializeCriticalSectionAndSpinCount", on_initialise_spinning as *const ()),
    (c"InitializeCriticalSectionEx", on_initialise_with_flags as *const ()),
];

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

/// A `CRITICAL_SECTION`, as far as we read it.
#[repr(C)]
pub struct Mutex {
    debugging: AtomicUsize,
    lock: AtomicI32,
    depth: AtomicI32,
    owner: AtomicUsize,
    semaphore: AtomicUsize,
    spins: AtomicUsize,
}

const _: () = assert!(size_of::<Mutex>() == size_of::<CRITICAL_SECTION>());

impl Mutex {
    /// Its count would go below zero, and the next thread to enter would wait for ever.
    pub const SURVIVES_UNLOCK_NOT_HELD: bool = false;

    pub fn address(&self) -> usize {
        &raw const *self as usize
    }

    fn raw(&self) -> *mut CRITICAL_SECTION {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    pub fn is_recursive(&self) -> bool {
        true
    }

    /// Counts the sections that have been made at this address, or at one that shares the counter.
    fn births(&self) -> &'static AtomicU16 {
        const COUNTERS: usize = 65521;
        static BIRTHS: [AtomicU16; COUNTERS] = [const { AtomicU16::new(0) }; COUNTERS];
        &BIRTHS[self.address() % COUNTERS]
    }

    /// A new section at an old address inherits no history.
    pub fn identity(&self) -> usize {
        self.address() | usize::from(self.births().load(Relaxed)) << 48
    }

    pub fn is_locked(&self) -> bool {
        self.owner() != 0
    }

    pub fn owner(&self) -> u32 {
        self.owner.load(Relaxed) as u32
    }

    /// Whether it was entered in time. Windows has no such wait, so this polls.
    pub fn lock_within(&self, patience: Duration) -> Option<bool> {
        let started = Instant::now();
        // SAFETY: the section is one that our caller wants to enter.
        while unsafe { TryEnterCriticalSection(self.raw()) } == 0 {
            if started.elapsed() > patience {
                return Some(false);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        Some(true)
    }
}

extern "system" fn on_enter(section: &Mutex, caller: usize) {
    keeping_last_error(|| {
        // It may have been entered where we did not see it.
        let is_own = section.owner() == super::this_thread();
        if is_own || !locks::take_for_callback(section, caller) {
            // SAFETY: our caller's request.
            unsafe { EnterCriticalSection(section.raw()) };
            locks::record_taken(section, caller);
        }
    });
}

extern "system" fn on_try_enter(section: &Mutex, caller: usize) -> i32 {
    // SAFETY: our caller's request.
    let entered = unsafe { TryEnterCriticalSection(section.raw()) };
    if entered != 0 {
        keeping_last_error(|| locks::record_taken(section, caller));
    }
    entered
}

extern "system" fn on_leave(section: &Mutex, caller: usize) {
    if keeping_last_error(|| locks::may_unlock(section, caller)) {
        // SAFETY: our caller's request.
        unsafe { LeaveCriticalSection(section.raw()) };
    }
}

extern "system" fn on_delete(section: &Mutex, caller: usize) {
    // At exit, Windows has ended the other threads wherever they stood.
    if RtlDllShutdownInProgress() == 0 {
        keeping_last_error(|| locks::check_destruction(section, caller));
    }
    // SAFETY: our caller's request.
    unsafe { DeleteCriticalSection(section.raw()) };
}

extern "system" fn on_initialise(section: &Mutex) {
    section.births().fetch_add(1, Relaxed);
    // SAFETY: our caller's request.
    unsafe { InitializeCriticalSection(section.raw()) };
}

extern "system" fn on_initialise_spinning(section: &Mutex, spins: u32) -> i32 {
    section.births().fetch_add(1, Relaxed);
    // SAFETY: our caller's request.
    unsafe { InitializeCriticalSectionAndSpinCount(section.raw(), spins) }
}

extern "system" fn on_initialise_with_flags(section: &Mutex, spins: u32, flags: u32) -> i32 {
    section.births().fetch_add(1, Relaxed);
    // SAFETY: our caller's request.
    unsafe { InitializeCriticalSectionEx(section.raw(), spins, flags) }
}
