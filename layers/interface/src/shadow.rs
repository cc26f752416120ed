//! Shadow launches: another device's launch, run checked on the CPU device with copies of its memory.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cloison_rules::flags::MemFlags;
use cloison_rules::image::Image;
use cloison_rules::sampler::Sampler;

use crate::KernelFinding;

/// All that it takes to build a program again.
#[derive(Hash)]
pub struct Recipe {
    pub units: Vec<Unit>,
    /// Present if the units are compiled and then linked.
    pub link_options: Option<String>,
}

#[derive(Clone, Hash)]
pub struct Unit {
    pub code: Code,
    pub options: String,
}

#[derive(Clone, Hash)]
pub enum Code {
    /// The text as it was given, and with its included files in place.
    Source { given: Arc<[u8]>, expanded: Arc<[u8]> },
    /// A module, and its specialisation constants by id.
    Spirv { module: Arc<[u8]>, constants: Vec<(u32, u64)> },
}

/// What source can tell of the device that compiles it.
#[derive(Clone, Debug, Default)]
pub struct Imitation {
    /// As `__OPENCL_VERSION__` has it.
    pub version: u32,
    pub extensions: Vec<String>,
    /// The optional features of OpenCL C 3.0.
    pub features: Vec<String>,
    /// Macros that overrule the above and the compiler's own. `None` is for one that is undefined.
    pub macros: Vec<(String, Option<String>)>,
}

/// A program that the CPU device has built in imitation of another. Errors are for the user, and
/// end the sentence "The kernel is not checked, since".
pub trait ShadowProgram: Send + Sync {
    fn habits(&self, kernel: &str) -> Result<Habits, String>;

    /// Touches none of the application's memory, and returns even if the kernel does not.
    fn run(&self, launch: ShadowLaunch) -> Result<Verdict, String>;
}

/// The error for a kernel that can tell its work-groups apart, if their size is unknown.
pub const NEEDS_LOCAL_SIZE: &str = "it depends on a local size that the driver chooses";

/// What a kernel may do that needs more than its arguments.
#[derive(Clone, Copy)]
pub struct Habits {
    pub uses_sub_groups: bool,
    /// Program-scope variables that can change.
    pub uses_variables: bool,
    /// It may reach allocations that are not among its arguments.
    pub follows_pointers: bool,
}

/// Which bytes of a buffer have been given a value.
pub trait InitRecord: Any + Send + Sync {
    fn mark(&self, bytes: Range<u64>);

    /// From `start` on, marks the bytes that are marked in this range of `source`.
    fn mark_like(&self, start: u64, source: &dyn InitRecord, bytes: Range<u64>);

    fn is_complete(&self) -> bool;
}

/// The work-items of a launch. Sizes past `dimensions` are 1, and offsets 0.
#[derive(Clone, Copy, Hash)]
pub struct WorkItems {
    pub dimensions: usize,
    pub offset: [usize; 3],
    pub global: [usize; 3],
    /// `None` if the other device chooses, and does not tell.
    pub local: Option<[usize; 3]>,
}

pub struct ShadowLaunch {
    pub kernel: Arc<str>,
    pub items: WorkItems,
    /// The other device's, if the kernel uses sub-groups.
    pub sub_group_size: Option<usize>,
    pub arguments: Vec<Argument>,
    pub snapshots: Vec<Snapshot>,
    /// After this, no work-group is begun but the first and the last. `None` runs them all.
    pub time_slice: Option<Duration>,
}

/// Only the kernel's signature tells a handle from a number that equals one, so this has both.
pub struct Argument {
    pub size: usize,
    /// Empty if the application gave no value.
    pub bytes: Vec<u8>,
    pub referent: Option<Referent>,
}

/// What an argument stands for. `snapshot` is an index into the launch's.
pub enum Referent {
    Buffer {
        snapshot: usize,
        bytes: Range<usize>,
        flags: MemFlags,
    },
    /// Into SVM or USM.
    Pointer {
        snapshot: usize,
        offset: usize,
    },
    /// Its rows are packed.
    Image {
        snapshot: usize,
        shape: Image,
    },
    Sampler(Sampler),
}

/// A copy of another device's memory, which is aligned as that is.
pub struct Snapshot {
    room: Vec<u8>,
    part: Range<usize>,
    /// For SVM or USM, where the application has it.
    pub address: Option<usize>,
    /// With the offset of the copy in it. Without this, every byte counts as initialised.
    pub record: Option<(Arc<dyn InitRecord>, u64)>,
}

impl Snapshot {
    /// `place` is the original's address, or its offset in a buffer. `None` if memory is short.
    pub fn new(size: usize, place: usize) -> Option<Self> {
        const PAGE: usize = 4096;
        let (mut room, padded) = (Vec::<u8>::new(), size.checked_add(2 * PAGE)?);
        room.try_reserve_exact(padded).ok()?;
        room.resize(padded, 0);
        let start = place.wrapping_sub(room.as_ptr().addr()) % PAGE;
        Some(Self { room, part: start..start + size, address: None, record: None })
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.room[self.part.clone()]
    }
}

pub struct Verdict {
    pub findings: Vec<KernelFinding>,
    pub coverage: Coverage,
    /// The real launch is sure to write no more than this one has marked in its records.
    pub is_faithful: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    /// Time ran out before all work-groups had begun.
    Part,
    /// A work-group did not end.
    Stalled,
    /// It followed a pointer out of its snapshots, and so has no findings.
    Strayed,
}
