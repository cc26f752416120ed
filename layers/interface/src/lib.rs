//! Where validation meets the CPU device. Neither depends on the other, so either can be left out.
//!
//! The library gives the layers a [`CpuDevice`] when it installs them. If kernels are to be checked,
//! validation gives the device a [`KernelObserver`] in return.
#![forbid(unsafe_code)]

mod shadow;
mod summary;

use std::sync::Arc;

use cloison_api::cl_platform_id;
pub use shadow::*;
pub use summary::*;

/// What the CPU device and its compiler do for validation.
pub trait CpuDevice: Sync {
    fn platform(&self) -> cl_platform_id;

    /// Reads OpenCL C that is about to be built, by any vendor.
    fn review_source(&self, source: &[u8], options: &str) -> SourceReview;

    /// The structure that a kernel's argument is, or points to. This reads the source again.
    fn structure(&self, source: &[u8], options: &str, argument: (&str, usize))
    -> Option<Structure>;

    /// Compiles the checks that `observer` wants into the kernels of every context that is created
    /// from now on, and says whether there are any. Only the first call counts.
    fn check_kernels(&self, observer: &'static dyn KernelObserver) -> bool;

    /// Builds another device's program with those checks, or says why its kernels go unchecked.
    fn build_shadow(
        &self,
        recipe: &Recipe,
        like: &Imitation,
    ) -> Result<Box<dyn ShadowProgram>, String>;

    /// For a buffer of another device's that has no values yet. `None` if memory is short.
    fn new_record(&self, size: usize) -> Option<Arc<dyn InitRecord>>;
}

pub trait KernelObserver: Sync {
    fn wants(&self, rule: KernelRule) -> bool;

    /// Called inside the application's enqueue call, on its thread.
    fn launch_enqueued(&self) -> FindingSink;

    /// The addresses, in order, of the SVM and USM that the application has freed and that is in
    /// quarantine. To its vendor it is still allocated.
    fn freed_allocations(&self) -> Vec<usize>;
}

/// Takes the findings of one launch, on any thread, before its event completes.
pub type FindingSink = Box<dyn Fn(KernelFinding) + Send + Sync>;

pub struct SourceReview {
    /// What the source does that OpenCL C forbids.
    pub forbidden: Vec<Remark>,
    /// The compiler's warnings of likely mistakes.
    pub suspicious: Vec<Remark>,
    /// The pointer arguments that are never written through, by kernel and index.
    pub unwritten: Vec<(String, usize)>,
    /// Of those that are not too large.
    pub kernels: Vec<Arc<dyn KernelSummary>>,
}

/// Something to say about a position in a program's source.
pub struct Remark {
    pub message: String,
    pub file: String,
    /// From 1; 0 if it is unknown.
    pub line: u32,
    pub column: u32,
    /// The lines of source that it concerns, ready to show.
    pub excerpt: String,
}

/// One rule that a launch broke at one position, described by its first occurrence.
pub struct KernelFinding {
    pub rule: KernelRule,
    pub kernel: String,
    pub remark: Remark,
    pub count: u64,
}

/// What the checks inside kernels can find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelRule {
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
