//! What the processor offers. The application's own view counts: under an emulator, a helper
//! process may see more.

/// The levels of the x86-64 psABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum X86Level {
    Sse2,
    /// With POPCNT.
    Sse42,
    /// With FMA, F16C, BMI and LZCNT.
    Avx2,
    /// F, BW, CD, DQ and VL.
    Avx512,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    X86_64(X86Level),
    Aarch64,
}

/// How a gather instruction compares with one load for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GatherSpeed {
    Slower,
    /// About the same, and so faster once there is a mask to heed.
    Level,
    Faster,
}

/// A processor to generate code for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    pub architecture: Architecture,
    pub gather: GatherSpeed,
    /// A masked store costs little more than a plain one.
    pub fast_masked_store: bool,
}

impl Machine {
    /// With nothing known about the speed of its instructions.
    pub const fn generic(architecture: Architecture) -> Self {
        Self { architecture, gather: GatherSpeed::Slower, fast_masked_store: false }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn host() -> Self {
        macro_rules! has {
            ($($feature:tt)*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
        }
        let steps = [
            (X86Level::Sse42, has!("sse3" "ssse3" "sse4.1" "sse4.2" "popcnt")),
            (X86Level::Avx2, has!("avx" "avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt")),
            (X86Level::Avx512, has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")),
        ];
        let level = steps.iter().take_while(|step| step.1).last().map_or(X86Level::Sse2, |s| s.0);
        // Asking the processor is slow in a virtual machine; only AMD's have SSE4a.
        let amd = has!("sse4a");
        Self {
            architecture: Architecture::X86_64(level),
            gather: match amd {
                // Zen 3 and later.
                true if has!("vaes") => GatherSpeed::Level,
                // Microcode against Gather Data Sampling slows Intel's gathers before Alder Lake.
                false if has!("avxvnni") => GatherSpeed::Faster,
                _ => GatherSpeed::Slower,
            },
            fast_masked_store: !amd || level == X86Level::Avx512,
        }
    }

    #[cfg(target_arch = "aarch64")]
    pub fn host() -> Self {
        Self::generic(Architecture::Aarch64)
    }

    /// Whether this is an x86-64 of at least that level.
    pub fn has(&self, wanted: X86Level) -> bool {
        matches!(self.architecture, Architecture::X86_64(level) if level >= wanted)
    }

    pub fn is_x86(&self) -> bool {
        self.has(X86Level::Sse2)
    }

    pub fn has_fma(&self) -> bool {
        !self.is_x86() || self.has(X86Level::Avx2)
    }

    /// The size of the widest vector register.
    pub fn vector_bits(&self) -> u32 {
        match self.architecture {
            Architecture::X86_64(X86Level::Avx512) => 512,
            Architecture::X86_64(X86Level::Avx2) => 256,
            _ => 128,
        }
    }

    /// How many vector registers there are.
    pub fn vector_registers(&self) -> u32 {
        if self.is_x86() && !self.has(X86Level::Avx512) { 16 } else { 32 }
    }
}
