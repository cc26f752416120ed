//! Reading the bytes of values as other types, little-endian.

use cloison_ir::{BinOp, Builder, CastOp, Scalar, Type, Value};

/// The integer type of a value of at most eight bytes.
fn int_like(ty: Type) -> Type {
    Scalar::int_of_bits(ty.bytes() * 8).unwrap_or(Scalar::I64).into()
}

/// The same bytes as `to`.
pub fn reinterpret(b: &mut Builder, value: Value, to: Type) -> Value {
    let from = b.ty(value);
    let via = match (from.scalar, to.scalar) {
        _ if from == to => return value,
        (Scalar::Ptr, other) if other != Scalar::I64 => from.with_scalar(Scalar::I64),
        (other, Scalar::Ptr) if other != Scalar::I64 => to.with_scalar(Scalar::I64),
        _ => return b.cast(CastOp::Bitcast, to, value),
    };
    let int = b.cast(CastOp::Bitcast, via, value);
    b.cast(CastOp::Bitcast, to, int)
}

/// The bytes of a scalar from `offset` on, as `to`.
pub fn slice_bits(b: &mut Builder, value: Value, offset: u32, to: Type) -> Value {
    if to.is_vector() && to.bytes() != b.ty(value).bytes() {
        let lane = |lane| slice_bits(b, value, offset + lane * to.scalar.bytes(), to.lane());
        let lanes: Vec<Value> = (0..to.lanes.into()).map(lane).collect();
        return b.build(&lanes);
    }
    let int = int_like(b.ty(value));
    let (bits, count) = (reinterpret(b, value, int), b.constant(int, u64::from(offset) * 8));
    let shifted = b.binary(BinOp::LShr, bits, count);
    let piece = b.resize_int(shifted, int_like(to).scalar, false);
    reinterpret(b, piece, to)
}

/// The scalar made of the bytes of `pieces`, lowest first.
pub fn join_bits(b: &mut Builder, pieces: &[Value], to: Type) -> Value {
    if let [only] = *pieces {
        return reinterpret(b, only, to);
    }
    let int = int_like(to);
    let (mut joined, mut offset) = (b.constant(int, 0), 0);
    for &piece in pieces {
        for lane in 0..b.ty(piece).lanes {
            let lane = b.extract(piece, lane);
            let bits = reinterpret(b, lane, int_like(b.ty(lane)));
            let (wide, count) =
                (b.resize_int(bits, int.scalar, false), b.constant(int, offset * 8));
            let placed = b.binary(BinOp::Shl, wide, count);
            joined = b.binary(BinOp::Or, joined, placed);
            offset += u64::from(b.ty(lane).bytes());
        }
    }
    reinterpret(b, joined, to)
}
