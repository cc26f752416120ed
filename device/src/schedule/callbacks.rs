//! The thread that calls the application's event callbacks.
//!
//! Commands often end on the application's own threads, which may hold a lock that a callback takes.
//! Yet many programs expect a callback to have run once `clFinish` returns, so waits give pending
//! callbacks a moment to end.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use cloison_os::machine::now;
use cloison_os::threads;
use parking_lot::Mutex;

use super::per_process::PerProcess;
use crate::raw::work::HostFunction;

/// How long after a callback was posted anyone waits for it, in nanoseconds.
const GRACE: u64 = 50_000_000;

static COURIER: PerProcess<Courier> = PerProcess::new();

thread_local!(static IS_COURIER: Cell<bool> = const { Cell::new(false) });

#[derive(Default)]
struct Courier {
    inbox: Mutex<Inbox>,
    posted: AtomicU32,
    delivered: AtomicU32,
}

#[derive(Default)]
struct Inbox {
    /// Each with the time when it was posted.
    callbacks: VecDeque<(HostFunction, u64)>,
    /// When the oldest callback that has not returned was posted.
    oldest: u64,
    has_thread: bool,
}

/// Callbacks are called one at a time, in the order of posting. Call [`deliver`] afterwards.
pub fn post(callback: HostFunction) {
    let courier = COURIER.get_or_init(Courier::default);
    let (mut inbox, time) = (courier.inbox.lock(), now());
    if courier.posted.fetch_add(1, Release) == courier.delivered.load(Acquire) {
        inbox.oldest = time;
    }
    inbox.callbacks.push_back((callback, time));
}

/// Sets posted callbacks going. The caller holds no lock: without a thread, it makes the calls.
pub fn deliver() {
    let Some(courier) = COURIER.get() else { return };
    if std::mem::replace(&mut courier.inbox.lock().has_thread, true) {
        return threads::wake_all(&courier.posted);
    }
    let serve = || {
        IS_COURIER.set(true);
        loop {
            let seen = courier.posted.load(Acquire);
            courier.empty_inbox();
            threads::sleep_while(&courier.posted, seen, None);
        }
    };
    if threads::spawn_quiet("cloison-notify", 8 << 20, serve).is_err() {
        courier.inbox.lock().has_thread = false;
        courier.empty_inbox();
    }
}

/// Waits for the callbacks posted so far, unless they are slow or blocked.
#[inline]
pub fn linger() {
    if let Some(courier) = COURIER.get() {
        courier.linger();
    }
}

impl Courier {
    fn empty_inbox(&self) {
        while let Some(callback) = self.next() {
            callback();
            self.delivered.fetch_add(1, Release);
            threads::wake_all(&self.delivered);
        }
    }

    fn next(&self) -> Option<HostFunction> {
        let mut inbox = self.inbox.lock();
        let (callback, time) = inbox.callbacks.pop_front()?;
        inbox.oldest = time;
        Some(callback)
    }

    fn linger(&self) {
        let posted = self.posted.load(Relaxed);
        loop {
            let delivered = self.delivered.load(Acquire);
            if posted.wrapping_sub(delivered).cast_signed() <= 0 || IS_COURIER.get() {
                return;
            }
            let Some(left) = (self.inbox.lock().oldest + GRACE).checked_sub(now()) else { return };
            threads::sleep_while(&self.delivered, delivered, Some(Duration::from_nanos(left)));
        }
    }
}
