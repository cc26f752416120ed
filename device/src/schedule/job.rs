//! A command that is ready to run.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use cloison_api::*;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::deck::Deck;
use super::{Scope, pool};
use crate::core::{Command, Event, Held, Shared};
use crate::raw::work::Work;

/// The nanoseconds of work that make one more thread worth calling.
const WORK_PER_THREAD: u64 = 15_000;

/// Commands that nothing holds back any more.
#[derive(Default)]
pub struct Ready(SmallVec<[Arc<Job>; 2]>);

impl Ready {
    pub fn push(&mut self, job: Arc<Job>) {
        self.0.push(job);
    }

    /// Ends the short commands here, as far as they lie in `scope`, with those that they release in
    /// turn. The rest go to the pool, and the result says whether any did: the caller must then see
    /// that threads are called.
    #[must_use]
    pub(super) fn dispatch(mut self, scope: Scope) -> bool {
        let (mut submitted, mut wave) = (false, SmallVec::new());
        while !self.0.is_empty() {
            std::mem::swap(&mut wave, &mut self.0);
            for job in wave.drain(..) {
                if let Some(error) = job.event.doom() {
                    job.end(error, &mut self);
                } else if job.work.is_tiny() && (job.units == 0 || scope.contains(&job)) {
                    job.event.advance(CL_SUBMITTED);
                    job.event.advance(CL_RUNNING);
                    job.run(0..job.units);
                    job.complete(&mut self);
                } else {
                    job.event.advance(CL_SUBMITTED);
                    pool().submit(job);
                    submitted = true;
                }
            }
        }
        submitted
    }

    /// For an application thread that will not wait for the commands.
    pub fn start(self) {
        if self.dispatch(Scope::Nothing) {
            pool().call_workers();
        }
    }

    /// For an application thread that goes on to [`super::wait`] for the commands.
    pub fn start_before_waiting(self) {
        let _waiting_calls_workers = self.dispatch(Scope::Nothing);
    }
}

pub struct Job {
    pub(super) event: Shared<Event>,
    pub(super) work: Work,
    held: Mutex<Held>,
    units: u64,
    deck: Deck,
    unfinished: AtomicU64,
    started: AtomicBool,
    failed: AtomicBool,
    /// The threads that its estimated cost calls for.
    pub(super) wanted_threads: usize,
    /// The threads that its units and its device allow.
    pub(super) most_threads: usize,
}

impl Job {
    pub fn new(event: Shared<Event>, command: Command, compute_units: usize) -> Arc<Self> {
        let Command { work, held, .. } = command;
        let (units, cost) = (work.units(), work.cost());
        let most_threads = units.clamp(1, compute_units as u64);
        let wanted_threads = (cost / WORK_PER_THREAD).clamp(1, most_threads);
        Arc::new(Self {
            event,
            work,
            held: Mutex::new(held),
            units,
            deck: Deck::new(units, wanted_threads, most_threads),
            unfinished: AtomicU64::new(units),
            started: AtomicBool::new(false),
            failed: AtomicBool::new(false),
            wanted_threads: wanted_threads as usize,
            most_threads: most_threads as usize,
        })
    }

    pub(super) fn has_units_left(&self) -> bool {
        !self.deck.is_empty()
    }

    pub(super) fn mark_running(&self) {
        if !self.started.load(Relaxed) && !self.started.swap(true, Relaxed) {
            self.event.advance(CL_RUNNING);
        }
    }

    /// Runs units until none is left to take, and says whether the last of all ended here.
    pub(super) fn take_part(&self, thread: usize) -> bool {
        let mut done = 0;
        self.deck.deal(thread, |units| {
            done += units.end - units.start;
            self.run(units);
        });
        done != 0 && self.unfinished.fetch_sub(done, AcqRel) == done
    }

    fn run(&self, units: Range<u64>) {
        if !self.failed.load(Relaxed)
            && !matches!(cloison_os::panic::catch(|| self.work.run(units)), Ok(Ok(())))
        {
            self.failed.store(true, Relaxed);
        }
    }

    pub(super) fn complete(&self, ready: &mut Ready) {
        let finished = cloison_os::panic::catch(|| self.work.finish()).is_ok();
        let succeeded = finished && !self.failed.load(Relaxed);
        self.end(if succeeded { CL_COMPLETE } else { CL_OUT_OF_RESOURCES }, ready);
    }

    /// Lets go of the memory objects first, so that a release after the wait really frees them.
    pub(super) fn end(&self, status: cl_int, ready: &mut Ready) {
        let held = std::mem::take(&mut *self.held.lock());
        drop(held);
        self.event.end(status, ready);
    }
}
