//! Conversions, most of which change the number of parts.

use cloison_ir::*;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use smallvec::smallvec;

use crate::lower::{Lowering, Parts, lane_type, part_count, part_type, vector_type};

impl Lowering<'_> {
    pub fn cast(&mut self, op: CastOp, to: Type, a: Value) -> Parts {
        let from = self.func.ty(a);
        if op == CastOp::Bitcast {
            return self.bitcast(from, to, a);
        }
        if !to.is_vector() {
            return smallvec![self.cast_scalar(op, to.scalar, a)];
        }
        let parts = self.parts_as(a, to.scalar);
        match op {
            CastOp::SExt if from.scalar == Scalar::Bool => parts,
            CastOp::ZExt if from.scalar == Scalar::Bool => {
                parts.into_iter().map(|mask| self.out.ins().ineg(mask)).collect()
            }
            CastOp::ZExt | CastOp::SExt => self.widen(parts, from, to.scalar, op == CastOp::SExt),
            CastOp::Trunc => self.truncate(&parts, from, to.scalar),
            CastOp::FpExt => {
                self.each_half(&parts, to, |this, half| this.out.ins().fvpromote_low(half))
            }
            CastOp::FpTrunc => {
                self.join_halves(parts, to, |this, part| this.out.ins().fvdemote(part))
            }
            CastOp::SiToFp | CastOp::UiToFp => {
                self.ints_to_floats(&parts, from, to, op == CastOp::SiToFp)
            }
            _ => self.floats_to_ints(parts, from, op == CastOp::FpToSiInRange),
        }
    }

    fn cast_scalar(&mut self, op: CastOp, to: Scalar, a: Value) -> clif::Value {
        let (from, ty, a) = (self.func.ty(a).scalar, lane_type(to), self.scalar(a));
        let ins = self.out.ins();
        match op {
            CastOp::SExt if from == Scalar::Bool => ins.bmask(ty, a),
            CastOp::ZExt if to == Scalar::I8 => a,
            CastOp::Trunc => ins.ireduce(ty, a),
            CastOp::ZExt => ins.uextend(ty, a),
            CastOp::SExt => ins.sextend(ty, a),
            CastOp::FpExt => ins.fpromote(ty, a),
            CastOp::FpTrunc => ins.fdemote(ty, a),
            CastOp::FpToSi | CastOp::FpToSiInRange => ins.fcvt_to_sint_sat(ty, a),
            CastOp::FpToUi => ins.fcvt_to_uint_sat(ty, a),
            CastOp::SiToFp => ins.fcvt_from_sint(ty, a),
            CastOp::UiToFp => ins.fcvt_from_uint(ty, a),
            CastOp::HalfToFloat | CastOp::FloatToHalf | CastOp::Bitcast => {
                unreachable!("{op:?} is handled earlier")
            }
        }
    }

    fn bitcast(&mut self, from: Type, to: Type, a: Value) -> Parts {
        let mut parts = self.parts(a);
        if from.is_vector() && !to.is_vector() {
            let lanes = self.reinterpret(vector_type(to.scalar), parts[0]);
            return smallvec![self.out.ins().extractlane(lanes, 0)];
        }
        if to.is_vector() && !from.is_vector() {
            parts[0] = self.first_lane(parts[0]);
        }
        self.reinterpret_all(part_type(to), parts)
    }

    pub fn resize_mask(&mut self, mut parts: Parts, from: Type, to: Scalar) -> Parts {
        if to > from.scalar {
            return self.widen(parts, from, to, true);
        }
        if from.scalar == Scalar::I64 {
            parts = self.truncate(&parts, from, Scalar::I32);
        }
        while self.type_of(parts[0]) != vector_type(to) {
            let pack = |pair: &[clif::Value]| self.out.ins().snarrow(pair[0], pair[pair.len() - 1]);
            parts = parts.chunks(2).map(pack).collect();
        }
        parts
    }

    fn widen(&mut self, mut parts: Parts, from: Type, to: Scalar, signed: bool) -> Parts {
        let steps = [Scalar::I16, Scalar::I32, Scalar::I64];
        for step in steps.into_iter().filter(|&step| from.scalar < step && step <= to) {
            let half = |index: usize| {
                let (ins, part) = (self.out.ins(), parts[index / 2]);
                match (signed, index % 2) {
                    (true, 0) => ins.swiden_low(part),
                    (true, _) => ins.swiden_high(part),
                    (false, 0) => ins.uwiden_low(part),
                    (false, _) => ins.uwiden_high(part),
                }
            };
            parts = (0..part_count(from.with_scalar(step))).map(half).collect();
        }
        parts
    }

    fn truncate(&mut self, parts: &[clif::Value], from: Type, to: Scalar) -> Parts {
        let stride = from.scalar.bytes() as usize;
        self.permute(parts, from.with_scalar(to), |lane| lane * stride)
    }

    /// Converts 32-bit lanes to 64-bit ones with an instruction that reads the low half of a part.
    fn each_half(
        &mut self,
        parts: &[clif::Value],
        to: Type,
        convert: impl Fn(&mut Self, clif::Value) -> clif::Value,
    ) -> Parts {
        let ty = self.type_of(parts[0]);
        let half = |index: usize| {
            let half = self.permute(parts, Type::I64, |_| index * 8)[0];
            let half = self.reinterpret(ty, half);
            convert(self, half)
        };
        (0..part_count(to)).map(half).collect()
    }

    /// Converts 64-bit lanes to 32-bit ones with an instruction that writes the low half of a part.
    fn join_halves(
        &mut self,
        parts: Parts,
        to: Type,
        convert: impl Fn(&mut Self, clif::Value) -> clif::Value,
    ) -> Parts {
        let halves: Parts = parts.into_iter().map(|part| convert(self, part)).collect();
        self.permute(&halves, to, |lane| lane / 2 * 16 + lane % 2 * 4)
    }

    fn ints_to_floats(
        &mut self,
        parts: &[clif::Value],
        from: Type,
        to: Type,
        signed: bool,
    ) -> Parts {
        let convert = |this: &mut Self, part| {
            let (ins, ty) = (this.out.ins(), part_type(to));
            if signed { ins.fcvt_from_sint(ty, part) } else { ins.fcvt_from_uint(ty, part) }
        };
        if from.scalar.bits() == to.scalar.bits() {
            return parts.iter().map(|&part| convert(self, part)).collect();
        }
        self.each_half(parts, to, |this, half| {
            let ins = this.out.ins();
            let wide = if signed { ins.swiden_low(half) } else { ins.uwiden_low(half) };
            convert(this, wide)
        })
    }

    /// To signed 32-bit lanes.
    fn floats_to_ints(&mut self, parts: Parts, from: Type, in_range: bool) -> Parts {
        let convert = |this: &mut Self, ty, part| {
            let ins = this.out.ins();
            if in_range && this.machine.is_x86() {
                ins.x86_cvtt2dq(ty, part)
            } else {
                ins.fcvt_to_sint_sat(ty, part)
            }
        };
        if from.scalar == Scalar::F32 {
            return parts.into_iter().map(|part| convert(self, types::I32X4, part)).collect();
        }
        self.join_halves(parts, from.with_scalar(Scalar::I32), |this, part| {
            let wide = convert(this, types::I64X2, part);
            let zero = this.vector_constant(types::I64X2, [0; 16]);
            this.out.ins().snarrow(wide, zero)
        })
    }
}
