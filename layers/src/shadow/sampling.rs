//! Which launches are checked, and for how long.
//!
//! A kernel's first shapes always are. Other launches are checked while the time that checks have taken
//! is within a share of the time that the application has had for itself.

use crate::locks::{Leaf, Mutex};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The shapes of a kernel that are checked whatever it costs, and those that are told apart.
const FREE_SHAPES: usize = 4;
const MOST_SHAPES: usize = 256;
/// The programs that are known when they are built again.
const MOST_PROGRAMS: usize = 256;

/// What checks may have taken: a start in seconds, and a share of the application's time. A run is
/// to take at most twice as long, and validation and guard zones can add a half to that time.
const FOR_A_NEW_SHAPE: (f64, f64) = (0.2, 0.25);
const FOR_A_REPEAT: (f64, f64) = (0.1, 0.2);
/// A large launch gets an eighth of what is left of this.
const FOR_SLICES: (f64, f64) = (0.5, 0.25);

/// A launch of this many work-items gets all that is left of more, so that it is likely to be checked whole.
const SMALL_LAUNCH: usize = 1 << 14;
const FOR_SMALL_SLICES: (f64, f64) = (4.0 * LONGEST_SLICE.as_secs_f64(), 0.25);
const SHORTEST_SLICE: Duration = Duration::from_millis(20);
const LONGEST_SLICE: Duration =
    Duration::from_millis(if cfg!(debug_assertions) { 2000 } else { 500 });

/// The bytes that a sample copies for one launch, and the largest buffer whose writes it follows.
const MOST_COPIED: usize = 1 << 30;
const LARGEST_FOLLOWED: usize = 256 << 20;

pub struct Budget {
    checks_all: bool,
    started: Instant,
    /// In nanoseconds.
    spent: AtomicU64,
    /// By a hash of what was built, the latest first.
    programs: Mutex<VecDeque<(u64, Arc<Histories>)>, Leaf>,
}

/// Of one program's kernels, by name.
pub type Histories = Mutex<FxHashMap<Arc<str>, History>, Leaf>;

/// Of one kernel.
#[derive(Default)]
pub struct History {
    shapes: FxHashSet<u64>,
    /// What its last check took.
    pub cost: Duration,
    /// A launch has stalled, which leaves a thread behind.
    pub has_stalled: bool,
    pub needs_local_size: bool,
}

impl History {
    /// For a launch that was admitted, and then found no room.
    pub fn forget(&mut self, shape: u64) {
        self.shapes.remove(&shape);
    }
}

impl Budget {
    pub fn new(checks_all: bool) -> Self {
        Self {
            checks_all,
            started: Instant::now(),
            spent: AtomicU64::new(0),
            programs: Mutex::default(),
        }
    }

    /// A program that is built again has the same kernels, or each build would get its first shapes.
    pub fn histories(&self, program: impl Hash) -> Arc<Histories> {
        let key = FxBuildHasher.hash_one(program);
        let programs = &mut *self.programs.lock();
        let known = programs.iter().position(|it| it.0 == key).filter(|_| !self.checks_all);
        let histories = known.and_then(|at| programs.remove(at)).map(|it| it.1).unwrap_or_default();
        programs.push_front((key, histories.clone()));
        programs.truncate(MOST_PROGRAMS);
        histories
    }

    pub fn spend(&self, time: Duration) {
        self.spent.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    fn left(&self, (start, share): (f64, f64)) -> Duration {
        let spent = Duration::from_nanos(self.spent.load(Relaxed));
        let own = self.started.elapsed().saturating_sub(spent);
        (Duration::from_secs_f64(start) + own.mul_f64(share)).saturating_sub(spent)
    }

    /// Whether a launch is checked. `shape` is a hash of its range and of its arguments' sizes. With
    /// `has_backlog`, checks are waiting whose cost is not known yet.
    pub fn admits(&self, history: &mut History, shape: u64, has_backlog: bool) -> bool {
        let is_new = history.shapes.len() < MOST_SHAPES && !history.shapes.contains(&shape);
        let is_admitted = self.checks_all
            || (is_new && history.shapes.len() < FREE_SHAPES)
            || (!has_backlog
                && self.left(if is_new { FOR_A_NEW_SHAPE } else { FOR_A_REPEAT }) > history.cost);
        if is_new && is_admitted {
            history.shapes.insert(shape);
        }
        is_admitted
    }

    /// How long a launch's work-groups may run.
    pub fn time_slice(&self, items: usize) -> Option<Duration> {
        let share = if items <= SMALL_LAUNCH {
            self.left(FOR_SMALL_SLICES)
        } else {
            self.left(FOR_SLICES) / 8
        };
        (!self.checks_all).then(|| share.clamp(SHORTEST_SLICE, LONGEST_SLICE))
    }

    /// The most bytes that snapshots may hold at once.
    pub fn room(&self) -> usize {
        let memory = usize::try_from(cloison_os::machine::memory()).unwrap_or(usize::MAX);
        if self.checks_all { memory / 2 } else { MOST_COPIED.min(memory / 8) }
    }

    /// Whether it is worth knowing which bytes of a buffer of this size have values.
    pub fn follows(&self, size: usize) -> bool {
        self.checks_all || size <= LARGEST_FOLLOWED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_budget_admits_only_the_first_shapes() {
        let admitted = |budget: Budget| {
            let history = &mut History::default();
            budget.spend(Duration::from_secs(3600));
            [1, 1, 2, 3, 2, 4, 5].map(|shape| budget.admits(history, shape, false))
        };
        assert_eq!(admitted(Budget::new(false)), [true, false, true, true, false, true, false]);
        assert_eq!(admitted(Budget::new(true)), [true; 7]);
    }

    #[test]
    fn a_small_launch_gets_the_longest_slice_until_the_budget_is_spent() {
        let budget = Budget::new(false);
        assert_eq!(budget.time_slice(SMALL_LAUNCH), Some(LONGEST_SLICE));
        budget.spend(Duration::from_secs(3600));
        assert_eq!(budget.time_slice(SMALL_LAUNCH), Some(SHORTEST_SLICE));
    }

    #[test]
    fn a_repeat_is_admitted_if_its_cost_fits() {
        let (budget, history) = (Budget::new(false), &mut History::default());
        assert!(budget.admits(history, 1, false) && budget.admits(history, 1, false));
        assert!(!budget.admits(history, 1, true));
        history.cost = Duration::from_secs(3600);
        assert!(!budget.admits(history, 1, false));
    }
}
