//! Checks that are compiled into kernels, and their runtime.
//!
//! [`instrument`] turns a kernel into an ordinary kernel with a few more arguments, which is then
//! optimised and vectorised like any other. Bounds, division and private memory are checked in
//! line. Faults, barriers and accesses to shared memory go through `HostFn::Check` to a [`Session`].
//! Wherever a check cannot be sure, it stays silent.
#![forbid(unsafe_code)]

mod instrument;
mod runtime;

use std::sync::Arc;

use cloison_ir::{Loc, Space};
pub use instrument::instrument;
pub use runtime::{Call, Session, Worker, Written};

/// Which checks to compile in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Checks {
    /// Also null and misaligned pointers, buffers' access flags, and image coordinates.
    pub bounds: bool,
    pub races: bool,
    pub barriers: bool,
    pub uninitialised: bool,
    pub division: bool,
}

impl Checks {
    pub const ALL: Self =
        Self { bounds: true, races: true, barriers: true, uninitialised: true, division: true };

    fn shadows_memory(self) -> bool {
        self.races || self.uninitialised
    }
}

/// The buffer, sub-buffer or SVM allocation that an argument points into.
#[derive(Clone)]
pub struct Memory {
    pub address: u64,
    pub size: u64,
    pub readable: bool,
    pub writable: bool,
    /// With the offset of `address` in it. Without this, every byte counts as initialised.
    pub written: Option<(Arc<Written>, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    OutOfBounds,
    NullPointer,
    Misaligned,
    ReadOnly,
    WriteOnly,
    ImageOutOfBounds,
    DataRace,
    BarrierDivergence,
    Uninitialised,
    DivisionByZero,
}

impl Rule {
    /// What [`Finding::other`] is.
    pub fn other_place(self) -> &'static str {
        if self == Self::DataRace { "the other access" } else { "where the value was read" }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::OutOfBounds => "out-of-bounds",
            Self::NullPointer => "null-pointer",
            Self::Misaligned => "misaligned",
            Self::ReadOnly => "read-only",
            Self::WriteOnly => "write-only",
            Self::ImageOutOfBounds => "image-out-of-bounds",
            Self::DataRace => "data-race",
            Self::BarrierDivergence => "barrier-divergence",
            Self::Uninitialised => "uninitialised",
            Self::DivisionByZero => "division-by-zero",
        }
    }
}

/// A place in the source; line 0 if it is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

/// One rule broken at one place, described by its first occurrence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: Rule,
    pub message: String,
    pub place: Place,
    /// The other access of a race, or the read that gave an uninitialised value.
    pub other: Option<Place>,
    pub count: u64,
}

/// What the runtime needs to understand an instrumented kernel's calls.
pub struct Legend {
    checks: Checks,
    files: Vec<String>,
    sites: Vec<Site>,
    /// The arguments, then the variables.
    objects: Vec<Object>,
    /// How far an atomic whose result is used may order the accesses after it.
    synchronises: Reach,
    /// Accesses within a sub-group may be ordered by its barriers.
    has_sub_group_barriers: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Default)]
enum Reach {
    #[default]
    Nothing,
    OtherGroups,
    Everything,
}

/// A call of the runtime. Site 0 stands for a variable that was never given a value.
#[derive(Clone, Copy)]
struct Site {
    event: Event,
    loc: Loc,
}

#[derive(Clone, Copy)]
enum Event {
    /// An access that was suppressed.
    Fault(Touch),
    /// An access about to be made. A read answers whether all its bytes are uninitialised.
    Access(Touch),
    /// Names a read as the source of an uninitialised value, and is never called.
    Origin,
    /// An uninitialised value is used in this way.
    Use(&'static str),
    Image {
        writes: bool,
    },
    Division,
    Arrive,
    /// Answers whether this work-item arrived at the barrier whose site comes before.
    Resume,
}

#[derive(Clone, Copy)]
struct Touch {
    writes: bool,
    is_atomic: bool,
    /// `None` for a copy or a fill, which passes its length.
    size: Option<u32>,
    align: u32,
}

struct Object {
    description: String,
    space: Space,
    /// Of a variable.
    size: u64,
    /// It has the hidden arguments that [`Session::arguments`] fills.
    is_pointer_argument: bool,
    may_be_written: bool,
    /// A pointer to it may lose its provenance, so that writes go unseen.
    escapes: bool,
}

/// Set in an object's number if the runtime need not see its accesses.
const UNWATCHED: u32 = 1 << 31;
/// The object of a pointer that was loaded, or made from an integer.
const UNKNOWN: u32 = UNWATCHED - 1;
/// Such an object is all memory but the page at null.
const UNKNOWN_START: u64 = 4096;
const UNKNOWN_SIZE: u64 = 1 << 62;

/// A work-item is passed as its group's linear id above this many bits of its own.
const ITEM_BITS: u32 = 12;
