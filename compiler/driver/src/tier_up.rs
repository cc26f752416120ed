//! When a variant moves to the best tier.
//!
//! Its hotness counter adds up the time that quick code runs for. The count and the profile are
//! kept in the cache, so short runs add up too. Past a threshold the variant is hot: a background thread generates the
//! best tier, and a [`Finisher`] stands by in case the application ends first.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cloison_os::{fork, threads};

use crate::finisher::Finisher;
use crate::specialised::SpecialisedKernel;
use crate::store::Record;
use crate::toolchain::Toolchain;
use crate::variant::Variant;
use crate::{Timing, guard};

/// The threshold, in nanoseconds. It is a fraction of the time that the best code takes to generate,
/// since a kernel that has run this long is likely to run much longer.
const LEAST_THRESHOLD: u64 = 10_000_000;
const THRESHOLD_PER_INSTRUCTION: u64 = 10_000;
const GREATEST_THRESHOLD: u64 = 200_000_000;

/// How much longer it may take for the profile to cover all of the kernel.
const PROFILING_DELAY: u64 = 50_000_000;

/// A program that is run again is likely to be run many more times, so its earlier runs count this
/// many times over. Their profile is of a whole run, and needs no delay.
const RERUN_WEIGHT: u64 = 10;

/// Nothing runs at exit, so the record is written when a run has added this many nanoseconds to the
/// counter, and then each time that amount has grown by the factor, or by the least threshold.
const FIRST_RECORD: u64 = 1_000_000;
/// On a profiling queue somebody is measuring, and will want even a brief kernel's best code next time.
const FIRST_PROFILED_RECORD: u64 = 20_000;
const RECORD_FACTOR: u64 = 3;

/// How long a profiling queue waits for one variant. Debug assertions slow the compiler down.
const LONGEST_WAIT: Duration = Duration::from_secs(if cfg!(debug_assertions) { 10 } else { 2 });
/// In instructions. LLVM would take longer than that over a larger kernel.
const LARGEST_AWAITED: u32 = 8000;
/// Compilations that an application waits for may pass the limit on others by this many.
const AWAITED_PERMITS: u64 = 4;
/// A variant that has run this long while it waited for a permit has cost about as much as its
/// compilation will, and may pass the limit by one: the break-even rule of ski rental.
const OVERDUE: u64 = 100_000_000;
const OVERDUE_PERMITS: u64 = 2;

pub struct TierUp {
    /// The nanoseconds that quick code has run for in this process, and in earlier ones.
    hotness: AtomicU64,
    inherited: AtomicU64,
    /// The hotness at which there is next something to do.
    next_step: AtomicU64,
    is_hot: AtomicBool,
    /// One more than the fork generation that began the tier-up, or 0. A forked child has none of
    /// its parent's threads, and must begin again.
    began_in: AtomicU32,
    /// 1 once it has ended.
    has_ended: AtomicU32,
    is_worth_awaiting: AtomicBool,
    /// Only ever tried, never waited for: a fork may have left it locked.
    finisher: Mutex<Option<Finisher>>,
}

impl TierUp {
    pub fn new(kernel: &SpecialisedKernel) -> Self {
        let is_final = kernel.scopes.is_some();
        Self {
            hotness: AtomicU64::new(0),
            inherited: AtomicU64::new(0),
            next_step: AtomicU64::new(if is_final { u64::MAX } else { FIRST_RECORD }),
            is_hot: AtomicBool::new(false),
            began_in: AtomicU32::new(0),
            has_ended: AtomicU32::new(0),
            is_worth_awaiting: AtomicBool::new(
                !is_final && kernel.facts.instructions <= LARGEST_AWAITED,
            ),
            finisher: Mutex::new(None),
        }
    }
}

impl Variant {
    #[inline]
    pub fn add_hotness(self: &Arc<Self>, nanoseconds: u64) {
        if self.best.get().is_none() {
            let hotness = self.tier_up.hotness.fetch_add(nanoseconds, Relaxed) + nanoseconds;
            if hotness >= self.tier_up.next_step.load(Relaxed) {
                self.step(hotness);
            }
        }
    }

    /// Goes on from where earlier runs have left it. Call this under [`guard`].
    pub fn resume_tier_up(self: &Arc<Self>, timing: Timing) {
        let (state, store) = (&self.tier_up, self.kernel.store.as_ref());
        if timing == Timing::Profiled && state.is_worth_awaiting.load(Relaxed) {
            state.next_step.fetch_min(FIRST_PROFILED_RECORD, Relaxed);
        }
        let record = store.and_then(|it| it.record(self.keys.tier, &self.keys.best));
        let Some(Record { hotness, profile }) = record else { return };
        self.counters.add(&profile.0);
        state.inherited.store(hotness, Relaxed);
        state.next_step.fetch_min(self.hotness_to_go(), Relaxed);
        if self.hotness_to_go() == 0 && !state.is_hot.swap(true, Relaxed) {
            // The last run was too short for a background thread to do this.
            self.start_finisher();
            self.begin_tier_up(0);
        }
    }

    /// What this run has to add to the counter to make the variant hot.
    fn hotness_to_go(&self) -> u64 {
        let size = u64::from(self.kernel.facts.instructions);
        let threshold =
            (LEAST_THRESHOLD + THRESHOLD_PER_INSTRUCTION * size).min(GREATEST_THRESHOLD);
        match self.tier_up.inherited.load(Relaxed) {
            0 if !self.counters.profile().is_complete() => threshold + PROFILING_DELAY,
            inherited => threshold.saturating_sub(inherited.saturating_mul(RERUN_WEIGHT)),
        }
    }

    #[cold]
    fn step(self: &Arc<Self>, hotness: u64) {
        let state = &self.tier_up;
        let to_go = if state.is_hot.load(Relaxed) { 0 } else { self.hotness_to_go() };
        let is_hot = hotness >= to_go;
        let is_news = if is_hot {
            !state.is_hot.swap(true, Release)
        } else {
            let next = (hotness * RECORD_FACTOR).min(hotness + LEAST_THRESHOLD).min(to_go);
            state.next_step.fetch_max(next, Relaxed) <= hotness
        };
        if is_news && self.kernel.store.is_some() {
            let variant = self.clone();
            let _ = guard::run_in_background(move || {
                variant.save_record();
                if is_hot {
                    variant.start_finisher();
                }
            });
        }
        if is_hot {
            self.begin_tier_up((hotness / OVERDUE).min(OVERDUE_PERMITS));
        }
    }

    fn save_record(&self) {
        let TierUp { hotness, inherited, is_hot, .. } = &self.tier_up;
        let was_hot = is_hot.load(Acquire);
        let hotness = hotness.load(Relaxed) + inherited.load(Relaxed);
        let record = Record { hotness, profile: self.counters.profile() };
        if let Some(store) = &self.kernel.store {
            store.save_record(self.keys.tier, &self.keys.best, &record);
        }
        // This may have replaced the last record, which another thread wrote meanwhile.
        if !was_hot && is_hot.load(Acquire) {
            self.save_record();
        }
    }

    fn start_finisher(&self) {
        let finisher =
            Finisher::start(&self.kernel, self.keys.tier, self.keys.best, self.counters.profile());
        if let Ok(mut kept) = self.tier_up.finisher.try_lock() {
            *kept = finisher;
        }
        self.dismiss_needless_finisher();
    }

    fn dismiss_needless_finisher(&self) {
        let kept = self.best.get().and_then(|_| self.tier_up.finisher.try_lock().ok()?.take());
        kept.into_iter().for_each(Finisher::dismiss);
    }

    /// Returns whether it has begun, now or before.
    fn begin_tier_up(self: &Arc<Self>, extra_permits: u64) -> bool {
        let (state, generation) = (&self.tier_up, fork::generation() + 1);
        if state.began_in.load(Relaxed) == generation {
            return true;
        }
        let Some(permit) = Permit::try_acquire(generation, extra_permits) else { return false };
        if state.began_in.swap(generation, Relaxed) == generation {
            return true;
        }
        let variant = self.clone();
        let started = guard::run_in_background(move || {
            variant.generate_best();
            drop(permit);
            variant.announce_end();
            variant.dismiss_needless_finisher();
        });
        if started.is_err() {
            tracing::warn!("{}: no thread to generate better code", self.kernel.name());
            self.announce_end();
        }
        true
    }

    fn announce_end(&self) {
        self.tier_up.has_ended.store(1, Release);
        threads::wake_all(&self.tier_up.has_ended);
    }

    /// Waits for the best code, unless that is known to take too long, or lacks its profile.
    #[cold]
    pub fn await_best(self: &Arc<Self>) {
        let (state, started) = (&self.tier_up, Instant::now());
        let is_awaited = self.best.get().is_none() && state.is_worth_awaiting.load(Relaxed);
        let has_profile = state.is_hot.load(Relaxed) || state.inherited.load(Relaxed) > 0;
        let needs_profile = self.counters.words() > 0 && !has_profile;
        if !is_awaited || needs_profile || !self.begin_tier_up(AWAITED_PERMITS) {
            return;
        }
        while state.has_ended.load(Acquire) == 0 {
            let Some(left) = LONGEST_WAIT.checked_sub(started.elapsed()) else {
                tracing::debug!(
                    "{}: the launch waits no longer for better code",
                    self.kernel.name()
                );
                state.is_worth_awaiting.store(false, Relaxed);
                // With a finisher, the next run need not wait in vain too.
                return self.add_hotness(self.hotness_to_go());
            };
            threads::sleep_while(&state.has_ended, 0, Some(left));
        }
    }
}

/// Of a counting semaphore that limits the background compilations. It has no queue: a variant that
/// is refused asks again after more work-groups.
struct Permit;

/// The fork generation in the upper half, and the permits that are out in the lower. A child starts
/// its count afresh, since the threads that held its parent's permits are gone.
static PERMITS: AtomicU64 = AtomicU64::new(0);

impl Permit {
    fn try_acquire(generation: u32, extra: u64) -> Option<Self> {
        let none_out = u64::from(generation) << 32;
        let all_out = none_out + Toolchain::get().background_compilations() + extra;
        let take = |state: u64| Some(state.max(none_out) + 1).filter(|&state| state <= all_out);
        PERMITS.fetch_update(Relaxed, Relaxed, take).ok().map(|_| Self)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let before = PERMITS.fetch_sub(1, Relaxed);
        debug_assert!(before as u32 > 0, "a permit is returned in the process that took it");
    }
}
