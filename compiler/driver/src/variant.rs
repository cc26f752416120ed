//! The code for launches of one shape, in its tiers.
//!
//! A variant starts with the best code that the cache has, or else with code of the quick tier.
//! [`crate::tier_up`] publishes the best tier with one atomic store. Every tier gives the same bits,
//! so a running launch switches between two work-groups, and no on-stack replacement is needed.
//!
//! Threads that race to generate the same code each do so, and one wins.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use cloison_config::Backend;
use cloison_native::Error;
use cloison_opt::{Geometry, Profile, VariantKey};
use once_cell::race::OnceBox;

use crate::counters::Counters;
use crate::generate::Compiled;
use crate::guard::Fault;
use crate::specialised::SpecialisedKernel;
use crate::tier_up::TierUp;
use crate::toolchain::{Tier, Toolchain};
use crate::{LaunchError, Timing, guard};

type Generated = Result<Compiled, LaunchError>;

/// What tells variants apart: the key for each of the two tiers, and which the best one is.
#[derive(Clone, Copy, PartialEq)]
pub struct Keys {
    pub quick: VariantKey,
    pub best: VariantKey,
    pub tier: Tier,
}

/// A kernel's code for the launches that have the same [`Keys`].
pub struct Variant {
    pub kernel: Arc<SpecialisedKernel>,
    pub keys: Keys,
    /// Of the launch that it was made for.
    pub first_geometry: Geometry,
    /// Variants with the same quick key share this.
    quick: Arc<OnceBox<Generated>>,
    /// Cranelift's thorough code, from an earlier run that had no LLVM.
    stand_in: OnceBox<Generated>,
    pub best: OnceBox<Generated>,
    /// The cache has been looked at, and there is code.
    has_started: AtomicBool,
    pub tier_up: TierUp,
    pub counters: Counters,
    pub history: History,
}

/// What the last launch that was timed took. Racing updates only blur an estimate.
#[derive(Default)]
pub struct History {
    /// Zero until there has been one.
    pub picoseconds_per_item: AtomicU64,
    /// Its scalar arguments.
    pub fingerprint: AtomicU64,
    pub launches: AtomicU32,
    pub brevity: crate::brevity::Brevity,
}

impl Variant {
    /// A `sibling` has the same quick key.
    pub fn new(
        kernel: &Arc<SpecialisedKernel>,
        keys: Keys,
        geometry: &Geometry,
        sibling: Option<&Self>,
    ) -> Self {
        Self {
            kernel: kernel.clone(),
            keys,
            first_geometry: *geometry,
            quick: sibling.map(|it| it.quick.clone()).unwrap_or_default(),
            stand_in: OnceBox::new(),
            best: OnceBox::new(),
            has_started: AtomicBool::new(false),
            tier_up: TierUp::new(kernel),
            counters: Counters::new(kernel.facts.sites),
            history: History::default(),
        }
    }

    /// The best code that there is so far.
    #[inline]
    pub fn code(&self) -> Option<&Compiled> {
        first_usable([&self.best, &self.stand_in, &self.quick])
    }

    /// As [`Self::code`], if the calling thread has the stack for that. The thread was chosen by the
    /// frame of the first code, and a tier-up since then may have brought a larger one.
    #[inline]
    pub fn code_for_this_stack(&self) -> Option<&Compiled> {
        const ANY_THREAD_HAS: u32 = 8 << 10;
        let fits = |it: &&Compiled| {
            let frame = it.code.stack_size();
            frame <= ANY_THREAD_HAS
                || (frame + ANY_THREAD_HAS) as usize <= cloison_os::threads::stack_room()
        };
        self.code().filter(fits).or_else(|| first_usable([&self.stand_in, &self.quick, &self.best]))
    }

    /// Whether `code` leaves counts in scratch memory.
    #[inline]
    pub fn is_counted_by(&self, code: &Compiled) -> bool {
        let quick = || self.quick.get()?.as_ref().ok();
        self.counters.words() > 0 && quick().is_some_and(|quick| std::ptr::eq(quick, code))
    }

    /// Makes sure that there is code.
    #[inline]
    pub fn make_ready(self: &Arc<Self>, timing: Timing) -> Result<(), LaunchError> {
        if !self.has_started.load(Acquire) {
            guard::run(|| self.start(timing))??;
            self.has_started.store(true, Release);
        } else if timing == Timing::Profiled && self.best.get().is_none() {
            self.await_best();
        }
        debug_assert!(self.code().is_some());
        Ok(())
    }

    fn start(self: &Arc<Self>, timing: Timing) -> Result<(), LaunchError> {
        let (kernel, Keys { best: key, tier, .. }) = (&self.kernel, &self.keys);
        if Toolchain::get().backend == Backend::Llvm {
            self.generate_best();
        } else if let Some(compiled) = kernel.cached_code(*tier, key) {
            let _ = self.best.set(Box::new(Ok(compiled)));
        } else if let Some(compiled) = kernel.cached_code(Tier::Cranelift, key) {
            let _ = self.stand_in.set(Box::new(Ok(compiled)));
        } else {
            self.resume_tier_up(timing);
        }
        if timing == Timing::Profiled {
            self.await_best();
        }
        if self.code().is_some() {
            return Ok(());
        }
        // Every failure is remembered, except a lack of memory.
        let quick = self.quick.get_or_try_init(|| {
            match kernel.cached_or_generated(Tier::Quick, &self.keys.quick, &Profile::default()) {
                Err(LaunchError::OutOfMemory) => Err(LaunchError::OutOfMemory),
                generated => Ok(Box::new(generated)),
            }
        })?;
        quick.as_ref().map(drop).map_err(Clone::clone)
    }

    /// If this fails, the code that there is stays for good.
    pub fn generate_best(&self) {
        let (Keys { best: key, tier, .. }, profile) = (&self.keys, self.counters.profile());
        self.best.get_or_init(|| Box::new(self.kernel.best_code(*tier, key, &profile)));
    }
}

#[inline]
fn first_usable(tiers: [&OnceBox<Generated>; 3]) -> Option<&Compiled> {
    tiers.into_iter().find_map(|code| code.get()?.as_ref().ok())
}

impl SpecialisedKernel {
    /// Where LLVM fails, Cranelift stands in.
    pub fn best_code(&self, tier: Tier, key: &VariantKey, profile: &Profile) -> Generated {
        match self.cached_or_generated(tier, key, profile) {
            // A key only states facts about the launch, so any tier can follow it.
            Err(_) if tier.is_llvm() => self.cached_or_generated(Tier::Cranelift, key, profile),
            generated => generated,
        }
    }

    fn cached_code(&self, tier: Tier, key: &VariantKey) -> Option<Compiled> {
        let compiled = self.store.as_ref()?.code(tier, key)?;
        tracing::debug!("{}: {tier:?} code comes from the cache", self.name());
        Some(compiled)
    }

    fn cached_or_generated(&self, tier: Tier, key: &VariantKey, profile: &Profile) -> Generated {
        let compile =
            || self.cached_code(tier, key).map_or_else(|| self.generate(tier, key, profile), Ok);
        let generated = guard::run(compile).unwrap_or_else(|fault| {
            if let (Fault::Bug(text), true) = (&fault, tier.is_llvm()) {
                Toolchain::get().report_fallback(&Error::Bug(text.clone()));
            }
            Err(fault.into())
        });
        generated.inspect_err(|error| tracing::warn!("{}: no {tier:?} code: {error}", self.name()))
    }
}
