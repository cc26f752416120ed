//! The back ends that this process has, and the tiers of code that they give.

use std::sync::atomic::{AtomicBool, Ordering};

use cloison_config::Backend;
use cloison_ir::Unit;
use cloison_llvm::Llvm;
use cloison_native::{Artefact, BackEnd, Error, LineNumbers, Machine};
use cloison_opt::Target;
use cloison_os::helper::Command;
use once_cell::race::OnceBox;
use serde::{Deserialize, Serialize};

use crate::cache::{AsText, Cache, Key};

/// A tier of the just-in-time compiler: a back end, and how hard the optimiser works for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tier {
    /// The baseline: Cranelift after little optimisation, for the soonest first launch.
    Quick,
    /// The top tier where there is no LLVM.
    Cranelift,
    Llvm,
    /// LLVM, for launches whose output would not stay in the cache.
    LlvmStreaming,
}

impl Tier {
    pub(crate) fn is_llvm(self) -> bool {
        matches!(self, Self::Llvm | Self::LlvmStreaming)
    }

    /// What kernels that run for long end up with. This may start the LLVM helper to find out.
    pub fn best() -> Self {
        match Toolchain::get().best() {
            Self::Llvm if llvm_library().is_ok() => Self::Llvm,
            _ => Self::Cranelift,
        }
    }
}

/// What this process generates code with.
pub(crate) struct Toolchain {
    pub machine: Machine,
    pub backend: Backend,
    pub processors: u64,
    /// Absent if the helper or the device's library is not installed.
    pub finisher: Option<Command>,
    llvm: Option<Llvm>,
    cache_size: OnceBox<u64>,
}

impl Toolchain {
    #[inline]
    pub fn get() -> &'static Self {
        static TOOLCHAIN: OnceBox<Toolchain> = OnceBox::new();
        TOOLCHAIN.get_or_init(|| {
            // This is an application's call. Our own threads must not read the environment later.
            Cache::open();
            cloison_debug::look_for_tools();
            let settings = cloison_config::settings();
            let helper = cloison_os::layout::helper(Llvm::EXECUTABLE);
            let toolchain = Self {
                machine: Machine::host(),
                backend: settings.backend,
                cache_size: OnceBox::new(),
                processors: cloison_os::machine::processors() as u64,
                finisher: helper.as_deref().and_then(crate::finisher::command),
                llvm: helper.map(|helper| Llvm::new(helper, settings.llvm.clone())),
            };
            if let Err(error) = toolchain.llvm() {
                toolchain.report_fallback(&error);
            }
            Box::new(toolchain)
        })
    }

    pub fn llvm(&self) -> Result<&Llvm, Error> {
        self.llvm.as_ref().ok_or_else(|| {
            Error::Unavailable(format!("{} is not installed with this library", Llvm::EXECUTABLE))
        })
    }

    /// The tier for hot kernels.
    #[inline]
    pub fn best(&self) -> Tier {
        match &self.llvm {
            Some(llvm) if self.backend != Backend::Cranelift && !llvm.is_known_unavailable() => {
                Tier::Llvm
            }
            _ => Tier::Cranelift,
        }
    }

    /// How many may run at once: one for every four processors, and four at most.
    pub fn background_compilations(&self) -> u64 {
        (self.processors / 4).clamp(1, 4)
    }

    /// Whether a launch that goes once over its data probably writes more than the cache holds.
    #[inline]
    pub fn outgrows_cache(&self, items: u64, largest_buffer: u64) -> bool {
        // A guess: each work-item stores one `float4`.
        const BYTES_PER_ITEM: u64 = 16;
        // Below this there is no need to ask the system, which is slow.
        const SMALLEST_CACHE: u64 = 4 << 20;
        let written = items.saturating_mul(BYTES_PER_ITEM).min(largest_buffer);
        written >= SMALLEST_CACHE
            && written
                >= *self.cache_size.get_or_init(|| Box::new(cloison_os::machine::cache_size()))
    }

    #[inline]
    pub fn target(&self, tier: Tier) -> Target {
        let (machine, llvm) = (&self.machine, tier.is_llvm());
        Target {
            vector_bits: if llvm { machine.vector_bits() } else { cloison_cranelift::VECTOR_BITS },
            fma: machine.has_fma(),
            masked_memory: llvm && cloison_llvm::has_masked_memory(machine),
            masked_gathers: llvm && cloison_llvm::has_masked_gathers(machine),
            // Cranelift leaves the upper sixteen registers of AVX-512 alone.
            registers: if llvm || !machine.is_x86() { machine.vector_registers() } else { 16 },
            thorough: tier != Tier::Quick,
        }
    }

    /// The result is cached under the code itself, so that editing a program, or building it with
    /// other options, costs LLVM's time only for the kernels that come out differently. This gives
    /// that key too.
    pub fn compile_with_llvm(
        &self,
        unit: Unit,
        tier: Tier,
    ) -> Result<(Artefact, Option<Key>), Error> {
        let (llvm, machine) = (self.llvm()?, &self.machine);
        let key =
            || Key::of(&("artefact", AsText(unit), LineNumbers::of(unit).uses, machine, tier));
        let cache = Cache::open().map(|cache| (cache, key()));
        let key = cache.map(|(_, key)| key);
        if let Some(artefact) = cache.and_then(|(cache, key)| cache.load(&key)) {
            tracing::debug!("{}: LLVM has compiled the same code before", unit.entry.name);
            return Ok((artefact, key));
        }
        let artefact = match tier {
            Tier::LlvmStreaming => llvm.compile_streaming(unit, machine),
            _ => llvm.compile(unit, machine),
        }?;
        if let Some((cache, key)) = cache {
            cache.store(&key, &artefact, artefact.size());
        }
        Ok((artefact, key))
    }

    /// A user who asked for LLVM is told, once, of not getting it. Results stay right, so a build
    /// with debug assertions tells of a bug in any case: tests would not notice it otherwise.
    pub fn report_fallback(&self, reason: &Error) {
        static WARNED: AtomicBool = AtomicBool::new(false);
        tracing::info!("Cranelift stands in for LLVM: {reason}");
        let is_bug = cfg!(debug_assertions) && matches!(reason, Error::Bug(_));
        if (self.backend == Backend::Llvm || is_bug) && !WARNED.swap(true, Ordering::Relaxed) {
            cloison_os::stderr::warn(format_args!("Cranelift stands in for LLVM: {reason}"));
        }
    }
}

/// The name of the LLVM library that kernels get, or why there is none. This starts the helper.
pub fn llvm_library() -> Result<String, String> {
    Toolchain::get().llvm().and_then(Llvm::library_name).map_err(|error| error.to_string())
}
