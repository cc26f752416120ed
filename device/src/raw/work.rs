//! What a command does, as a number of units that any threads may run.

use std::cell::Cell;
use std::ops::Range;

use cloison_driver::{Launch, OutOfMemory, Scratch};
use parking_lot::Mutex;

use super::transfer::Transfer;
use crate::core::checked::{Carry, Reporter};

/// A transfer that is cheaper than handing it to another thread, in nanoseconds.
const TINY_TRANSFER: u64 = 30_000;
/// A thread gives back scratch memory above this size when it is done with it.
const KEPT_SCRATCH: u64 = 32 << 20;

/// For what a kernel calls, such as `printf`, and for signal handlers.
const STACK_MARGIN: usize = 64 << 10;

pub type HostFunction = Box<dyn FnOnce() + Send>;

#[allow(clippy::large_enum_variant, reason = "a tiny launch must not allocate")]
enum Kind {
    Nothing,
    /// With what it does to the records of initialised bytes, if that is not yet known.
    Transfer(Transfer, Option<Box<Carry>>),
    /// With where the findings go, if it is checked.
    Kernel(Launch, Option<Box<Reporter>>),
    Host(Mutex<Option<HostFunction>>),
}

/// Whoever makes one vouches for the memory that it touches, so running it is safe.
pub struct Work(Kind);

impl Work {
    pub const fn nothing() -> Self {
        Self(Kind::Nothing)
    }

    /// # Safety
    /// The transfer's source and target stay valid until its command has ended.
    pub unsafe fn transfer(transfer: Transfer, carry: Option<Box<Carry>>) -> Self {
        Self(Kind::Transfer(transfer, carry))
    }

    /// # Safety
    /// What the launch's arguments point to stays valid until its command has ended.
    pub unsafe fn kernel(launch: Launch, reporter: Option<Box<Reporter>>) -> Self {
        Self(Kind::Kernel(launch, reporter))
    }

    /// A function of the application's, which may take any time.
    pub fn host(function: impl FnOnce() + Send + 'static) -> Self {
        Self(Kind::Host(Mutex::new(Some(Box::new(function)))))
    }

    /// A fill of no memory, for tests that only schedule it.
    #[cfg(test)]
    pub fn never_run(bytes: usize) -> Self {
        let nowhere = super::transfer::Place::flat(0);
        Self(Kind::Transfer(Transfer::fill([0][..].into(), nowhere, [bytes, 1, 1]), None))
    }

    pub fn units(&self) -> u64 {
        match &self.0 {
            Kind::Nothing => 0,
            Kind::Transfer(transfer, _) => transfer.pieces(),
            Kind::Kernel(launch, _) => launch.units(),
            Kind::Host(_) => 1,
        }
    }

    /// About how many nanoseconds one thread takes.
    pub fn cost(&self) -> u64 {
        match &self.0 {
            Kind::Nothing | Kind::Host(_) => 0,
            Kind::Transfer(transfer, _) => transfer.cost(),
            Kind::Kernel(launch, _) => launch.cost(),
        }
    }

    /// Whether it is sure to end soon, so that whichever thread finds it ready can run it.
    #[inline]
    pub fn is_tiny(&self) -> bool {
        match &self.0 {
            Kind::Nothing => true,
            Kind::Transfer(transfer, _) => transfer.cost() <= TINY_TRANSFER,
            Kind::Kernel(launch, _) => launch.units() == 0 || launch.is_tiny(),
            Kind::Host(_) => false,
        }
    }

    /// Whether one of the application's threads, with this much stack left, may run it.
    pub fn suits_application_thread(&self, stack_room: usize) -> bool {
        match &self.0 {
            Kind::Nothing | Kind::Transfer(..) => true,
            Kind::Kernel(launch, _) => stack_room >= launch.stack_size() + STACK_MARGIN,
            // The waiting thread may hold a lock that the function takes.
            Kind::Host(_) => false,
        }
    }

    #[inline]
    pub fn run(&self, units: Range<u64>) -> Result<(), OutOfMemory> {
        match &self.0 {
            _ if units.is_empty() => {}
            Kind::Nothing => {}
            // SAFETY: the promise made to `Work::transfer`.
            Kind::Transfer(transfer, _) => unsafe { transfer.run(units) },
            Kind::Kernel(launch, _) => {
                // SAFETY: the promise made to `Work::kernel`.
                with_scratch(|scratch| unsafe { launch.run(units, scratch) })?
            }
            Kind::Host(function) => {
                let function = function.lock().take();
                function.into_iter().for_each(|function| function());
            }
        }
        Ok(())
    }

    /// Call once, when every unit has run.
    #[inline]
    pub fn finish(&self) {
        match &self.0 {
            Kind::Kernel(launch, reporter) => {
                launch.finish();
                if let Some(reporter) = reporter {
                    reporter.report(&launch.findings());
                }
            }
            Kind::Transfer(transfer, Some(carry)) => carry.apply(transfer),
            _ => {}
        }
    }
}

thread_local!(static SCRATCH: Cell<Scratch> = const { Cell::new(Scratch::new()) });

/// In an exit handler the thread's own scratch memory is gone, and a new one serves.
#[inline]
fn with_scratch<T>(body: impl FnOnce(&mut Scratch) -> T) -> T {
    let mut scratch = SCRATCH.try_with(Cell::take).unwrap_or_default();
    let result = body(&mut scratch);
    let _ = SCRATCH.try_with(|slot| slot.set(scratch));
    result
}

/// Frees the calling thread's scratch memory if an unusual kernel has made it large.
pub fn trim_scratch() {
    with_scratch(|scratch| {
        if scratch.size() > KEPT_SCRATCH {
            *scratch = Scratch::new();
        }
    });
}
