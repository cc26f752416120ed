//! The canonical form of loops: one entry, reached by a plain jump, and one plain jump back.

use cloison_ir::cfg::{Cfg, Dominators};
use cloison_ir::{Block, Edge, Function, Inst, Op, Terminator, Type, Value, ssa};
use rustc_hash::FxHashSet;

use super::reducible::{is_reducible, make_reducible};
use super::{Structure, demote};

pub fn canonicalise(func: &mut Function) -> Structure {
    let mut cfg = Cfg::of(func);
    let mut dominators = Dominators::of(&cfg);
    if !is_reducible(func, &cfg, &dominators) {
        make_reducible(func);
        cfg = Cfg::of(func);
        dominators = Dominators::of(&cfg);
    }
    let blocks = func.blocks.len();
    for &header in &cfg.order {
        let is_latch = |pred: &Block| dominators.dominates(header, *pred);
        if cfg.preds[header].iter().any(is_latch) {
            let (latches, entries): (Vec<_>, Vec<_>) =
                cfg.preds[header].iter().copied().partition(is_latch);
            funnel(func, &entries, header);
            funnel(func, &latches, header);
        }
    }
    if func.blocks.len() == blocks { Structure::new(cfg, dominators) } else { Structure::of(func) }
}

/// Leaves one plain jump in place of the edges from `sources` to `target`.
fn funnel(func: &mut Function, sources: &[Block], target: Block) {
    if matches!(sources, [only] if matches!(func.blocks[*only].terminator, Terminator::Jump(_))) {
        return;
    }
    let via = func.add_block();
    let params = func.blocks[target].params.clone();
    let args: Vec<Value> =
        params.iter().map(|&param| func.add_param(via, func.ty(param))).collect();
    func.blocks[via].terminator = Terminator::Jump(Edge::new(target, &args));
    for &source in sources {
        let edges = func.blocks[source].terminator.edges_mut();
        edges.iter_mut().filter(|edge| edge.target == target).for_each(|edge| edge.target = via);
    }
}

/// Passes every value that leaves a loop through a parameter of the block that the exit leads to.
/// Work-items leave at different times, and those parameters are where their values are kept.
/// It may add parameters that nothing uses, and leaves the blocks and edges as they are.
pub fn close_loops(func: &mut Function, structure: &Structure) {
    if structure.loops.is_empty() {
        return;
    }
    let mut escapes = Vec::new();
    let mut seen = FxHashSet::default();
    let vars = demote(func, &structure.order, &[], |value, defined, used| {
        let mut escaped = false;
        for id in structure.loops_around(defined).take_while(|&id| !structure.contains(id, used)) {
            escaped = true;
            if seen.insert((value, id)) {
                escapes.push((value, id));
            }
        }
        escaped
    });
    let mut exits: Vec<Option<Vec<Block>>> = vec![None; structure.loops.len()];
    let mut closed = FxHashSet::default();
    for (value, id) in escapes {
        let (Some(var), ty) = (vars[value], func.ty(value)) else { continue };
        let exits = exits[id].get_or_insert_with(|| {
            let targets =
                structure.blocks(id).iter().flat_map(|&b| func.blocks[b].terminator.successors());
            targets.filter(|&target| !structure.contains(id, target)).collect()
        });
        for &exit in exits.iter().filter(|&&exit| closed.insert((value, exit))) {
            let param = func.add_param(exit, ty);
            let write = func.values.push(Inst::new(Op::SetVar(var), Type::VOID, &[param]));
            func.blocks[exit].insts.insert(0, write);
            let count = func.blocks[exit].params.len();
            for &pred in &structure.cfg.preds[exit] {
                let read = func.append(pred, Inst::new(Op::GetVar(var), ty, &[]));
                let edges = func.blocks[pred].terminator.edges_mut().iter_mut();
                edges
                    .filter(|e| e.target == exit && e.args.len() < count)
                    .for_each(|e| e.args.push(read));
            }
        }
    }
    ssa::construct(func);
}
