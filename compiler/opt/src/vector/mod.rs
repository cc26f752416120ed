//! Vectorises across work-items (Karrenberg and Hack, "Whole-Function Vectorization", CGO 2011).
//!
//! A [`Gang`] of work-items runs at once: one in each lane of a vector, with several vectors side by
//! side in x and y. [`divergence`] finds how each value differs within a gang and where work-items part
//! ways, [`cost`] picks the gang's size, and [`emit`] writes the vector code.

mod call_table;
mod contiguity;
mod cost;
mod divergence;
mod emit;
mod long_steps;
mod records;
mod rejoin;
mod scalarise;
mod shape;
mod speculate;
mod streams;

pub use call_table::{CallCost, CallTable, Signature};
pub use cost::{Choice, Limits, choose_gang, cycles_alone};
pub use divergence::{Divergence, DivergenceOptions};
pub use emit::{GangContext, ParamKind, Runtime, emit_gang, enter_callee};
pub use records::join_fields;
pub use rejoin::rejoin_lanes;
pub use scalarise::{has_vectors, scalarise};
pub use shape::Shape;

use std::fmt;

use cloison_ir::{Function, MAX_LANES, Op, Type};

use crate::flow::{LoopInfo, form_lcssa, simplify_loops};
use crate::pass;
use crate::scalar::remove_dead_code;

/// In bytes.
pub const CACHE_LINE: i64 = 64;
/// The processor's own prefetcher follows a loop whose steps are no longer than this.
pub const SHORT_STEP: u64 = 512;

/// The work-items that run together; the word is ISPC's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gang {
    /// The vectorisation factor: neighbours in x that share a vector.
    pub lanes: u8,
    /// The interleave count: vectors side by side in x.
    pub interleave: usize,
    /// Rows in y, as by unroll-and-jam.
    pub rows: usize,
}

impl Gang {
    pub const SINGLE: Self = Self { lanes: 1, interleave: 1, rows: 1 };

    /// Work-items in x.
    pub fn span(self) -> usize {
        usize::from(self.lanes) * self.interleave
    }

    /// Its vectors.
    pub fn parts(self) -> usize {
        self.interleave * self.rows
    }

    pub fn items(self) -> usize {
        self.span() * self.rows
    }
}

/// As `CLOISON_GANG` gives it.
impl fmt::Display for Gang {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{},{},{}", self.lanes, self.interleave, self.rows)
    }
}

/// One work-item's code, in the form that the analysis and the emitter expect.
pub struct Body {
    pub func: Function,
    pub loop_info: LoopInfo,
    /// It has vectors of the source's own, which stay whole.
    pub has_own_vectors: bool,
}

/// Of the values that `func` defines or uses, with repeats.
fn vector_types(func: &Function) -> impl Iterator<Item = Type> {
    let operands = func.insts().flat_map(|inst| func.values[inst].args.iter().copied());
    let passed = func.blocks.items().iter().flat_map(|block| block.terminator.values());
    func.insts().chain(operands).chain(passed).map(|it| func.ty(it)).filter(|ty| ty.is_vector())
}

impl Body {
    /// Without `keeps_vectors`, the only vectors left are those of loads and stores.
    pub fn new(mut func: Function, keeps_vectors: bool) -> Self {
        if !keeps_vectors {
            scalarise(&mut func);
        }
        let loop_info = pass::run("lcssa", &mut func, |func| {
            let loop_info = simplify_loops(func);
            form_lcssa(func, &loop_info);
            remove_dead_code(func);
            loop_info
        });
        let has_own_vectors = keeps_vectors && vector_types(&func).next().is_some();
        Self { func, loop_info, has_own_vectors }
    }

    /// Whether the gang's work-items have their own vectors end to end; see `emit/packed.rs`.
    pub fn packs(&self, gang: Gang) -> bool {
        self.has_own_vectors && gang.lanes > 1
    }

    /// Whether the gang has a vector for each lane of the source's vectors.
    pub fn takes_apart(&self, gang: Gang) -> bool {
        !self.has_own_vectors && gang.lanes > 1
    }

    /// How many work-items fill a register of this size, with their own vectors left whole.
    pub fn packing(&self, vector_bits: u32) -> u32 {
        let func = &self.func;
        let is_obstacle = |value| {
            let inst = &func.values[value];
            match inst.op {
                Op::Load(_) | Op::Store(_) | Op::Prefetch => false,
                Op::Atomic(..) | Op::Fence(_) | Op::MemCopy { .. } | Op::MemSet(_) => false,
                op => !op.is_pure(),
            }
        };
        let fitting = |ty: Type| match u32::from(ty.lanes) {
            3 => 1,
            lanes => (MAX_LANES as u32 / lanes).min(vector_bits / (8 * ty.bytes())),
        };
        match func.insts().any(is_obstacle) {
            true => 1,
            false => vector_types(func).map(fitting).fold(vector_bits / 32, u32::min).max(1),
        }
    }

    /// About how many instructions one vector takes.
    pub fn size(&self) -> usize {
        const CHECK_SIZE: usize = 6;
        let size = |inst| match self.func.op(inst) {
            Op::GuardedLoad(_) | Op::GuardedStore(_) | Op::Hook(_) => CHECK_SIZE,
            _ => 1,
        };
        self.func.insts().map(size).sum::<usize>().max(1)
    }
}
