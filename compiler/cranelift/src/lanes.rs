//! Moves lanes into, out of and between vectors.

use cloison_ir::*;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use smallvec::{SmallVec, smallvec};

use crate::lower::{Lowering, Parts, lane_type, part_count, part_type, vector_type};

/// The part that holds a lane, and the lane's place in it.
fn locate(ty: Type, lane: u8) -> (usize, u8) {
    let per_part = (16 / ty.scalar.bytes()) as u8;
    (usize::from(lane / per_part), lane % per_part)
}

impl Lowering<'_> {
    /// A scalar as a lane of `ty`, where a condition fills every bit.
    fn lane_of(&mut self, ty: Type, scalar: Value) -> clif::Value {
        let lane = self.scalar(scalar);
        if self.func.ty(scalar) == Type::BOOL {
            self.out.ins().bmask(lane_type(ty.scalar), lane)
        } else {
            lane
        }
    }

    /// A part that starts with these bits.
    pub fn first_lane(&mut self, mut scalar: clif::Value) -> clif::Value {
        if self.type_of(scalar).bits() < 32 {
            scalar = self.out.ins().uextend(types::I32, scalar);
        }
        let lane = self.type_of(scalar);
        let ty = lane.by(128 / lane.bits()).expect("every lane type has a 128-bit vector");
        self.out.ins().scalar_to_vector(ty, scalar)
    }

    pub fn splat(&mut self, ty: Type, scalar: Value) -> Parts {
        let lane = self.lane_of(ty, scalar);
        smallvec![self.out.ins().splat(part_type(ty), lane); part_count(ty)]
    }

    pub fn build(&mut self, ty: Type, lanes: &[Value]) -> Parts {
        let part = |lanes: &[Value]| {
            let first = self.lane_of(ty, lanes[0]);
            let first = self.first_lane(first);
            let mut part = self.reinterpret(part_type(ty), first);
            for (index, &lane) in lanes.iter().enumerate().skip(1) {
                if self.func.op(lane) != Op::Undef {
                    let lane = self.lane_of(ty, lane);
                    part = self.out.ins().insertlane(part, lane, index as u8);
                }
            }
            part
        };
        lanes.chunks(16 / ty.scalar.bytes() as usize).map(part).collect()
    }

    pub fn extract(&mut self, vector: Value, lane: u8) -> clif::Value {
        let (part, index) = locate(self.held_as(vector), lane);
        let part = self.parts(vector)[part];
        let lane = self.out.ins().extractlane(part, index);
        if self.func.ty(vector).scalar != Scalar::Bool {
            return lane;
        }
        self.out.ins().icmp_imm_u(clif::condcodes::IntCC::NotEqual, lane, 0)
    }

    pub fn insert(&mut self, ty: Type, vector: Value, lane: u8, scalar: Value) -> Parts {
        let (mut parts, (part, index)) = (self.parts_as(vector, ty.scalar), locate(ty, lane));
        let scalar = self.lane_of(ty, scalar);
        parts[part] = self.out.ins().insertlane(parts[part], scalar, index);
        parts
    }

    pub fn shuffle(&mut self, ty: Type, picks: &[u8], a: Value, b: Value) -> Parts {
        let (lanes, size) = (usize::from(self.func.ty(a).lanes), ty.scalar.bytes() as usize);
        let mut sources = self.parts_as(a, ty.scalar);
        let second = sources.len() * 16;
        sources.extend(self.parts_as(b, ty.scalar));
        self.permute(&sources, ty, |lane| {
            let pick = usize::from(picks[lane]);
            pick / lanes * second + pick % lanes * size
        })
    }

    /// A vector whose lanes come from these byte offsets in the row `sources`.
    pub fn permute(
        &mut self,
        sources: &[clif::Value],
        ty: Type,
        offset: impl Fn(usize) -> usize,
    ) -> Parts {
        let size = ty.scalar.bytes() as usize;
        let part = |part: usize| {
            let wanted = (part * 16..ty.bytes() as usize).take(16).map(|byte| {
                let at = offset(byte / size) + byte % size;
                (sources[at / 16], (at % 16) as u8)
            });
            let bytes = self.collect_bytes(&wanted.collect::<SmallVec<[_; 16]>>());
            self.reinterpret(vector_type(ty.scalar), bytes)
        };
        (0..part_count(ty)).map(part).collect()
    }

    /// A part that starts with these bytes of other parts, merging in one source at a time.
    fn collect_bytes(&mut self, wanted: &[(clif::Value, u8)]) -> clif::Value {
        const IN_PLACE: [u8; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        let picks_from = |source, mut picks: [u8; 16], first: u8| {
            let places = picks.iter_mut().zip(wanted).filter(|(_, wanted)| wanted.0 == source);
            places.for_each(|(pick, wanted)| *pick = first + wanted.1);
            picks
        };
        let mut merged: Parts = smallvec![wanted[0].0];
        let (mut result, mut picks) = (merged[0], picks_from(merged[0], IN_PLACE, 0));
        for &(source, _) in wanted {
            if !merged.contains(&source) {
                merged.push(source);
                result = self.shuffle_bytes(result, source, picks_from(source, picks, 16));
                picks = IN_PLACE;
            }
        }
        if picks == IN_PLACE { result } else { self.shuffle_bytes(result, result, picks) }
    }

    fn shuffle_bytes(&mut self, a: clif::Value, b: clif::Value, picks: [u8; 16]) -> clif::Value {
        let first = self.reinterpret(types::I8X16, a);
        let second = if a == b { first } else { self.reinterpret(types::I8X16, b) };
        let picks = self.out.func.dfg.immediates.push(picks[..].into());
        self.out.ins().shuffle(first, second, picks)
    }

    pub fn mask_bits(&mut self, mask: Value) -> clif::Value {
        let mut ty = self.held_as(mask);
        if part_count(ty) > 1 {
            ty.scalar = if ty.lanes <= 4 { Scalar::I32 } else { Scalar::I8 };
        }
        let part = self.parts_as(mask, ty.scalar)[0];
        let bits = self.out.ins().vhigh_bits(types::I32, part);
        if ty.bytes() == 16 {
            bits
        } else {
            self.out.ins().band_imm_u(bits, (1i64 << ty.lanes) - 1)
        }
    }
}
