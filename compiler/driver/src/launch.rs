//! Running work-groups.

use std::ops::Range;

use crate::{OutOfMemory, Scratch};

/// A kernel with its arguments and range, ready to run. It keeps its code and program alive.
pub struct Launch {
    groups: u64,
}

impl Launch {
    /// How many work-groups there are; possibly none.
    pub fn groups(&self) -> u64 {
        self.groups
    }

    /// An estimate of the whole launch on one thread, in nanoseconds, from earlier launches.
    pub fn cost(&self) -> u64 {
        0
    }

    /// Whether it is so short, and needs so little stack, that the calling thread should run it.
    pub fn is_tiny(&self) -> bool {
        false
    }

    /// Runs these work-groups. Any threads may call this at once, with ranges that do not overlap.
    ///
    /// # Safety
    /// The kernel reads and writes whatever its arguments point to, which must be alive.
    pub unsafe fn run(&self, _groups: Range<u64>, scratch: &mut Scratch) -> Result<(), OutOfMemory> {
        scratch.reserve(0).map(drop)
    }

    /// Call once every work-group has run: writes what the kernel printed.
    pub fn finish(&self) {}
}
