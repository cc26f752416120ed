//! Finds loops that may wait for another work-item.
//!
//! In a vector, the holder of a lock would wait for ever at the loop's exit for its neighbours,
//! which wait for the lock.

use cloison_ir::{Block, Function, Op, Space, Value};

use crate::flow::Structure;

/// Whether leaving a loop can depend on what it reads atomically.
pub fn may_spin(func: &Function, structure: &Structure) -> bool {
    let in_loops: Vec<Block> =
        structure.order.iter().copied().filter(|&block| structure.depth(block) > 0).collect();
    let is_source = |value: Value| match func.op(value) {
        Op::Load(access) | Op::GuardedLoad(access) => {
            access.volatile && access.space != Space::Private
        }
        op => matches!(op, Op::Atomic(..)),
    };
    let mut tainted = func.values.table(false);
    // The loops in which a branch depends on such a value.
    let mut is_steered = vec![false; structure.loops.len()];
    let mut changed =
        in_loops.iter().any(|&block| func.blocks[block].insts.iter().any(|&inst| is_source(inst)));
    while std::mem::take(&mut changed) {
        for &block in &in_loops {
            let data = &func.blocks[block];
            for &inst in &data.insts {
                tainted[inst] =
                    is_source(inst) || func.values[inst].args.iter().any(|&arg| tainted[arg]);
            }
            let steers = data.terminator.operand().is_some_and(|condition| tainted[condition]);
            for id in structure.loops_around(block) {
                changed |= steers && !std::mem::replace(&mut is_steered[id], true);
                let leaves = data.terminator.successors().any(|to| !structure.contains(id, to));
                let always_runs = structure.dominators.dominates(block, structure.latch(id));
                if leaves && (steers || is_steered[id] && !always_runs) {
                    return true;
                }
            }
            for edge in data.terminator.edges() {
                // Which way a join was reached shows in its parameters.
                let is_join = structure.headed_by(edge.target).is_none();
                let is_chosen = is_join && structure.loops_around(block).any(|id| is_steered[id]);
                for (&param, &arg) in func.blocks[edge.target].params.iter().zip(&edge.args) {
                    changed |= (is_chosen || tainted[arg])
                        && !std::mem::replace(&mut tainted[param], true);
                }
            }
        }
    }
    false
}
