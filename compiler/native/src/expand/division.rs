//! Division that never traps, and that uses the divider as little as it can.

use cloison_ir::BinOp::*;
use cloison_ir::*;

use super::Expander;

impl Expander<'_> {
    pub(super) fn divide(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let ty = self.b.ty(a);
        let (signed, remainder) = (matches!(op, SDiv | SRem), matches!(op, SRem | URem));
        let (quotient, b) = match self.b.func.as_const(b).map(|divisor| divisor.max(1)) {
            Some(divisor) if op == URem && divisor.is_power_of_two() => {
                return self.with(And, a, divisor - 1);
            }
            Some(divisor) if signed => {
                (self.signed_by_constant(a, ty.scalar.sign_extend(divisor)), self.like(b, divisor))
            }
            Some(divisor) => (self.unsigned_by_constant(a, divisor), self.like(b, divisor)),
            None if !ty.is_vector() || ty.scalar == Scalar::I64 => {
                let b = self.safe_divisor(a, b, signed);
                let lane = |lane| {
                    let (a, b) = (self.extract(a, lane), self.extract(b, lane));
                    self.b.binary(op, a, b)
                };
                let lanes: Vec<_> = (0..ty.lanes).map(lane).collect();
                return self.b.build(&lanes);
            }
            None => {
                let b = self.with(UMax, b, 1);
                (self.through_floats(a, b, signed), b)
            }
        };
        if !remainder {
            return quotient;
        }
        let product = self.binary(Mul, quotient, b);
        self.binary(Sub, a, product)
    }

    fn safe_divisor(&mut self, a: Value, b: Value, signed: bool) -> Value {
        let mut traps = self.compare(IntCond::Eq, b, 0);
        if signed {
            let lowest = self.compare(IntCond::Eq, a, 1 << (self.b.ty(a).scalar.bits() - 1));
            let minus_one = self.compare(IntCond::Eq, b, u64::MAX);
            let overflows = self.binary(And, lowest, minus_one);
            traps = self.binary(Or, traps, overflows);
        }
        self.replace_if(traps, 1, b)
    }

    /// A float with more bits than the operands never rounds a quotient up to the next integer.
    fn through_floats(&mut self, a: Value, b: Value, signed: bool) -> Value {
        let scalar = self.b.ty(a).scalar;
        if scalar != Scalar::I32 {
            let [a, b] = [a, b].map(|operand| {
                let operand = self.b.resize_int(operand, Scalar::I32, signed);
                self.cast(CastOp::SiToFp, Scalar::F32, operand)
            });
            let quotient = self.binary(FDiv, a, b);
            let quotient = self.cast(CastOp::FpToSiInRange, Scalar::I32, quotient);
            return self.cast(CastOp::Trunc, scalar, quotient);
        }
        let convert = if signed { CastOp::SiToFp } else { CastOp::UiToFp };
        let [a, b] = [a, b].map(|operand| self.cast(convert, Scalar::F64, operand));
        let quotient = self.binary(FDiv, a, b);
        let whole = self.unary(UnOp::Trunc, quotient);
        // Adding this leaves the integer in the low bits, whether or not it fits an `i32`.
        let shifted = self.with(FAdd, whole, ((3u64 << 51) as f64).to_bits());
        let bits = self.cast(CastOp::Bitcast, Scalar::I64, shifted);
        self.cast(CastOp::Trunc, scalar, bits)
    }

    /// Granlund and Montgomery, "Division by invariant integers using multiplication", section 4.
    fn unsigned_by_constant(&mut self, a: Value, divisor: u64) -> Value {
        let (bits, shift) = (self.b.ty(a).scalar.bits(), divisor.ilog2());
        if divisor.is_power_of_two() {
            return self.with(LShr, a, shift.into());
        }
        let (divisor, scale) = (u128::from(divisor), 1u128 << (bits + shift));
        let factor = scale / divisor + 1;
        let scaled = if factor * divisor - scale <= 1 << shift {
            self.with(UMulHi, a, factor as u64)
        } else {
            // The factor needs one more bit than the type has.
            let factor = (((2 << shift) - divisor) << bits) / divisor + 1;
            let high = self.with(UMulHi, a, factor as u64);
            let rest = self.binary(Sub, a, high);
            let half = self.with(LShr, rest, 1);
            self.binary(Add, high, half)
        };
        self.with(LShr, scaled, shift.into())
    }

    /// The same paper, section 5.
    fn signed_by_constant(&mut self, a: Value, divisor: i64) -> Value {
        let (bits, size) = (self.b.ty(a).scalar.bits(), divisor.unsigned_abs());
        let shift = size.ilog2();
        let sign = self.with(AShr, a, (bits - 1).into());
        let quotient = if size == 1 {
            a
        } else if size.is_power_of_two() {
            let bias = self.with(LShr, sign, (bits - shift).into());
            let biased = self.binary(Add, a, bias);
            self.with(AShr, biased, shift.into())
        } else {
            let factor = (1u128 << (bits + shift)) / u128::from(size) + 1;
            let high = self.with(SMulHi, a, factor as u64);
            let scaled = self.binary(Add, high, a);
            let floor = self.with(AShr, scaled, shift.into());
            self.binary(Sub, floor, sign)
        };
        if divisor < 0 { self.subtract_from(0, quotient) } else { quotient }
    }
}
