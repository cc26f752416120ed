//! Bets that a tile lies on one side of a boundary: inside the bounds check, off the clamped edge,
//! within one row of `id / width`. Values then stay uniform or strided, and need no masks or
//! gathers. Each bet is checked on the tile's first and last work-item, and a tile that loses
//! starts again in general code, so bets are placed only before the first side effect.

use cloison_ir::{BinOp, Function, IntCond, Op, Scalar, Value};

use super::Setting;
use super::shape::{AlongX, Shape};
use crate::fold::operands;

const MAX_STRIDE: u64 = 1 << 12;
/// Most work-items lie beyond a smaller bound, as in `weights[min(x, 5)]`.
const NEAR_EDGE: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bet {
    /// A comparison gives one answer in the whole tile.
    SameAnswer,
    /// A minimum or maximum picks this operand all along x.
    Picks(usize),
    /// A quotient is the same all along x.
    SameQuotient,
    /// A remainder does not start over along x.
    SamePeriod,
    /// A check finds nothing, so that only the general code needs to report.
    Sound,
}

pub struct Offer {
    pub bet: Bet,
    pub shape: Shape,
    /// A wider tile would always lose.
    pub max_span: u64,
}

/// `is_steady` tells the values that no loop changes.
pub fn offer(
    func: &Function,
    value: Value,
    shape: impl Fn(Value) -> Shape,
    is_steady: impl Fn(Value) -> bool,
    setting: &Setting,
) -> Option<Offer> {
    let Setting { lanes, has_barriers, .. } = *setting;
    let inst = &func.values[value];
    let [a, b] = inst.args[..].try_into().ok()?;
    let ty = func.ty(a);
    if ty.is_vector() || !matches!(ty.scalar, Scalar::I32 | Scalar::I64) {
        return None;
    }
    let strides = [shape(a).exact_stride()?, shape(b).exact_stride()?];
    let moving = usize::from(strides[1] != 0 || strides[0] == 0 && !shape(b).is_uniform());
    let (stride, by_row) = (strides[moving], shape(a).by_row || shape(b).by_row);
    if strides[1 - moving] != 0 || stride.unsigned_abs() > MAX_STRIDE {
        return None;
    }
    // A bound that moves with a loop, as in `j != id`, sooner or later crosses every tile.
    let has_steady_bound = is_steady(inst.args[1 - moving]);
    let offer = |bet, x, max_span| Some(Offer { bet, shape: Shape { x, by_row }, max_span });
    let periodic = |bet, period: Option<u64>| {
        // Run-time divisors are mostly widths, while masks and shifts pass through every power of two.
        let is_division =
            matches!(inst.op, Op::Binary(BinOp::UDiv | BinOp::SDiv | BinOp::URem | BinOp::SRem));
        let unknown = if is_division {
            u64::MAX
        } else {
            u64::from(lanes.max(2)) * if is_steady(b) && !has_barriers { 4 } else { 1 }
        };
        let max_span = period.map_or(unknown, |period| period / stride.unsigned_abs());
        let x = if bet == Bet::SamePeriod { shape(a).x } else { AlongX::Uniform };
        offer(bet, x, max_span)
            .filter(|_| moving == 0 && stride > 0 && max_span >= lanes.max(2).into())
    };
    let constant = func.as_const(b);
    match inst.op {
        Op::ICmp(_) if has_steady_bound && (stride != 0 || by_row) => {
            Some(Offer { bet: Bet::SameAnswer, shape: Shape::UNIFORM, max_span: u64::MAX })
        }
        _ if stride == 0 => None,
        Op::Binary(BinOp::SMin | BinOp::UMin)
            if func.as_const(inst.args[1 - moving]).is_some_and(|it| it < NEAR_EDGE) =>
        {
            offer(Bet::Picks(1 - moving), AlongX::Uniform, u64::MAX)
        }
        Op::Binary(BinOp::SMin | BinOp::SMax | BinOp::UMin | BinOp::UMax) if has_steady_bound => {
            offer(Bet::Picks(moving), shape(inst.args[moving]).x, u64::MAX)
        }
        Op::Binary(BinOp::UDiv | BinOp::SDiv) => periodic(Bet::SameQuotient, constant),
        Op::Binary(BinOp::URem | BinOp::SRem) => periodic(Bet::SamePeriod, constant),
        Op::Binary(BinOp::LShr | BinOp::AShr) => {
            periodic(Bet::SameQuotient, constant.map(|count| 1 << (count % 64)))
        }
        Op::Binary(BinOp::And) => match constant {
            Some(mask) if mask & 1 == 0 => {
                periodic(Bet::SameQuotient, Some(mask & mask.wrapping_neg()))
            }
            Some(mask) if mask.wrapping_add(1).is_power_of_two() => {
                periodic(Bet::SamePeriod, Some(mask + 1))
            }
            Some(_) => None,
            None => {
                let [_, step] = operands(func, b, Op::Binary(BinOp::Add))?;
                periodic(Bet::SamePeriod, None)
                    .filter(|_| func.as_const(step) == Some(ty.scalar.mask()))
            }
        },
        _ => None,
    }
}

/// The comparison `first <= last` that shows a rising operand of `op` not to wrap.
pub fn order_of(op: Op) -> IntCond {
    use BinOp::{AShr, SDiv, SMax, SMin, SRem};
    use IntCond::{Sge, Sgt, Sle, Slt, Ule};
    match op {
        Op::ICmp(Slt | Sle | Sgt | Sge) | Op::Binary(SMin | SMax | SDiv | SRem | AShr) => Sle,
        _ => Ule,
    }
}
