//! The pthread mutex entry points.

use crate::locks;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, SystemTime};

/// glibc's `pthread_mutex_t` on 64-bit targets.
#[repr(C)]
pub struct Mutex {
    lock: AtomicU32,
    count: AtomicU32,
    owner: AtomicU32,
    users: AtomicU32,
    kind: AtomicU32,
    spins: AtomicU32,
    /// Only robust mutexes use these links. In others we keep an identity in the first, which
    /// initialisation clears: a new mutex at an old address inherits no history.
    robust_list: [AtomicUsize; 2],
}

const _: () = assert!(size_of::<Mutex>() <= size_of::<libc::pthread_mutex_t>());

impl Mutex {
    pub const SURVIVES_UNLOCK_NOT_HELD: bool = true;

    pub fn address(&self) -> usize {
        &raw const *self as usize
    }

    /// Robust, priority and process-shared mutexes follow other rules, and are left alone.
    fn is_plain(&self) -> bool {
        self.kind.load(Relaxed) & 0xF0 == 0
    }

    pub fn is_recursive(&self) -> bool {
        self.kind.load(Relaxed) & 3 == libc::PTHREAD_MUTEX_RECURSIVE as u32
    }

    pub fn identity(&self) -> usize {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let stamp = &self.robust_list[0];
        if stamp.load(Relaxed) == 0 {
            _ = stamp.compare_exchange(0, NEXT.fetch_add(1, Relaxed), Relaxed, Relaxed);
        }
        stamp.load(Relaxed)
    }

    pub fn is_locked(&self) -> bool {
        self.lock.load(Relaxed) != 0
    }

    pub fn owner(&self) -> u32 {
        self.owner.load(Relaxed)
    }

    /// Whether it was taken in time; `None` for an error.
    pub fn lock_within(&self, patience: Duration) -> Option<bool> {
        let end = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + patience;
        let end =
            &libc::timespec { tv_sec: end.as_secs() as _, tv_nsec: end.subsec_nanos().into() };
        let mutex = self;
        let status = call_next!(
            c"pthread_mutex_timedlock"(mutex: &Mutex, end: &libc::timespec) -> c_int,
            libc::EINVAL
        );
        [0, libc::ETIMEDOUT].contains(&status).then_some(status == 0)
    }
}

export_with_caller! {
    pthread_mutex_lock => on_lock, "rsi", "x1";
    pthread_mutex_trylock => on_trylock, "rsi", "x1";
    pthread_mutex_unlock => on_unlock, "rsi", "x1";
    pthread_mutex_destroy => on_destroy, "rsi", "x1";
}

fn recorded(status: c_int, mutex: &Mutex, caller: usize) -> c_int {
    if status == 0 && mutex.is_plain() {
        locks::record_taken(mutex, caller);
    }
    status
}

extern "C" fn on_lock(mutex: &Mutex, caller: usize) -> c_int {
    if mutex.is_plain() && locks::take_for_callback(mutex, caller) {
        return 0;
    }
    recorded(call_next!(c"pthread_mutex_lock"(mutex: &Mutex) -> c_int, 0), mutex, caller)
}

extern "C" fn on_trylock(mutex: &Mutex, caller: usize) -> c_int {
    recorded(call_next!(c"pthread_mutex_trylock"(mutex: &Mutex) -> c_int, 0), mutex, caller)
}

extern "C" fn on_unlock(mutex: &Mutex, caller: usize) -> c_int {
    if mutex.is_plain() && !locks::may_unlock(mutex, caller) {
        return 0;
    }
    call_next!(c"pthread_mutex_unlock"(mutex: &Mutex) -> c_int, 0)
}

extern "C" fn on_destroy(mutex: &Mutex, caller: usize) -> c_int {
    if mutex.is_plain() {
        locks::check_destruction(mutex, caller);
    }
    call_next!(c"pthread_mutex_destroy"(mutex: &Mutex) -> c_int, 0)
}
