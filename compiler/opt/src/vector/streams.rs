//! Picks the loads that prefetch for a later gang.
//!
//! A processor follows a few dozen streams of adjacent cache lines by itself. A work-group that loads a
//! tile has one for each row of each array, and a kernel with a structure of arrays has one for each
//! field. If such code also computes, memory and arithmetic take turns. Code that only moves data keeps
//! enough loads in flight as it is. Loops are left to [`super::long_steps`].
//!
//! It is one sweep, and affects speed only.

use cloison_ir::{Op, Space, Value};
use rustc_hash::FxHashSet;

use super::{Body, CACHE_LINE, Divergence, Gang};
use crate::sum::Sum;

const MANY_STREAMS: usize = 16;
/// Instructions for each stream.
const LEAST_WORK: usize = 16;

/// `rows` run before the next gang in x does.
pub fn to_prefetch(
    body: &Body,
    divergence: &Divergence,
    gang: Gang,
    rows: usize,
) -> FxHashSet<Value> {
    let Body { func, loop_info, .. } = body;
    let (mut streams, mut loads) = (FxHashSet::default(), FxHashSet::default());
    if rows == 0 || gang.lanes == 1 {
        return loads;
    }
    let blocks = loop_info.order.iter().filter(|&&block| loop_info.depth(block) == 0);
    let blocks = blocks.map(|&block| &func.blocks[block]).filter(|block| !block.cold);
    for &value in blocks.flat_map(|block| &block.insts) {
        let inst = &func.values[value];
        if matches!(inst.op, Op::Load(access) if access.space == Space::Global)
            && divergence.shape(inst.args[0]).dense_stride().is_some()
        {
            let Sum { base, mut terms, constant } = Sum::of(func, inst.args[0]);
            terms.sort_unstable();
            let line = constant.wrapping_add(CACHE_LINE / 2).div_euclid(CACHE_LINE);
            loads.extend(streams.insert((base, terms, line)).then_some(value));
        }
    }
    // The work on a tile mostly lies behind a barrier.
    let computes = rows > gang.rows || body.size() >= LEAST_WORK * loads.len();
    if computes && rows * loads.len() >= MANY_STREAMS { loads } else { FxHashSet::default() }
}
