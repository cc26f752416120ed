//! The process's threads and the jobs that they share.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use cloison_api::*;
use cloison_os::threads;
use parking_lot::Mutex;

use super::monitor::Monitor;
use super::per_process::PerProcess;
use super::seats::{Call, Seats};
use super::worker::Worker;
use super::{Isolated, Job, Ready, Scope};
use crate::core::limits;

/// How long a fork waits for our threads to put down their locks. It runs out only if one of them
/// is held up in a destructor callback of the application's.
const FORK_PATIENCE: Duration = Duration::from_secs(2);

static POOL: PerProcess<Pool> = PerProcess::new();

pub struct Pool {
    seats: Mutex<Seats>,
    /// Counts submitted jobs, for those who watch for news without the lock.
    submissions: Isolated<AtomicU64>,
    forking: Isolated<AtomicBool>,
    pub(super) workers: Box<[Isolated<Worker>]>,
    pub(super) monitor: Monitor,
}

/// The pool starts without a thread.
pub fn pool() -> &'static Pool {
    POOL.get().unwrap_or_else(create)
}

/// In a forked child, fails the commands that the parent's threads had in hand.
pub fn notice_fork() {
    if POOL.inherited().is_some() {
        pool();
    }
}

#[cold]
fn create() -> &'static Pool {
    static HANDLERS_SET: AtomicBool = AtomicBool::new(false);
    if !HANDLERS_SET.swap(true, Relaxed) {
        threads::around_fork(before_fork, after_fork);
    }
    let pool = POOL.get_or_init(|| {
        let count = limits::processors().count;
        Pool {
            seats: Mutex::new(Seats::new(count)),
            submissions: Isolated::default(),
            forking: Isolated::default(),
            workers: (0..count).map(|_| Isolated::default()).collect(),
            monitor: Monitor::default(),
        }
    });
    let parent = POOL.inherited().and_then(|parent| parent.seats.try_lock());
    fail(parent.map(|mut seats| seats.take_jobs()).unwrap_or_default());
    pool
}

fn fail(jobs: Vec<Arc<Job>>) {
    let mut ready = Ready::default();
    jobs.iter().for_each(|job| job.end(CL_OUT_OF_RESOURCES, &mut ready));
    ready.start();
}

extern "C" fn before_fork() {
    let Some(pool) = POOL.get() else { return };
    pool.forking.0.store(true, SeqCst);
    let started = Instant::now();
    for gate in pool.workers.iter().map(|worker| &worker.0.gate).chain([&pool.monitor.gate]) {
        while gate.0.load(SeqCst) && started.elapsed() < FORK_PATIENCE {
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}

extern "C" fn after_fork() {
    if let Some(pool) = POOL.get() {
        pool.forking.0.store(false, SeqCst);
    }
}

/// Says that one of our threads may hold locks, which a child could never take if it forked now.
#[derive(Default)]
pub(super) struct ForkGate(AtomicBool);

impl ForkGate {
    pub fn enter(&self, pool: &Pool) {
        self.0.store(true, SeqCst);
        while pool.forking.0.load(SeqCst) {
            self.0.store(false, SeqCst);
            std::thread::sleep(Duration::from_micros(100));
            self.0.store(true, SeqCst);
        }
    }

    pub fn leave(&self) {
        self.0.store(false, Release);
    }
}

impl Pool {
    pub(super) fn submissions(&self) -> u64 {
        self.submissions.0.load(Acquire)
    }

    pub(super) fn submit(&self, job: Arc<Job>) {
        let mut seats = self.seats.lock();
        seats.add(job);
        self.submissions.0.store(self.submissions.0.load(Relaxed) + 1, Release);
    }

    pub(super) fn call_workers(&'static self) {
        self.update(Seats::application_submits);
    }

    /// Changes the seating, and then calls the workers that the jobs need.
    pub(super) fn update<T>(&'static self, change: impl FnOnce(&mut Seats) -> T) -> T {
        let mut seats = self.seats.lock();
        let result = change(&mut seats);
        let calls = seats.calls();
        let watch = seats.needs_watching();
        drop(seats);
        for call in calls {
            match call {
                Call::Idle(index) => self.workers[index].0.rouse(),
                Call::New(index) => self.start_worker(index),
            }
        }
        if watch {
            self.monitor.watch(self);
        }
        result
    }

    /// In a process that can have no more threads, the caller does the work.
    fn start_worker(&'static self, index: usize) {
        let Err(error) = Worker::start(self, index) else { return };
        tracing::warn!(%error, "a worker thread could not be started");
        if self.seats.lock().worker_failed_to_start(index) {
            while let Some(job) = { self.seats.lock().claim(|_| true) } {
                job.mark_running();
                if job.take_part(0) {
                    self.retire(&job, Scope::Everything);
                }
            }
        }
    }

    /// Ends a job whose last unit has run. The caller goes on to [`Self::update`].
    pub(super) fn retire(&self, job: &Arc<Job>, scope: Scope) {
        self.seats.lock().remove(job);
        let mut ready = Ready::default();
        job.complete(&mut ready);
        let _updating_calls_workers = ready.dispatch(scope);
    }
}
