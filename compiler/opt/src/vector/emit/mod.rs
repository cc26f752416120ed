//! Widening: writes the code for one gang into the work-group function.
//!
//! Uniform and strided values stay scalar, as the value in the first work-item of each row, and become
//! vectors only where one is needed. Varying values get a vector for each *part* of the gang, which is
//! one vector's worth of work-items. Control flow follows the divergence analysis.
//!
//! It needs a [`Body`] with the [`Divergence`] for the same gang. Idle work-items touch no memory that
//! another thread can see. The code grows as the body times the parts, and is left with variables and
//! dead code for later passes to remove.

mod address;
mod assumptions;
mod call;
mod control;
mod counters;
mod divide;
mod guard;
mod hook;
mod memory;
mod packed;
mod per_item;
mod prefetch;
mod runs;
mod strided;
mod sub_group;
mod transpose;

use cloison_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use self::call::{CalleeFrame, enter_callee};
pub use self::divide::has_shared_divisor;
pub use self::hook::Runtime;
pub use self::memory::Pattern;
use self::strided::GangAddresses;
use super::shape::AlongX;
use super::{Body, CallTable, Divergence, Gang, Shape, long_steps, streams};
use crate::{Remark, Target};

/// One value for each vector of the gang, row after row; or for each row.
type Parts = SmallVec<[Value; 8]>;

/// What a parameter of the body stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamKind {
    /// A pointer into scratch memory.
    Scratch,
    /// A pointer into a buffer, an image's descriptor or the program's data.
    Object,
    /// An id or a size.
    Size,
    /// Any bits at all.
    Data,
}

/// What the work-item loops give to the code of one gang.
pub struct GangContext<'a> {
    pub gang: Gang,
    pub target: &'a Target,
    /// For each parameter, its value in the first work-item of each row.
    pub args: Vec<Vec<Value>>,
    pub kinds: Vec<ParamKind>,
    /// The work-items that exist, where the gang may overhang the row. It has one row then.
    pub mask: Option<Parts>,
    /// Where the gang goes if it fails an assumption.
    pub fallback: Option<Block>,
    pub scratch: Value,
    /// 512 bytes of scratch memory, behind local memory.
    pub spare: Value,
    pub runtime: Option<Runtime>,
    /// The code gathers a profile.
    pub counts: bool,
    /// The rows that run before the next gang in x does; 0 for code that never prefetches.
    pub rows_in_turn: usize,
    /// As in [`crate::VariantKey`].
    pub small_ids: bool,
    pub small_objects: bool,
    pub calls: &'a CallTable,
    /// Present if the body is a callee's. A varying parameter then has a vector in `args`.
    pub callee: Option<CalleeFrame>,
}

/// A value of the whole gang. What does not differ between rows is held for one row only.
#[derive(Clone, Default)]
struct Wide {
    /// In each row's first work-item; for uniform and strided values.
    bases: Parts,
    /// For values that do not follow exactly from their bases.
    vectors: Parts,
}

struct Emitter<'a> {
    b: &'a mut Builder,
    body: &'a Body,
    divergence: &'a Divergence,
    context: &'a GangContext<'a>,
    gang: Gang,
    /// The block of `body` in hand, and where its values are defined.
    block: Block,
    home: Arena<Value, Option<Block>>,
    incoming: Arena<Value, Values>,
    values: Arena<Value, Wide>,
    /// The lanes of each vector that the source loads, and the results of each call.
    loaded: FxHashMap<Value, Vec<Wide>>,
    /// Vectors made from bases in the current block.
    spread: FxHashMap<(Value, usize), Value>,
    /// The active work-items; none means all.
    mask: Option<Parts>,
    /// The conjunction of the assumptions that no branch has tested yet.
    untested: Option<Value>,
    /// The addresses that the access in hand must use.
    pinned: Option<GangAddresses>,
    /// Gathers and scatters do not test whether they could do without their masks.
    keeps_masks: bool,
    /// The loads that ask for what a later gang will need.
    prefetching: FxHashSet<Value>,
    /// Those that ask for what a later iteration will.
    long_steps: FxHashMap<Value, long_steps::Step>,
    remarks: &'a mut Vec<Remark>,
}

/// Continues the builder's block with `body` for one gang, and leaves it where the gang is done.
/// Gives the block in which each of the body's starts.
pub fn emit_gang(
    b: &mut Builder,
    body: &Body,
    divergence: &Divergence,
    context: &GangContext,
    remarks: &mut Vec<Remark>,
) -> Arena<Block, Option<Block>> {
    debug_assert!(context.mask.is_none() || context.gang.rows == 1, "only one row overhangs");
    debug_assert_eq!(context.args.len(), body.func.params.len());
    let mut emitter = Emitter {
        b,
        body,
        divergence,
        context,
        gang: context.gang,
        block: Function::ENTRY,
        home: crate::flow::definitions(&body.func),
        incoming: crate::flow::incoming_values(&body.func),
        values: body.func.values.table(Wide::default()),
        loaded: FxHashMap::default(),
        spread: FxHashMap::default(),
        mask: None,
        untested: None,
        pinned: None,
        keeps_masks: false,
        prefetching: streams::to_prefetch(body, divergence, context.gang, context.rows_in_turn),
        long_steps: FxHashMap::default(),
        remarks,
    };
    emitter.keeps_masks = emitter.has_many_gathers();
    if context.rows_in_turn > 0 {
        emitter.long_steps = long_steps::to_prefetch(body, divergence, context.gang, &emitter.home);
    }
    for (&param, rows) in body.func.blocks[Function::ENTRY].params.iter().zip(&context.args) {
        let shape = emitter.shape(param);
        let given = rows[..emitter.rows(shape)].into();
        let Wide { bases, vectors } = &mut emitter.values[param];
        *if shape.is_varying() { vectors } else { bases } = given;
    }
    emitter.emit_blocks()
}

impl<'a> Emitter<'a> {
    fn inst(&self, value: Value) -> &'a Inst {
        &self.body.func.values[value]
    }

    fn shape(&self, value: Value) -> Shape {
        self.divergence.shape(value)
    }

    fn rows(&self, shape: Shape) -> usize {
        if shape.by_row { self.gang.rows } else { 1 }
    }

    /// How many bases and how many vectors hold a value of this shape.
    fn layout(&self, shape: Shape) -> (usize, usize) {
        let rows = self.rows(shape);
        let bases = if shape.is_varying() { 0 } else { rows };
        (bases, if shape.exact_stride().is_some() { 0 } else { rows * self.gang.interleave })
    }

    fn widen(&self, ty: Type) -> Type {
        ty.with_lanes(ty.lanes * self.gang.lanes)
    }

    fn switch_to(&mut self, block: Block) {
        self.b.switch_to(block);
        self.spread.clear();
    }

    /// A uniform or strided value in the first work-item of a row.
    fn base(&mut self, value: Value, row: usize) -> Value {
        let Inst { op, ty, .. } = *self.inst(value);
        match &self.values[value].bases[..] {
            [] => self.b.func.intern(if op.is_constant() { op } else { Op::Undef }, ty),
            bases => bases[row % bases.len()],
        }
    }

    /// `base` moved on by `distance` bytes or units.
    fn advance(&mut self, base: Value, distance: i64) -> Value {
        let ty = self.b.ty(base);
        if distance == 0 || ty == Type::PTR {
            return self.b.ptr_offset(base, distance);
        }
        let distance = self.b.constant(ty, distance as u64);
        self.b.binary(BinOp::Add, base, distance)
    }

    /// The position in x of the first lane of a vector.
    fn first_lane(&self, part: usize) -> i64 {
        (part % self.gang.interleave * usize::from(self.gang.lanes)) as i64
    }

    /// The vector `first`, `first + stride`, and so on.
    fn ramp(&mut self, first: Value, stride: i64) -> Value {
        let (ty, lanes) = (self.b.ty(first), self.gang.lanes);
        if ty.is_vector() && lanes > 1 {
            return self.tile(first);
        }
        let splat = self.b.splat(first, lanes);
        if stride == 0 || lanes == 1 {
            return splat;
        }
        let step = if ty == Type::PTR { Type::I64 } else { ty };
        let steps: Parts = (0..lanes)
            .map(|lane| self.b.constant(step, stride.wrapping_mul(lane.into()) as u64))
            .collect();
        let steps = self.b.build(&steps);
        if ty == Type::PTR {
            self.b.ptr_add(splat, steps)
        } else {
            self.b.binary(BinOp::Add, splat, steps)
        }
    }

    /// Any value as one of the gang's vectors.
    fn vector(&mut self, value: Value, part: usize) -> Value {
        let (Inst { op, ty, .. }, shape) = (self.inst(value), self.shape(value));
        if let vectors @ [_, ..] = &self.values[value].vectors[..] {
            return vectors[part % vectors.len()];
        }
        let Some(stride) = shape.stride().filter(|_| !op.is_constant()) else {
            return self
                .b
                .func
                .intern(if op.is_constant() { *op } else { Op::Undef }, self.widen(*ty));
        };
        let (row, column) =
            (part / self.gang.interleave % self.rows(shape), part % self.gang.interleave);
        let key = (value, row * self.gang.interleave + if stride == 0 { 0 } else { column });
        if let Some(&known) = self.spread.get(&key) {
            return known;
        }
        let base = self.base(value, row);
        let first = self.advance(base, stride.wrapping_mul(self.first_lane(part)));
        let vector = self.ramp(first, stride);
        self.spread.insert(key, vector);
        vector
    }

    fn emit_inst(&mut self, value: Value) {
        let inst = self.inst(value);
        self.b.loc = inst.loc;
        if !inst.op.is_pure() {
            self.test_assumptions();
        }
        if self.prefetching.contains(&value) {
            self.prefetch_later_gang(inst.args[0]);
        }
        if let Some(step) = self.long_steps.remove(&value) {
            self.prefetch_later_iteration(inst.args[0], &step);
        }
        self.values[value] = match inst.op {
            Op::Extract(lane) if self.body.takes_apart(self.gang) => {
                self.loaded[&inst.args[0]][usize::from(lane)].clone()
            }
            // The store behind it takes the lanes one by one.
            Op::Build if self.body.takes_apart(self.gang) => Wide::default(),
            Op::Load(access) if self.is_packed() && inst.ty.is_vector() => {
                self.load_packed(value, access)
            }
            Op::Load(access) => {
                let fields = self.load_fields(value, access);
                self.keep_fields(value, fields)
            }
            Op::GuardedLoad(_) | Op::GuardedStore(_) => self.guarded(value),
            Op::Hook(_) => self.hook(value),
            Op::Prefetch => self.prefetch(inst.args[0]),
            Op::Invoke(callee, _) => self.invoke(value, callee),
            Op::GetResult(number) => self.loaded[&inst.args[0]][usize::from(number)].clone(),
            Op::SetResult(number) => self.set_result(number, inst.args[0]),
            Op::Store(access) => self.store(inst, access),
            op if op.is_sub_group() => self.sub_group(value),
            // These come from vectors within a work-item, which then runs alone.
            Op::MaskedLoad(_) | Op::MaskedStore(_) | Op::Gather { .. } | Op::Scatter { .. } => {
                debug_assert_eq!(self.gang, Gang::SINGLE);
                self.pure(value)
            }
            op if op.is_pure() => self.pure(value),
            _ => self.per_item(value),
        };
    }

    fn copy(&mut self, inst: &Inst, ty: Type, args: Values) -> Value {
        self.b.func.append(self.b.block, Inst { ty, args, ..*inst })
    }

    /// Gives nothing unless the value is a parameter of the body.
    fn param_kind(&self, value: Value) -> Option<ParamKind> {
        let params = &self.body.func.blocks[Function::ENTRY].params;
        params.iter().position(|&param| param == value).map(|index| self.context.kinds[index])
    }

    fn pure(&mut self, value: Value) -> Wide {
        let inst = self.inst(value);
        let (bases, vectors) = self.layout(self.shape(value));
        let mut wide = Wide::default();
        // The first work-item of a row may be idle, and its arithmetic may then overflow.
        let no_wrap =
            inst.no_wrap && inst.args.iter().all(|&arg| self.shape(arg).x == AlongX::Uniform);
        for row in 0..bases {
            let args = inst.args.iter().map(|&arg| self.base(arg, row)).collect();
            wide.bases.push(self.b.func.append(self.b.block, Inst { args, no_wrap, ..*inst }));
        }
        if let Some(assumption) = self.divergence.assumptions[value] {
            self.assume(assumption, inst, &wide.bases);
        }
        let divides =
            self.gang.lanes > 1 && has_shared_divisor(&self.body.func, self.divergence, value);
        for part in 0..vectors {
            if divides {
                wide.vectors.push(self.divide(value, part));
                continue;
            }
            if let Some(moved) = self.is_packed().then(|| self.move_lanes(inst, part)).flatten() {
                wide.vectors.push(moved);
                continue;
            }
            let mut args = Values::new();
            for &arg in &inst.args {
                let is_condition =
                    inst.op == Op::Select && args.is_empty() && self.shape(arg).stride() == Some(0);
                args.push(if is_condition {
                    self.base(arg, part / self.gang.interleave)
                } else {
                    self.vector(arg, part)
                });
            }
            wide.vectors.push(self.copy(inst, self.widen(inst.ty), args));
        }
        wide
    }

    fn remark(&mut self, message: &str) {
        if self.gang.lanes > 1 {
            self.remarks.push(Remark { loc: self.b.loc, message: message.to_owned() });
        }
    }
}
