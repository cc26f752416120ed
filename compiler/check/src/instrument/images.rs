//! Checks the coordinates of the image accesses that no sampler brings into range.

use std::mem::offset_of;

use cloison_ir::abi::{Image, sampler};
use cloison_ir::*;

/// A built-in function that reads or writes an image.
#[derive(Clone, Copy)]
pub struct PixelAccess {
    /// The fields that bound its coordinates.
    limits: &'static [usize],
    has_sampler: bool,
    pub writes: bool,
}

impl PixelAccess {
    pub fn of(func: &Function) -> Option<Self> {
        const WIDTH: usize = offset_of!(Image, width);
        const HEIGHT: usize = offset_of!(Image, height);
        const DEPTH: usize = offset_of!(Image, depth);
        let (stem, params) = func.name.split_once('(')?;
        let suffix = stem.strip_prefix("read_image").or(stem.strip_prefix("write_image"))?;
        let has_sampler = params.contains("sampler_t");
        // A sampler always clamps the layer of an array.
        let limits: &[usize] =
            match (params.split_once("image")?.1.split_once("_t,")?.0, has_sampler) {
                ("1d" | "1d_buffer", _) | ("1d_array", true) => &[WIDTH],
                ("1d_array", false) => &[WIDTH, DEPTH],
                ("2d" | "2d_depth", _) | ("2d_array" | "2d_array_depth", true) => &[WIDTH, HEIGHT],
                _ => &[WIDTH, HEIGHT, DEPTH],
            };
        let writes = func.result.is_void();
        ["f", "h", "i", "ui"].contains(&suffix).then_some(Self { limits, has_sampler, writes })
    }

    /// Emits an alarm for a call with these arguments. Its details are the pixel's coordinates.
    pub fn check(self, b: &mut Builder, site: Value, args: &[Value]) {
        let (image, position) = (args[0], args[1 + usize::from(self.has_sampler)]);
        let zero = b.constant(Type::I32, 0);
        let lacks = |b: &mut Builder, bits: u32| {
            let bits = b.constant(Type::I32, bits.into());
            let present = b.binary(BinOp::And, args[1], bits);
            b.icmp(IntCond::Eq, present, zero)
        };
        let mut alarm = [b.constant(Type::BOOL, 0), site, zero, zero, zero];
        for (axis, &limit) in self.limits.iter().enumerate() {
            let (mut coordinate, field) =
                (b.extract(position, axis as u8), b.ptr_offset(image, limit as i64));
            let size = b.load(Type::I32, field, Access::new(Space::Constant, 4));
            let is_outside = if b.ty(coordinate) == Type::F32 {
                let (size, is_in_pixels) =
                    (b.cast(CastOp::SiToFp, Type::F32, size), lacks(b, sampler::NORMALIZED_COORDS));
                let (scaled, origin) =
                    (b.binary(BinOp::FMul, coordinate, size), b.float(Type::F32, 0.0));
                let pixels = b.select(is_in_pixels, coordinate, scaled);
                let whole = b.unary(UnOp::Floor, pixels);
                coordinate = b.cast(CastOp::FpToSi, Type::I32, whole);
                let (before, after) =
                    (b.fcmp(FloatCond::Lt, pixels, origin), b.fcmp(FloatCond::Gt, pixels, size));
                b.binary(BinOp::Or, before, after)
            } else {
                b.icmp(IntCond::Uge, coordinate, size)
            };
            (alarm[0], alarm[2 + axis]) = (b.binary(BinOp::Or, alarm[0], is_outside), coordinate);
        }
        if self.has_sampler {
            let is_unbounded = lacks(b, sampler::ADDRESS_MASK);
            alarm[0] = b.binary(BinOp::And, alarm[0], is_unbounded);
        }
        b.emit(Op::Hook(Hook::Alarm), Type::VOID, &alarm);
    }
}
