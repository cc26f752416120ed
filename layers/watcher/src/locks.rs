//! The pthread mutex entry points, and what each thread holds.

use crate::abi::{LockEvent, LockFault, Mode};
use crate::{SINK, lock_order};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, SystemTime};

const MAX_HELD: usize = 16;
const MAX_EARLY_FAULTS: usize = 64;
/// How long a callback waits for a thread that waits in OpenCL before that counts as a deadlock.
const CALLBACK_PATIENCE: Duration = Duration::from_secs(3);

/// glibc's `pthread_mutex_t` on 64-bit targets.
#[repr(C)]
struct Mutex {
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
    fn address(&self) -> usize {
        &raw const *self as usize
    }

    /// Robust, priority and process-shared mutexes follow other rules, and are left alone.
    fn is_plain(&self) -> bool {
        self.kind.load(Relaxed) & 0xF0 == 0
    }

    fn is_recursive(&self) -> bool {
        self.kind.load(Relaxed) & 3 == libc::PTHREAD_MUTEX_RECURSIVE as u32
    }

    fn identity(&self) -> usize {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let stamp = &self.robust_list[0];
        if stamp.load(Relaxed) == 0 {
            _ = stamp.compare_exchange(0, NEXT.fetch_add(1, Relaxed), Relaxed, Relaxed);
        }
        stamp.load(Relaxed)
    }
}

#[derive(Clone, Copy)]
struct Held {
    address: usize,
    identity: usize,
    site: usize,
    mode: Mode,
    /// Not really taken: the callback was let through to break a deadlock.
    lent: bool,
}

struct Thread {
    mode: Mode,
    held: [Held; MAX_HELD],
    depth: usize,
    foreign_unlocks_seen: usize,
}

thread_local! {
    static THREAD: RefCell<Thread> = const {
        let none = Held { address: 0, identity: 0, site: 0, mode: Mode::Unknown, lent: false };
        RefCell::new(Thread {
            mode: Mode::Unknown,
            held: [none; MAX_HELD],
            depth: 0,
            foreign_unlocks_seen: 0,
        })
    };
}

/// Counts the times that a mutex was taken from under its holder, whose list is then wrong.
static FOREIGN_UNLOCKS: AtomicUsize = AtomicUsize::new(0);
static EARLY_FAULTS: std::sync::Mutex<VecDeque<LockEvent>> = std::sync::Mutex::new(VecDeque::new());

/// Runs `work` unless this thread is in the watcher already: reporting takes mutexes too.
fn with_thread<R>(work: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    THREAD.with(|thread| {
        let mut thread = thread.try_borrow_mut().ok()?;
        let foreign_unlocks = FOREIGN_UNLOCKS.load(Relaxed);
        if thread.foreign_unlocks_seen != foreign_unlocks {
            thread.foreign_unlocks_seen = foreign_unlocks;
            thread.depth = 0;
        }
        Some(work(&mut thread))
    })
}

fn this_thread() -> u32 {
    // SAFETY: always callable.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Whether an address lies in a module's image, as a global variable does.
fn is_global(address: usize) -> bool {
    let mut found = [0usize; 16];
    let found = &raw mut found;
    call_next!(c"_dl_find_object"(address: usize, found: *mut [usize; 16]) -> c_int, -1) == 0
}

fn is_application(mode: Mode) -> bool {
    matches!(mode, Mode::Application | Mode::Callback)
}

impl Thread {
    fn held(&self) -> &[Held] {
        &self.held[..self.depth]
    }

    fn position(&self, mutex: &Mutex) -> Option<usize> {
        self.held().iter().rposition(|held| held.address == mutex.address())
    }

    fn push(&mut self, mutex: &Mutex, site: usize, lent: bool) {
        if self.depth < MAX_HELD {
            let (address, identity) = (mutex.address(), mutex.identity());
            self.held[self.depth] = Held { address, identity, site, mode: self.mode, lent };
            self.depth += 1;
        }
    }

    fn remove(&mut self, mutex: &Mutex) -> Option<Held> {
        let index = self.position(mutex)?;
        let held = self.held[index];
        self.held.copy_within(index + 1..self.depth, index);
        self.depth -= 1;
        Some(held)
    }

    fn report(&self, fault: LockFault, mutex: &Mutex, caller: usize, details: LockEvent) {
        let mut frames = [std::ptr::null_mut::<c_void>(); 48];
        // SAFETY: the array has that many elements.
        let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
        let frames = frames[..depth as usize].iter().map(|&frame| frame as usize);
        let mut event = LockEvent {
            fault,
            in_callback: self.mode == Mode::Callback,
            thread: this_thread(),
            owner: mutex.owner.load(Relaxed),
            mutex: mutex.address(),
            ..details
        };
        event.frames[0] = caller;
        let outer = frames.skip_while(|&frame| frame != caller).skip(1);
        event.frames[1..].iter_mut().zip(outer).for_each(|(slot, frame)| *slot = frame);
        match (SINK.get(), EARLY_FAULTS.try_lock()) {
            (Some(sink), early) => {
                drop(early);
                (sink.lock_fault)(&event);
            }
            (None, Ok(mut early)) if early.len() < MAX_EARLY_FAULTS => early.push_back(event),
            (None, _) => {}
        }
    }

    /// Looks for an inversion before blocking, so that a real deadlock is reported too. A vendor's
    /// locks on its own objects are nested in ways that only it can judge, and are left out.
    fn check_order(&self, mutex: &Mutex, caller: usize) {
        for outer in self.held() {
            let matters = is_application(self.mode)
                || is_application(outer.mode)
                || (is_global(outer.address) && is_global(mutex.address()));
            if !matters {
                continue;
            }
            let outermost = self.held[0].identity;
            let guard = if outermost == outer.identity { 0 } else { outermost };
            let edge = lock_order::Edge { sites: [outer.site, caller], guard };
            if let Some(opposite) = lock_order::add(outer.identity, mutex.identity(), edge) {
                let details = LockEvent {
                    held: outer.address,
                    held_at: outer.site,
                    opposite: opposite.sites,
                    ..LockEvent::default()
                };
                self.report(LockFault::OrderInversion, mutex, caller, details);
            }
        }
    }

    /// Takes a mutex for a callback. If its holder is waiting in OpenCL for that callback, the
    /// callback goes ahead without it, and the holder's wait can end.
    fn lock_in_callback(&mut self, mutex: &Mutex, caller: usize) -> c_int {
        let mut details = LockEvent::default();
        if let Some(index) = self.position(mutex) {
            details.held_at = self.held[index].site;
        } else {
            let blocking_call =
                || SINK.get().map_or(0, |sink| (sink.blocking_call_of)(mutex.owner.load(Relaxed)));
            let mut earlier_call = 0;
            loop {
                match lock_within(mutex, CALLBACK_PATIENCE / 2) {
                    libc::ETIMEDOUT => {}
                    0 => {
                        self.push(mutex, caller, false);
                        return 0;
                    }
                    error => return error,
                }
                let call = blocking_call();
                if call != 0 && std::mem::replace(&mut earlier_call, call) == call {
                    break;
                }
            }
        }
        self.report(LockFault::CallbackDeadlock, mutex, caller, details);
        self.push(mutex, caller, true);
        0
    }
}

fn lock_within(mutex: &Mutex, patience: Duration) -> c_int {
    let end = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + patience;
    let end = &libc::timespec { tv_sec: end.as_secs() as _, tv_nsec: end.subsec_nanos().into() };
    call_next!(
        c"pthread_mutex_timedlock"(mutex: &Mutex, end: &libc::timespec) -> c_int,
        libc::EINVAL
    )
}

export_with_caller! {
    pthread_mutex_lock => on_lock, "rsi", "x1";
    pthread_mutex_trylock => on_trylock, "rsi", "x1";
    pthread_mutex_unlock => on_unlock, "rsi", "x1";
    pthread_mutex_destroy => on_destroy, "rsi", "x1";
}

fn record_taken(status: c_int, mutex: &Mutex, caller: usize) -> c_int {
    if status == 0 && mutex.is_plain() {
        with_thread(|thread| thread.push(mutex, caller, false));
    }
    status
}

extern "C" fn on_lock(mutex: &Mutex, caller: usize) -> c_int {
    let taken_for_callback = with_thread(|thread| {
        if !mutex.is_plain() {
            return None;
        }
        let held = thread.position(mutex).map(|index| thread.held[index]);
        if held.is_none() {
            thread.check_order(mutex, caller);
        }
        let may_deadlock =
            held.is_none_or(|held| !mutex.is_recursive() && held.mode == Mode::Application);
        (thread.mode == Mode::Callback && may_deadlock)
            .then(|| thread.lock_in_callback(mutex, caller))
    });
    taken_for_callback.flatten().unwrap_or_else(|| {
        record_taken(call_next!(c"pthread_mutex_lock"(mutex: &Mutex) -> c_int, 0), mutex, caller)
    })
}

extern "C" fn on_trylock(mutex: &Mutex, caller: usize) -> c_int {
    record_taken(call_next!(c"pthread_mutex_trylock"(mutex: &Mutex) -> c_int, 0), mutex, caller)
}

extern "C" fn on_unlock(mutex: &Mutex, caller: usize) -> c_int {
    let was_lent = with_thread(|thread| {
        if let Some(held) = thread.remove(mutex) {
            return held.lent;
        }
        // The list misses timed locks and deep nesting; the mutex itself knows its holder.
        if mutex.is_plain() && mutex.lock.load(Relaxed) == 0 {
            thread.report(LockFault::UnlockNotHeld, mutex, caller, LockEvent::default());
        } else if mutex.is_plain() && mutex.owner.load(Relaxed) != this_thread() {
            thread.report(LockFault::UnlockByOther, mutex, caller, LockEvent::default());
            FOREIGN_UNLOCKS.fetch_add(1, Relaxed);
        }
        false
    });
    if was_lent == Some(true) {
        return 0;
    }
    call_next!(c"pthread_mutex_unlock"(mutex: &Mutex) -> c_int, 0)
}

extern "C" fn on_destroy(mutex: &Mutex, caller: usize) -> c_int {
    if mutex.is_plain() && mutex.lock.load(Relaxed) != 0 {
        with_thread(|thread| {
            let held_at = thread.position(mutex).map_or(0, |index| thread.held[index].site);
            let details = LockEvent { held_at, ..LockEvent::default() };
            thread.report(LockFault::DestroyedWhileHeld, mutex, caller, details);
            FOREIGN_UNLOCKS.fetch_add(1, Relaxed);
        });
    }
    call_next!(c"pthread_mutex_destroy"(mutex: &Mutex) -> c_int, 0)
}

pub extern "C" fn set_mode(mode: Mode) {
    with_thread(|thread| thread.mode = mode);
}

pub extern "C" fn take_early_fault(event: &mut LockEvent) -> bool {
    let oldest = EARLY_FAULTS.lock().ok().and_then(|mut early| early.pop_front());
    oldest.map(|oldest| *event = oldest).is_some()
}
