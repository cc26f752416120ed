//! Rewrites each scalar address as a sum that adds its terms from the outermost loop inwards and
//! its constant last. Invariant parts can then be hoisted, and neighbouring accesses share a base.

use cloison_ir::{Arena, BinOp, Block, CastOp, Function, Inst, Op, Type, Value};
use smallvec::SmallVec;

use crate::edit::rewrite;
use crate::flow::{Structure, definitions};
use crate::fold::split_factor;

const MAX_DEPTH: u32 = 8;
const MAX_TERMS: usize = 8;

/// A sum of values times factors, plus a constant. Narrow values count as sign-extended.
#[derive(Default)]
struct Sum {
    terms: SmallVec<[(Value, i64); MAX_TERMS]>,
    constant: i64,
}

struct Analysis<'a> {
    structure: &'a Structure,
    home: Arena<Value, Option<Block>>,
}

impl Analysis<'_> {
    /// The depth of the innermost loop that changes `value`.
    fn level(&self, value: Value) -> u32 {
        self.home.get(value).copied().flatten().map_or(0, |block| self.structure.depth(block))
    }

    fn add(&self, func: &Function, sum: &mut Sum, value: Value, factor: i64, depth: u32) {
        let inst = &func.values[value];
        let distributes = depth < MAX_DEPTH
            && sum.terms.len() < MAX_TERMS
            && (inst.ty == Type::I64 || inst.no_wrap);
        match (inst.op, split_factor(func, value)) {
            (Op::Const(bits), _) => {
                sum.constant = sum
                    .constant
                    .wrapping_add(inst.ty.scalar.sign_extend(bits).wrapping_mul(factor));
            }
            (Op::Cast(CastOp::SExt), _)
                if inst.ty == Type::I64 && func.ty(inst.args[0]) == Type::I32 =>
            {
                self.add(func, sum, inst.args[0], factor, depth + 1);
            }
            (Op::Binary(op @ (BinOp::Add | BinOp::Sub)), _) if distributes => {
                self.add(func, sum, inst.args[0], factor, depth + 1);
                let factor = if op == BinOp::Add { factor } else { factor.wrapping_neg() };
                self.add(func, sum, inst.args[1], factor, depth + 1);
            }
            (_, Some((operand, by))) if distributes => {
                self.add(func, sum, operand, factor.wrapping_mul(by), depth + 1)
            }
            _ => match sum.terms.iter_mut().find(|term| term.0 == value) {
                Some(term) => term.1 = term.1.wrapping_add(factor),
                None => sum.terms.push((value, factor)),
            },
        }
    }
}

/// Expects invariants to be hoisted already, and leaves work for simplifying and hoisting again.
pub fn reassociate_addresses(func: &mut Function) {
    let structure = Structure::of(func);
    let analysis = Analysis { structure: &structure, home: definitions(func) };
    let original = func.clone();
    rewrite(func, |b, value| {
        if !matches!(original.values[value], Inst { op: Op::PtrAdd, ty: Type::PTR, .. }) {
            return None;
        }
        let (mut sum, mut base) = (Sum::default(), value);
        for _ in 0..MAX_DEPTH {
            let Inst { op: Op::PtrAdd, args, .. } = &original.values[base] else { break };
            analysis.add(&original, &mut sum, args[1], 1, 0);
            base = args[0];
        }
        sum.terms.sort_by_key(|&(term, _)| (analysis.level(term), term));
        // Terms that change less often than the base are summed apart from it.
        let mut early: Option<Value> = None;
        let mut pointer = base;
        for (term, factor) in sum.terms {
            let wide = b.resize_int(term, Type::I64.scalar, true);
            let factor = b.constant(Type::I64, factor as u64);
            let bytes = b.binary(BinOp::Mul, wide, factor);
            if analysis.level(term) < analysis.level(base) {
                early = Some(early.map_or(bytes, |so_far| b.binary(BinOp::Add, so_far, bytes)));
            } else {
                pointer = b.ptr_add(pointer, bytes);
            }
        }
        let pointer = early.map_or(pointer, |bytes| b.ptr_add(pointer, bytes));
        Some(b.ptr_offset(pointer, sum.constant))
    });
}
