//! Software prefetching for loops with barriers, after Mowry, Lam and Gupta ("Design and Evaluation of
//! a Compiler Algorithm for Prefetching", 1992).
//!
//! A tiled loop reads a few cache lines from each of many rows, and then computes on them. The
//! processor cannot foresee such short runs, so memory and arithmetic would take turns. Here the
//! loop's heaviest region asks for the next iteration's lines, a few at the start of each gang.
//!
//! - **Needs** loop-simplify form, and the divergence over a work-group, which it leaves out of date.
//! - **Keeps** every result: a prefetch may have any address, also behind the last iteration.
//! - **Costs** a sweep of each such loop, and a bounded copy of each address.

use cloison_ir::{Arena, BinOp, Block, Function, Inst, Op, Space, Type, Value};
use rustc_hash::FxHashMap;

use crate::flow::{LoopId, LoopInfo, definitions};
use crate::fold::split_factor;
use crate::vector::{Body, Divergence, SHORT_STEP};

/// With more loads than this, the next iteration's lines would crowd out this one's.
const MAX_LOADS: usize = 32;
const MAX_DEPTH: u32 = 12;
/// The weight of an instruction in an inner loop.
const TRIPS: usize = 16;
/// Per load, a lighter region has too little work to hide it behind.
const LEAST_WEIGHT: usize = 8;

struct Loop<'a> {
    loop_info: &'a LoopInfo,
    id: LoopId,
    home: &'a Arena<Value, Option<Block>>,
    /// For each uniform parameter of the header, what the back edge passes.
    next: FxHashMap<Value, Value>,
}

impl Loop<'_> {
    fn is_invariant(&self, value: Value) -> bool {
        self.home[value].is_none_or(|block| !self.loop_info.contains(self.id, block))
    }

    /// The block behind the barrier that is followed by the most work, and that work.
    fn heaviest_region(&self, func: &Function) -> Option<(usize, Block)> {
        let mut regions: Vec<(usize, Block)> = Vec::new();
        for &block in self.loop_info.blocks(self.id) {
            let (data, is_own) = (&func.blocks[block], self.is_own(block));
            if let Some((weight, _)) = regions.last_mut() {
                *weight += data.insts.len() * if is_own { 1 } else { TRIPS };
            }
            if data.insts.last().is_some_and(|&inst| func.op(inst) == Op::Barrier) {
                // The inner loop is the one to prefetch for.
                regions.push((0, data.terminator.successors().next().filter(|_| is_own)?));
            }
        }
        regions.into_iter().max()
    }

    fn is_own(&self, block: Block) -> bool {
        self.loop_info.loop_of[block] == Some(self.id)
    }

    /// Whether `value` can be computed anywhere in the loop, in this iteration or for the next.
    fn is_foreseeable(
        &self,
        func: &Function,
        value: Value,
        is_ahead: bool,
        is_cheap: &impl Fn(&Function, Value) -> bool,
        effort: &mut u32,
    ) -> bool {
        let Some(left) = effort.checked_sub(1) else { return false };
        *effort = left;
        let Inst { op, args, .. } = &func.values[value];
        match self.next.get(&value) {
            Some(&next) => !is_ahead || self.is_foreseeable(func, next, false, is_cheap, effort),
            None if self.is_invariant(value) => is_cheap(func, value),
            None => {
                op.is_pure()
                    && args
                        .iter()
                        .all(|&it| self.is_foreseeable(func, it, is_ahead, is_cheap, effort))
            }
        }
    }

    /// How far `value` moves in an iteration, if that is a constant.
    fn step(&self, func: &Function, value: Value, depth: u32) -> Option<i64> {
        let Inst { op, ty, args, .. } = &func.values[value];
        let of = |value| self.step(func, value, depth.checked_sub(1)?);
        match (self.next.get(&value), op) {
            (Some(&next), _) => {
                let [_, step] = crate::fold::operands(func, next, Op::Binary(BinOp::Add))?;
                func.as_const(step).map(|bits| ty.scalar.sign_extend(bits))
            }
            _ if self.is_invariant(value) => Some(0),
            (_, Op::Binary(BinOp::Add) | Op::PtrAdd) => of(args[0])?.checked_add(of(args[1])?),
            (_, Op::Cast(_)) => of(args[0]),
            _ => split_factor(func, value).and_then(|(it, factor)| of(it)?.checked_mul(factor)),
        }
    }

    /// Appends to `block` what computes a foreseeable value.
    fn copy(&self, func: &mut Function, block: Block, value: Value, is_ahead: bool) -> Value {
        match self.next.get(&value) {
            Some(&next) if is_ahead => self.copy(func, block, next, false),
            None if !self.is_invariant(value) => {
                let mut inst = func.values[value].clone();
                inst.args.iter_mut().for_each(|arg| *arg = self.copy(func, block, *arg, is_ahead));
                func.append(block, inst)
            }
            _ => value,
        }
    }
}

/// `is_cheap` tells the values that need no spill. Returns whether anything has changed.
pub fn prefetch_tiles(
    body: &mut Body,
    divergence: &Divergence,
    is_cheap: impl Fn(&Function, Value) -> bool,
) -> bool {
    let Body { func, loop_info, .. } = body;
    let (home, mut work) = (definitions(func), Vec::new());
    for id in 0..loop_info.loops.len() {
        let params = &func.blocks[loop_info.loops[id].header].params;
        let args = &func.blocks[loop_info.latch(id)].terminator.edges()[0].args;
        let pairs = params.iter().copied().zip(args.iter().copied());
        let next = pairs.filter(|&(param, _)| divergence.shape(param).is_uniform()).collect();
        let this = Loop { loop_info, id, home: &home, next };
        let Some((weight, block)) = this.heaviest_region(func) else { continue };
        let blocks = loop_info.blocks(id).iter().filter(|&&it| this.is_own(it));
        let insts = blocks.flat_map(|&it| &func.blocks[it].insts).map(|&it| &func.values[it]);
        let loads =
            insts.filter(|it| matches!(it.op, Op::Load(from) if from.space == Space::Global));
        let is_worthwhile = |&pointer: &Value| {
            divergence.shape(pointer).dense_stride().is_some()
                && this.is_foreseeable(func, pointer, true, &is_cheap, &mut (MAX_DEPTH * MAX_DEPTH))
                && this
                    .step(func, pointer, MAX_DEPTH)
                    .is_none_or(|it| it.unsigned_abs() > SHORT_STEP)
        };
        let pointers: Vec<Value> = loads.map(|it| it.args[0]).filter(is_worthwhile).collect();
        if (1..=MAX_LOADS.min(weight / LEAST_WEIGHT)).contains(&pointers.len()) {
            work.push((this, block, pointers));
        }
    }
    for (this, block, pointers) in &work {
        let rest = std::mem::take(&mut func.blocks[*block].insts);
        for &pointer in pointers {
            let ahead = this.copy(func, *block, pointer, true);
            func.append(*block, Inst::new(Op::Prefetch, Type::VOID, &[ahead]));
        }
        func.blocks[*block].insts.extend(rest);
    }
    !work.is_empty()
}
