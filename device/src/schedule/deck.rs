//! Dealing out a job's units without a lock.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use cloison_os::machine::now;

use super::Isolated;

/// The nanoseconds of work below which splitting a run costs more than it evens out.
const SHORTEST_RUN: u64 = 4_000;
/// A run is at most this fraction of a thread's share of what is left, unless it is that short.
const RUNS_PER_SHARE: u64 = 8;

/// The units, cut into one contiguous lane for each thread that is expected.
///
/// A thread starts in the same lane at every launch, where its cache may still hold the data, and
/// then helps in the others. Runs shrink as a lane empties, so that all threads end together. They
/// leave room for threads that were not expected, since the job's estimate may be far too low.
pub struct Deck {
    lanes: Box<[Isolated<Lane>]>,
    /// What is left in a lane, divided by this, is a fair run.
    divisor: u64,
    /// Later units may be slower than those timed, so being quick justifies no longer run than this.
    longest_quick_run: u64,
    emptied: AtomicBool,
}

struct Lane {
    next: AtomicU64,
    end: u64,
}

impl Deck {
    pub fn new(units: u64, expected_threads: u64, most_threads: u64) -> Self {
        let count = expected_threads;
        let edge = |lane: u64| units / count * lane + lane.min(units % count);
        let lane = |index| Isolated(Lane { next: edge(index).into(), end: edge(index + 1) });
        Self {
            lanes: (0..count).map(lane).collect(),
            divisor: RUNS_PER_SHARE * most_threads.div_ceil(count),
            longest_quick_run: (units / count / 4).max(1),
            emptied: AtomicBool::new(false),
        }
    }

    pub fn is_empty(&self) -> bool {
        let spent = |lane: &Isolated<Lane>| lane.0.next.load(Relaxed) == lane.0.end;
        self.emptied.load(Relaxed) || self.lanes.iter().all(spent)
    }

    /// Calls `run` until every unit has been taken, by this thread or another.
    pub fn deal(&self, thread: usize, mut run: impl FnMut(Range<u64>)) {
        let (before, after) = self.lanes.split_at(thread % self.lanes.len());
        let (mut shortest, mut started) = (1, now());
        for Isolated(lane) in after.iter().chain(before) {
            while let Some(units) = lane.take(self.divisor, shortest) {
                let count = units.end - units.start;
                run(units);
                let ended = now();
                let elapsed = (ended - std::mem::replace(&mut started, ended)).max(1);
                let quick = count.saturating_mul(SHORTEST_RUN) / elapsed;
                shortest = quick.clamp(1, self.longest_quick_run);
            }
            if self.emptied.load(Relaxed) {
                return;
            }
        }
        self.emptied.store(true, Relaxed);
    }
}

impl Lane {
    fn take(&self, divisor: u64, shortest: u64) -> Option<Range<u64>> {
        let run_end = |next: u64| {
            let left = self.end - next;
            next + (left / divisor).max(shortest).min(left)
        };
        let advance = |next| (next < self.end).then(|| run_end(next));
        self.next.fetch_update(Relaxed, Relaxed, advance).ok().map(|first| first..run_end(first))
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    #[test]
    fn every_unit_is_dealt_once_whoever_turns_up() {
        for (units, lanes, threads) in [(1, 1, 3), (7, 7, 1), (1000, 3, 8), (100_003, 128, 16)] {
            let deck = Deck::new(units, lanes, 128);
            let runs = Mutex::new(Vec::new());
            std::thread::scope(|scope| {
                for thread in 0..threads {
                    let (deck, runs) = (&deck, &runs);
                    scope.spawn(move || deck.deal(thread * 5, |run| runs.lock().push(run)));
                }
            });
            let mut dealt: Vec<u64> = runs.into_inner().into_iter().flatten().collect();
            dealt.sort_unstable();
            assert!(deck.is_empty() && dealt.into_iter().eq(0..units));
        }
    }

    fn first_run(deck: Deck, thread: usize) -> Range<u64> {
        let mut runs = Vec::new();
        deck.deal(thread, |run| runs.push(run));
        runs.swap_remove(0)
    }

    #[test]
    fn a_thread_starts_in_its_own_lane_with_a_long_run() {
        assert_eq!(first_run(Deck::new(1600, 2, 2), 1), 800..900);
    }

    #[test]
    fn a_job_that_was_expected_to_be_short_still_has_work_for_every_thread() {
        assert_eq!(first_run(Deck::new(128, 1, 128), 0), 0..1);
    }
}
