//! The floating-point environment of the thread that runs a kernel.

use std::arch::asm;
use std::marker::PhantomData;

/// While this lives, the thread rounds to nearest, keeps subnormals and traps on nothing, whatever
/// the application has set. Dropping it also takes back the exception flags raised meanwhile.
pub struct FloatEnvironment {
    saved: State,
    this_thread: PhantomData<*const ()>,
}

impl FloatEnvironment {
    #[inline]
    pub fn enter() -> Self {
        let saved = State::read();
        if !saved.is_default() {
            State::DEFAULT.write();
        }
        Self { saved, this_thread: PhantomData }
    }
}

impl Drop for FloatEnvironment {
    #[inline]
    fn drop(&mut self) {
        if State::read() != self.saved {
            self.saved.write();
        }
    }
}

/// MXCSR
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, PartialEq)]
struct State(u32);

#[cfg(target_arch = "x86_64")]
impl State {
    const DEFAULT: Self = Self(0x1f80);

    #[inline]
    fn is_default(self) -> bool {
        const FLAGS: u32 = 0x3f;
        self.0 & !FLAGS == Self::DEFAULT.0
    }

    #[inline]
    fn read() -> Self {
        let mut state = 0;
        // SAFETY: this writes four bytes to a live local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack, preserves_flags)) };
        Self(state)
    }

    #[inline]
    fn write(self) {
        // SAFETY: the state is the default, which Rust assumes, or the one that the thread came with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack)) };
    }
}

/// FPCR and FPSR
#[cfg(target_arch = "aarch64")]
#[derive(Clone, Copy, PartialEq)]
struct State(u64, u64);

#[cfg(target_arch = "aarch64")]
impl State {
    const DEFAULT: Self = Self(0, 0);

    #[inline]
    fn is_default(self) -> bool {
        self.0 == 0
    }

    #[inline]
    fn read() -> Self {
        let (control, status);
        // SAFETY: this only reads two registers.
        unsafe { asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status) };
        Self(control, status)
    }

    #[inline]
    fn write(self) {
        // SAFETY: the state is the default, which Rust assumes, or the one that the thread came with.
        unsafe { asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) self.0, in(reg) self.1) };
    }
}
