//! Starting once, when the code that is being started may call back.
//!
//! The application's threads wait for the start to finish. A vendor that calls in while it is being
//! loaded must not: the starting thread may be waiting for it. It is let through, and sees no
//! platforms. On a thread of its own it is recognised by its code on that thread's stack.
#![forbid(unsafe_code)]

use std::cell::Cell;
use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cloison_os::{fork, modules};

/// How long one step of the start may take before waiting threads go on without it. This breaks the
/// deadlocks that cannot be recognised, such as a waiter that holds the dynamic linker's lock.
const PATIENCE: Duration = Duration::from_secs(30);

struct Start {
    generation: u32,
    /// When waiting threads give up; never, during a step that has a limit of its own.
    deadline: Option<Instant>,
    /// The file names of the vendors' and layers' libraries.
    foreign_code: Vec<OsString>,
}

static DONE: AtomicBool = AtomicBool::new(false);
// Not parking_lot's: a thread's first wait there takes the dynamic linker's lock, which the starting
// thread holds for as long as a vendor's constructor runs.
static START: Mutex<Option<Start>> = Mutex::new(None);
static FINISHED: Condvar = Condvar::new();

thread_local! {
    static IS_STARTING: Cell<bool> = const { Cell::new(false) };
}

fn state() -> MutexGuard<'static, Option<Start>> {
    START.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `start`, which must not panic, unless it has run or is running.
#[inline]
pub(crate) fn once(start: impl FnOnce()) {
    if !DONE.load(Ordering::Acquire) && claim() {
        IS_STARTING.set(true);
        start();
        let _waiters = state();
        DONE.store(true, Ordering::Release);
        FINISHED.notify_all();
    }
}

/// Whether this thread is to do the start. If not, it has waited for as long as it may.
#[cold]
fn claim() -> bool {
    if IS_STARTING.get() {
        return false;
    }
    let (generation, callers) = (fork::generation(), std::cell::OnceCell::new());
    let mut state = state();
    while !DONE.load(Ordering::Acquire) {
        // After a fork, the thread that was starting is gone.
        let Some(start) = state.as_ref().filter(|start| start.generation == generation) else {
            let deadline = Some(Instant::now() + PATIENCE);
            *state = Some(Start { generation, deadline, foreign_code: Vec::new() });
            return true;
        };
        let called_back =
            start.foreign_code.iter().any(|it| callers.get_or_init(modules_on_stack).contains(it));
        if called_back || start.deadline.is_some_and(|deadline| deadline < Instant::now()) {
            break;
        }
        let waited = FINISHED.wait_timeout(state, Duration::from_secs(1));
        state = waited.unwrap_or_else(PoisonError::into_inner).0;
    }
    false
}

fn modules_on_stack() -> Vec<OsString> {
    let (modules, mut names) = (modules::loaded(), Vec::new());
    backtrace::trace(|frame| {
        let module = modules::containing(&modules, frame.ip() as usize);
        names.extend(module.and_then(|it| it.path.file_name()).map(OsString::from));
        true
    });
    names
}

/// Says that a step which limits its own time is about to start.
pub(crate) fn before_bounded_step() {
    state().iter_mut().for_each(|start| start.deadline = None);
}

/// Says that these libraries are about to be loaded, unless the application already has them.
pub(crate) fn before_loading<'a>(libraries: impl IntoIterator<Item = &'a Path>) {
    let present = modules::loaded();
    let names = libraries.into_iter().filter_map(Path::file_name);
    let new = names.filter(|name| present.iter().all(|it| it.path.file_name() != Some(name)));
    if let Some(start) = state().as_mut() {
        start.foreign_code.extend(new.map(OsString::from));
        start.deadline = Some(Instant::now() + PATIENCE);
    }
}
