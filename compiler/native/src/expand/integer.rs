//! Integer operations from simpler ones.

use cloison_ir::BinOp::*;
use cloison_ir::*;

use super::{Expander, uniform_lane};

impl Expander<'_> {
    pub(super) fn integer(&mut self, inst: &Inst) -> Option<Value> {
        let bits = inst.ty.scalar.bits();
        let wider = Scalar::int_of_bits(bits * 2);
        Some(match (inst.op, &inst.args[..]) {
            (Op::Unary(UnOp::Popcount), &[a]) => self.count_ones(a),
            (Op::Unary(UnOp::Clz), &[a]) if bits <= 32 => self.leading_zeros(a),
            (Op::Unary(UnOp::Ctz), &[a]) if bits <= 32 => {
                let (clear, below) = (self.unary(UnOp::Not, a), self.with(Sub, a, 1));
                let trailing = self.binary(And, clear, below);
                let leading = self.unary(UnOp::Clz, trailing);
                self.subtract_from(bits.into(), leading)
            }
            (Op::Binary(op @ (Mul | SMulHi | UMulHi)), &[a, b]) => {
                let wider = wider?;
                let [a, b] = [a, b].map(|factor| self.b.resize_int(factor, wider, op == SMulHi));
                let product = self.binary(Mul, a, b);
                let half = self.with(LShr, product, if op == Mul { 0 } else { bits.into() });
                self.cast(CastOp::Trunc, inst.ty.scalar, half)
            }
            (Op::Binary(Rotl), &[a, count]) => {
                let back = self.negated_count(count);
                let (high, low) = (self.binary(Shl, a, count), self.binary(LShr, a, back));
                self.binary(Or, high, low)
            }
            (Op::Binary(Shl), &[a, count]) if bits == 32 => self.shift_by_multiplying(a, count),
            _ => return None,
        })
    }

    /// Keeps a count recognisable as constant or as uniform.
    fn negated_count(&mut self, count: Value) -> Value {
        let ty = self.b.ty(count);
        if let Some(count) = self.b.func.as_const(count) {
            return self.b.constant(ty, count.wrapping_neg() % u64::from(ty.scalar.bits()));
        }
        match uniform_lane(&self.b.func, count) {
            Some(lane) => {
                let negated = self.subtract_from(0, lane);
                self.b.splat(negated, ty.lanes)
            }
            None => self.subtract_from(0, count),
        }
    }

    /// Makes `-2^count` as a float; unlike `2^31`, that always fits an `i32`.
    fn shift_by_multiplying(&mut self, a: Value, count: Value) -> Value {
        let count = self.with(And, count, 31);
        let exponent = self.with(Shl, count, 23);
        let power = self.with(Add, exponent, (-1f32).to_bits().into());
        let power = self.cast(CastOp::Bitcast, Scalar::F32, power);
        let power = self.cast(CastOp::FpToSiInRange, Scalar::I32, power);
        let product = self.binary(Mul, a, power);
        self.subtract_from(0, product)
    }

    /// Sums neighbouring fields of doubling width.
    fn count_ones(&mut self, a: Value) -> Value {
        let odd = self.with(LShr, a, 1);
        let odd = self.with(And, odd, u64::MAX / 3);
        let pairs = self.binary(Sub, a, odd);
        let upper = self.with(LShr, pairs, 2);
        let [lower, upper] = [pairs, upper].map(|half| self.with(And, half, u64::MAX / 5));
        let mut sum = self.binary(Add, lower, upper);
        for width in (2..self.b.ty(a).scalar.bits().ilog2()).map(|power| 1 << power) {
            let upper = self.with(LShr, sum, width);
            sum = self.binary(Add, sum, upper);
            if width == 4 {
                sum = self.with(And, sum, u64::MAX / 17);
            }
        }
        self.with(And, sum, 0x7f)
    }

    /// Reads the exponent of the number as a float.
    fn leading_zeros(&mut self, a: Value) -> Value {
        let scalar = self.b.ty(a).scalar;
        let a = self.b.resize_int(a, Scalar::I32, false);
        // With the bit below the highest clear, rounding cannot reach the next power of two.
        let below = self.with(LShr, a, 1);
        let kept = self.unary(UnOp::Not, below);
        let a = self.binary(And, a, kept);
        let float = self.cast(CastOp::SiToFp, Scalar::F32, a);
        let float = self.cast(CastOp::Bitcast, Scalar::I32, float);
        let exponent = self.with(LShr, float, 23);
        let zeros = self.subtract_from(u64::from(126 + scalar.bits()), exponent);
        let zeros = self.with(SMax, zeros, 0);
        let zeros = self.with(SMin, zeros, scalar.bits().into());
        self.b.resize_int(zeros, scalar, false)
    }

    /// As a signed number, a condition that holds is -1.
    pub(super) fn compare_conditions(&mut self, cond: IntCond, a: Value, b: Value) -> Value {
        use IntCond::*;
        let (op, negated, other) = match cond {
            Ne => return self.binary(Xor, a, b),
            Eq => (Xor, a, b),
            Ult | Sgt => (And, a, b),
            Ugt | Slt => (And, b, a),
            Ule | Sge => (Or, a, b),
            Uge | Sle => (Or, b, a),
        };
        let negated = self.unary(UnOp::Not, negated);
        self.binary(op, negated, other)
    }
}
