//! Standing in for a C library function, and calling the one that we hide.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Exports `$name`, which jumps to `$body` with its caller's address as one more argument, in the
/// given x86-64 or AArch64 register.
macro_rules! export_with_caller {
    ($($name:ident => $body:path, $x86:literal, $arm:literal;)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(concat!("mov ", $x86, ", [rsp]"), "jmp {}", sym $body);
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(concat!("mov ", $arm, ", x30"), "b {}", sym $body);
        }
    )*};
}

/// Calls the next definition of a function, or evaluates to `$missing` if there is none yet.
macro_rules! call_next {
    ($name:literal($($arg:ident: $type:ty),*) -> $ret:ty, $missing:expr) => {{
        static NEXT: $crate::linux::interpose::Next = $crate::linux::interpose::Next::new($name);
        match NEXT.address() {
            None => $missing,
            Some(address) => {
                type Signature = unsafe extern "C" fn($($type),*) -> $ret;
                // SAFETY: the signature is the C library's, and the arguments are our caller's.
                unsafe { std::mem::transmute::<usize, Signature>(address)($($arg),*) }
            }
        }
    }};
}

pub struct Next {
    name: &'static CStr,
    address: AtomicUsize,
    /// The thread that is in `dlsym`, which may allocate and copes with a failure to.
    resolver: AtomicUsize,
}

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0), resolver: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn address(&self) -> Option<usize> {
        match self.address.load(Relaxed) {
            0 => self.resolve(),
            address => Some(address),
        }
    }

    #[cold]
    fn resolve(&self) -> Option<usize> {
        // SAFETY: always callable.
        let this_thread = unsafe { libc::pthread_self() } as usize;
        if self.resolver.swap(this_thread, Relaxed) == this_thread {
            return None;
        }
        // SAFETY: the name is terminated.
        let address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) } as usize;
        self.address.store(address, Relaxed);
        self.resolver.store(0, Relaxed);
        (address != 0).then_some(address)
    }
}
