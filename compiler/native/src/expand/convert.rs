//! Conversions from simpler ones.

use cloison_ir::BinOp::*;
use cloison_ir::*;

use super::Expander;

/// The difference between the exponent biases of `float` and `half`, in a `float`'s exponent field.
const REBIAS: u64 = (127 - 15) << 23;
const HALF_INFINITY: u64 = 0x7c00;
const INFINITY: u64 = 0x7f80_0000;

impl Expander<'_> {
    pub(super) fn convert(&mut self, op: CastOp, to: Type, a: Value) -> Option<Value> {
        Some(match op {
            CastOp::FpToSi => self.saturate_signed(to.scalar, a),
            CastOp::FpToUi => self.saturate_unsigned(to.scalar, a),
            CastOp::HalfToFloat => self.half_to_float(a),
            CastOp::FloatToHalf => self.float_to_half(a),
            _ => return None,
        })
    }

    fn saturate_signed(&mut self, to: Scalar, a: Value) -> Value {
        let limit = (1u64 << (to.bits() - 1)) as f64;
        let [low, high] = [-limit, limit].map(|bound| self.b.float(self.b.ty(a), bound));
        let bounded = self.binary(FMax, a, low);
        let whole = self.cast(CastOp::FpToSiInRange, to, bounded);
        let above = self.b.fcmp(FloatCond::Ge, a, high);
        let whole = self.replace_if(above, to.mask() >> 1, whole);
        let nan = self.b.fcmp(FloatCond::Unordered, a, a);
        self.replace_if(nan, 0, whole)
    }

    fn saturate_unsigned(&mut self, to: Scalar, a: Value) -> Value {
        let top_bit = 1u64 << (to.bits() - 1);
        let bounds = [top_bit as f64, top_bit as f64 * 2.0];
        let [middle, high] = bounds.map(|bound| self.b.float(self.b.ty(a), bound));
        let a = self.with(FMax, a, 0);
        let upper = self.b.fcmp(FloatCond::Ge, a, middle);
        let lowered = self.binary(FSub, a, middle);
        let [whole, lowered] = [a, lowered].map(|it| self.cast(CastOp::FpToSiInRange, to, it));
        let raised = self.with(Or, lowered, top_bit);
        let whole = self.b.select(upper, raised, whole);
        let above = self.b.fcmp(FloatCond::Ge, a, high);
        self.replace_if(above, u64::MAX, whole)
    }

    fn half_to_float(&mut self, half: Value) -> Value {
        let half = self.cast(CastOp::ZExt, Scalar::I32, half);
        let size = self.with(And, half, 0x7fff);
        let moved = self.with(Shl, size, 13);
        let mut bits = self.with(Add, moved, REBIAS);
        for (from, field) in [(HALF_INFINITY, INFINITY), (HALF_INFINITY + 1, INFINITY | 1 << 22)] {
            let special = self.with(Or, moved, field);
            let is_special = self.compare(IntCond::Sgt, size, from - 1);
            bits = self.b.select(is_special, special, bits);
        }
        let steps = self.cast(CastOp::SiToFp, Scalar::F32, size);
        let subnormal = self.with(FMul, steps, (127 - 24) << 23);
        let subnormal = self.cast(CastOp::Bitcast, Scalar::I32, subnormal);
        let is_subnormal = self.compare(IntCond::Slt, size, 0x400);
        let bits = self.b.select(is_subnormal, subnormal, bits);
        let sign = self.binary(Xor, half, size);
        let sign = self.with(Shl, sign, 16);
        let bits = self.binary(Or, bits, sign);
        self.cast(CastOp::Bitcast, Scalar::F32, bits)
    }

    fn float_to_half(&mut self, float: Value) -> Value {
        let bits = self.cast(CastOp::Bitcast, Scalar::I32, float);
        let size = self.with(And, bits, 0x7fff_ffff);
        let kept = self.with(LShr, size, 13);
        let odd = self.with(And, kept, 1);
        let rounded = self.with(Add, size, 0xfffu64.wrapping_sub(REBIAS));
        let rounded = self.binary(Add, rounded, odd);
        let normal = self.with(AShr, rounded, 13);
        let half = self.with(SMin, normal, HALF_INFINITY);

        // The last place of 0.5 is that of a subnormal half, so the addition does the rounding.
        let anchor = u64::from(0.5f32.to_bits());
        let magnitude = self.unary(UnOp::FAbs, float);
        let aligned = self.with(FAdd, magnitude, anchor);
        let aligned = self.cast(CastOp::Bitcast, Scalar::I32, aligned);
        let subnormal = self.with(Sub, aligned, anchor);
        let is_subnormal = self.compare(IntCond::Slt, size, REBIAS + (1 << 23));
        let half = self.b.select(is_subnormal, subnormal, half);

        let payload = self.with(And, kept, 0x7fff);
        let nan = self.with(Or, payload, 0x7e00);
        let is_nan = self.compare(IntCond::Sgt, size, INFINITY);
        let half = self.b.select(is_nan, nan, half);
        let sign = self.binary(Xor, bits, size);
        let sign = self.with(LShr, sign, 16);
        let half = self.binary(Or, half, sign);
        self.cast(CastOp::Trunc, Scalar::I16, half)
    }
}
