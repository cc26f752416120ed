//! What the driver passes in and gets back.

use cloison_ir::{Function, Loc, Unit};
use serde::{Deserialize, Serialize};

use crate::Axis;

/// What a back end offers on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// 128, 256 or 512; 0 runs one work-item at a time.
    pub vector_bits: u32,
    /// `MulAdd` is fused. Must be the same for both back ends, so that they give the same bits.
    pub fma: bool,
    /// Masked loads and stores are single instructions.
    pub masked_memory: bool,
    /// So are masked gathers and scatters, which are no slower than an access for each lane.
    pub masked_gathers: bool,
    /// The number of vector registers.
    pub registers: u32,
    /// Spend compile time on speed: larger gangs, and code for one exact local size.
    pub thorough: bool,
}

/// What a launch tells about the code that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// From [`crate::axis()`]. The rest describes the range as that has turned it.
    pub axis: Axis,
    /// Of the work-groups in hand, as in `abi::Launch::local_size`.
    pub local_size: [u64; 3],
    /// The work-items in x that one thread can expect to run in one go.
    pub share: u64,
    /// The largest sum of a global offset and a global size.
    pub largest_id: u64,
    /// The bytes in the largest object that an argument or a variable leads to; `u64::MAX` if that
    /// is unknown.
    pub largest_buffer: u64,
    /// No two arguments point into the same memory. Matters only with [`Facts::may_mind_overlap`].
    pub distinct_buffers: bool,
}

/// What is known about a kernel before any code is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// Its own local variables, which start at offset 0 of scratch memory.
    pub local_bytes: u64,
    /// One work-item's private arrays, along the deepest chain of calls.
    pub private_bytes: u64,
    /// It can tell one division into work-groups from another.
    pub sees_groups: bool,
    pub has_barriers: bool,
    /// Each sub-group runs as one gang.
    pub uses_sub_groups: bool,
    pub sub_group_size: u32,
    pub prints: bool,
    /// It may call the runtime of the checks.
    pub is_checked: bool,
    /// It asks for an id in y.
    pub uses_rows: bool,
    /// For each dimension, the relative cost of vectors along it; 0 where they cannot run.
    pub axis_costs: [u8; 3],
    /// It accesses only its arguments' objects and its variables; [`Geometry`] describes no others.
    pub reaches_only_known_objects: bool,
    /// It runs faster if its buffers are known not to overlap.
    pub minds_overlap: bool,
    /// So may its best code, which reorders more. It is implied by `minds_overlap`.
    pub may_mind_overlap: bool,
    /// Otherwise `instructions` is about the work of one work-item.
    pub has_loops: bool,
    /// It may wait in a loop for another thread's write.
    pub may_spin: bool,
    pub instructions: u32,
    /// The places at which quick code counts, for a [`crate::Profile`].
    pub sites: u8,
}

impl Facts {
    /// Whether a work-item may be left unfinished while others run, and so needs memory of its own.
    pub(crate) fn suspends_items(&self) -> bool {
        self.has_barriers || self.uses_sub_groups && self.may_spin
    }
}

/// The scratch memory that a lowered kernel needs from `abi::Launch::private_offset` on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrivateMemory {
    pub fixed: u64,
    /// For each work-item of the group.
    pub per_item: u64,
}

impl PrivateMemory {
    pub fn bytes(&self, [x, y, z]: [u64; 3]) -> u64 {
        self.fixed.saturating_add(self.per_item.saturating_mul(x * y * z))
    }
}

/// A choice that a user may want to know about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remark {
    pub loc: Loc,
    pub message: String,
}

/// A function that runs work-groups, as `abi::Launch` describes, ready for a back end.
#[derive(Clone, Debug)]
pub struct Lowered {
    pub function: Function,
    /// As in a [`Unit`].
    pub callees: Vec<Function>,
    /// The work-items in x that it runs at once.
    pub span: u64,
    pub private: PrivateMemory,
    pub remarks: Vec<Remark>,
}

impl Lowered {
    pub fn unit(&self) -> Unit<'_> {
        Unit { entry: &self.function, callees: &self.callees }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("'{0}' calls itself, and OpenCL C does not allow recursion")]
    Recursion(String),
    #[error("'{0}' is called but not defined")]
    Undefined(String),
    #[error(
        "it has more than {0} instructions, counting every call of a function that has a barrier \
         or a sub-group function"
    )]
    TooLarge(usize),
    #[error("calls are nested more than {0} deep")]
    TooDeep(usize),
    #[error("a work-item needs {needed} bytes of private memory, and the limit is {limit}")]
    PrivateMemory { needed: u64, limit: u64 },
}
