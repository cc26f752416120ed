//! Checks that are compiled into kernels, and their runtime: a sanitiser for OpenCL.
//!
//! [`instrument`] adds guards and hooks to a kernel, which is then optimised and vectorised like any
//! other. Bounds, division and private memory are checked in line. Faults, and the accesses that can
//! race or be uninitialised, go to a [`Session`], a gang of work-items at a time. A [`SiteTable`] tells
//! it what each call means. Wherever a check cannot be sure, it stays silent.
//!
//! | Check | Method | Where |
//! |---|---|---|
//! | Bounds | Each pointer carries its base and bounds, as in SoftBound | `instrument/provenance.rs` |
//! | Uninitialised values | Each value carries poison, as in MemorySanitizer | `instrument/poison.rs`, `init.rs` |
//! | Data races | Happens-before in shadow memory, as in ThreadSanitizer | `race` |
//! | Barrier divergence | The runtime counts who arrives | `instrument/barriers.rs` |
//! | NaN, signed overflow | Each value carries the operation to blame for it | `instrument/blame.rs` |
//! | Subscripts | The front end states each inner array's length | `instrument/marks.rs` |
#![deny(unsafe_code)]

mod init;
mod instrument;
mod race;
mod runtime;
mod sites;

use std::sync::Arc;

pub use init::{InitTracker, Suspicion};
pub use instrument::instrument;
pub use runtime::{HookCall, Session, Worker};
pub use sites::SiteTable;

/// Which checks to compile in. What breaks a [`Rule`] that is not checked goes ahead, as it would in
/// an unchecked kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Checks {
    pub bounds: bool,
    pub null: bool,
    pub alignment: bool,
    pub read_only: bool,
    pub write_only: bool,
    pub images: bool,
    pub races: bool,
    pub barriers: bool,
    pub uninitialised: bool,
    pub division: bool,
    pub subscripts: bool,
    pub overflow: bool,
    pub nan: bool,
}

impl Checks {
    pub const ALL: Self = Self {
        bounds: true,
        null: true,
        alignment: true,
        read_only: true,
        write_only: true,
        images: true,
        races: true,
        barriers: true,
        uninitialised: true,
        division: true,
        subscripts: true,
        overflow: true,
        nan: true,
    };

    /// The checks for the rules that `is_wanted` picks.
    pub fn of(is_wanted: impl Fn(Rule) -> bool) -> Self {
        Self {
            bounds: is_wanted(Rule::OutOfBounds),
            null: is_wanted(Rule::NullPointer),
            alignment: is_wanted(Rule::Misaligned),
            read_only: is_wanted(Rule::ReadOnly),
            write_only: is_wanted(Rule::WriteOnly),
            images: is_wanted(Rule::ImageOutOfBounds),
            races: is_wanted(Rule::DataRace) || is_wanted(Rule::PossibleRace),
            barriers: is_wanted(Rule::BarrierDivergence),
            uninitialised: is_wanted(Rule::Uninitialised) || is_wanted(Rule::PossiblyUninitialised),
            division: is_wanted(Rule::DivisionByZero),
            subscripts: is_wanted(Rule::Subscript),
            overflow: is_wanted(Rule::SignedOverflow),
            nan: is_wanted(Rule::Nan),
        }
    }

    fn reports_bad_accesses(self) -> bool {
        self.bounds || self.null || self.alignment || self.read_only || self.write_only
    }

    /// Shadows must not be indexed out of bounds, whether or not that is reported.
    fn guards_accesses(self) -> bool {
        self.reports_bad_accesses() || self.races || self.uninitialised
    }

    /// Whether an access that fails its guard for this reason is made all the same. The other
    /// reasons are left out of the guard when they are not checked.
    fn lets_through(self, rule: Rule) -> bool {
        (rule == Rule::OutOfBounds && !self.bounds) || (rule == Rule::NullPointer && !self.null)
    }
}

/// The buffer, sub-buffer or SVM allocation that an argument points into.
#[derive(Clone)]
pub struct Memory {
    pub address: u64,
    pub size: u64,
    pub readable: bool,
    pub writable: bool,
    /// It is the application's own, and so may really be protected.
    pub is_lent: bool,
    /// The argument points to `address` itself.
    pub is_at_start: bool,
    /// With the offset of `address` in it. Without this, every byte counts as initialised.
    pub written: Option<(Arc<InitTracker>, u64)>,
}

/// SVM or USM, which a pointer of unknown provenance may be in.
pub struct Allocation {
    pub bytes: std::ops::Range<u64>,
    /// It is in quarantine, so nothing else has these addresses.
    pub is_freed: bool,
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
    PossibleRace,
    PossiblyUninitialised,
    Subscript,
    SignedOverflow,
    Nan,
}

impl Rule {
    /// What [`Finding::other`] is.
    pub fn other_label(self) -> &'static str {
        match self {
            Self::DataRace | Self::PossibleRace => "the other access",
            Self::SignedOverflow | Self::Nan => "where the result is used",
            _ => "where the value comes from",
        }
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
            Self::PossibleRace => "possible-race",
            Self::PossiblyUninitialised => "possibly-uninitialised",
            Self::Subscript => "subscript",
            Self::SignedOverflow => "signed-overflow",
            Self::Nan => "nan",
        }
    }
}

/// A position in the source; line 0 if it is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

/// One rule broken at one location, described by its first occurrence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: Rule,
    pub message: String,
    pub location: Location,
    /// See [`Rule::other_label`].
    pub other: Option<Location>,
    pub count: u64,
}

impl Memory {
    fn overlaps(&self, other: &Self) -> bool {
        self.address < other.address + other.size && other.address < self.address + self.size
    }
}
