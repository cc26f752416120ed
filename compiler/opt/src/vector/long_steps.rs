//! Picks the loads that prefetch for a later iteration of their loop (Mowry, Lam and Gupta, 1992).
//!
//! In a loop that strides over the whole range, or down a matrix's columns, a gang reads a few cache
//! lines and then leaps, while the processor's own prefetchers stay within a page. Nested loops and gangs
//! of several rows are left alone: they mostly come back to their data, and find it in the cache.
//!
//! It is one sweep, and affects speed only.

use cloison_ir::{Arena, BinOp, Block, CastOp, Inst, Op, Space, Value, Values};
use rustc_hash::FxHashMap;

use super::{Body, Divergence, Gang, SHORT_STEP};
use crate::flow::LoopId;
use crate::fold::split_factor;

const MAX_DEPTH: u32 = 8;

/// How far something moves in an iteration: a constant, times values that the loop does not change
/// and the gang shares.
pub struct Step {
    pub constant: i64,
    pub factors: Values,
}

struct Loop<'a> {
    body: &'a Body,
    divergence: &'a Divergence,
    home: &'a Arena<Value, Option<Block>>,
    id: LoopId,
}

impl Loop<'_> {
    fn is_invariant(&self, value: Value) -> bool {
        self.home[value].is_none_or(|block| !self.body.loop_info.contains(self.id, block))
    }

    fn scale(&self, mut step: Step, factor: Value) -> Option<Step> {
        let func = &self.body.func;
        match func.as_const(factor) {
            Some(bits) => {
                let factor = func.ty(factor).scalar.sign_extend(bits);
                step.constant = step.constant.checked_mul(factor)?;
            }
            None => step.factors.push(factor),
        }
        (self.is_invariant(factor) && self.divergence.shape(factor).is_uniform()).then_some(step)
    }

    fn step(&self, value: Value, depth: u32) -> Option<Step> {
        let Body { func, loop_info, .. } = self.body;
        let Inst { op, args, .. } = &func.values[value];
        let of = |value| self.step(value, depth.checked_sub(1)?);
        let moving_first = |args: &[Value]| match *args {
            [a, b] if self.is_invariant(b) => Some((a, b)),
            [a, b] => self.is_invariant(a).then_some((b, a)),
            _ => None,
        };
        match op {
            Op::Param => {
                let params = &func.blocks[loop_info.loops[self.id].header].params;
                let index = params.iter().position(|&it| it == value)?;
                let next = func.blocks[loop_info.latch(self.id)].terminator.edges()[0].args[index];
                let Inst { op: Op::Binary(BinOp::Add) | Op::PtrAdd, args, .. } = &func.values[next]
                else {
                    return None;
                };
                let (_, step) = moving_first(args).filter(|it| it.0 == value)?;
                self.scale(Step { constant: 1, factors: Values::new() }, step)
            }
            Op::Binary(BinOp::Add) | Op::PtrAdd => of(moving_first(args)?.0),
            Op::Binary(BinOp::Mul) => moving_first(args).and_then(|(a, b)| self.scale(of(a)?, b)),
            Op::Cast(CastOp::SExt | CastOp::ZExt | CastOp::Trunc) => of(args[0]),
            _ => {
                let (operand, factor) = split_factor(func, value)?;
                let step = of(operand)?;
                Some(Step { constant: step.constant.checked_mul(factor)?, ..step })
            }
        }
    }
}

/// Each such load with its step in bytes.
pub fn to_prefetch(
    body: &Body,
    divergence: &Divergence,
    gang: Gang,
    home: &Arena<Value, Option<Block>>,
) -> FxHashMap<Value, Step> {
    let Body { func, loop_info, .. } = body;
    let mut loads = FxHashMap::default();
    if gang.lanes == 1 || gang.rows > 1 {
        return loads;
    }
    let is_outermost = |&&block: &&Block| loop_info.depth(block) == 1 && !func.blocks[block].cold;
    for &block in loop_info.order.iter().filter(is_outermost) {
        let Some(id) = loop_info.loop_of[block] else { continue };
        let this = Loop { body, divergence, home, id };
        for &value in &func.blocks[block].insts {
            let inst = &func.values[value];
            if matches!(inst.op, Op::Load(access) if access.space == Space::Global)
                && divergence.shape(inst.args[0]).dense_stride().is_some()
                && let Some(step) = this.step(inst.args[0], MAX_DEPTH)
                && (!step.factors.is_empty() || step.constant.unsigned_abs() > SHORT_STEP)
            {
                loads.insert(value, step);
            }
        }
    }
    loads
}
