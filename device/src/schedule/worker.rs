//! A worker thread.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use cloison_os::machine::now;
use cloison_os::threads;

use super::pool::{ForkGate, Pool};
use super::{SPIN, Scope, spin_until};
use crate::core::limits;
use crate::raw::work::trim_scratch;

/// Native kernels get the stack that a thread of the application would have.
const STACK: usize = cloison_driver::MAX_STACK_SIZE as usize + (8 << 20);

const RESTING: u32 = 0;
const ASLEEP: u32 = 1;
const CALLED: u32 = 2;

/// Each worker waits on a word of its own, so calling one disturbs no other.
#[derive(Default)]
pub struct Worker {
    bell: AtomicU32,
    pub gate: ForkGate,
}

impl Worker {
    pub fn start(pool: &'static Pool, index: usize) -> std::io::Result<()> {
        threads::spawn_quiet("cloison-worker", STACK, move || {
            // The thread that starts us may since have been pinned to one processor.
            limits::processors().affinity.iter().for_each(threads::Affinity::adopt);
            let worker = &pool.workers[index].0;
            loop {
                worker.work(pool, index);
                // The last worker has the application's seat, and is quick to give it back.
                worker.rest(if index + 1 < pool.workers.len() { SPIN } else { SPIN / 16 });
            }
        })
    }

    pub fn rouse(&self) {
        if self.bell.swap(CALLED, AcqRel) == ASLEEP {
            threads::wake_all(&self.bell);
        }
    }

    fn work(&self, pool: &'static Pool, index: usize) {
        self.gate.enter(pool);
        let mut arriving = true;
        while let Some(job) = pool.update(|seats| {
            if std::mem::take(&mut arriving) {
                seats.worker_arrives();
            }
            let job = seats.claim(|_| true);
            if job.is_none() {
                self.bell.store(RESTING, Relaxed);
                seats.worker_rests(index);
            }
            job
        }) {
            job.mark_running();
            self.gate.leave();
            // The application's thread has the first lane.
            let was_last = job.take_part(index + 1);
            self.gate.enter(pool);
            if was_last {
                pool.retire(&job, Scope::Everything);
            }
        }
        self.gate.leave();
    }

    fn rest(&self, spin: u64) {
        if spin_until(now() + spin, || self.bell.load(Acquire) == CALLED) {
            return;
        }
        trim_scratch();
        let _ = self.bell.compare_exchange(RESTING, ASLEEP, AcqRel, Acquire);
        while self.bell.load(Acquire) == ASLEEP {
            threads::sleep_while(&self.bell, ASLEEP, None);
        }
    }
}
