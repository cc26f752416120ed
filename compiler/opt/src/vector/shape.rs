//! The lattice of shapes: how a value differs between the work-items of a gang.
//!
//! As in the Region Vectorizer, a value is uniform, strided or varying. Here that describes x alone, and
//! a flag says whether it also differs between rows.

use cloison_ir::{BinOp, CastOp, Function, Op, Scalar, UnOp, Value};

use super::CACHE_LINE;
use crate::fold::split_factor;

/// How far a stride can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    Exact,
    /// Right modulo 2^32: the value contains an extended 32-bit index, which may wrap within the
    /// gang. Only accesses use such a stride, and each sees to the wrap (`emit/strided.rs`). Every
    /// other use takes the real vector.
    Modular,
}

/// How a value changes from one work-item to the next in x.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlongX {
    Uniform,
    Strided(i64, Trust),
    Varying,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub x: AlongX,
    /// It differs between the rows of a gang.
    pub by_row: bool,
}

impl Shape {
    pub const UNIFORM: Self = Self { x: AlongX::Uniform, by_row: false };
    pub const BY_ROW: Self = Self { x: AlongX::Uniform, by_row: true };
    pub const ALONG_X: Self = Self { x: AlongX::Strided(1, Trust::Exact), by_row: false };
    pub const VARYING: Self = Self { x: AlongX::Varying, by_row: true };
    pub const LINEAR: Self = Self { by_row: true, ..Self::ALONG_X };

    pub fn is_uniform(self) -> bool {
        self == Self::UNIFORM
    }

    pub fn is_varying(self) -> bool {
        self.x == AlongX::Varying
    }

    /// The step in x, which is 0 for a uniform value.
    pub fn stride(self) -> Option<i64> {
        match self.x {
            AlongX::Uniform => Some(0),
            AlongX::Strided(stride, _) => Some(stride),
            AlongX::Varying => None,
        }
    }

    /// The stride of an address, if a row goes forward through memory and skips no cache line.
    pub fn dense_stride(self) -> Option<i64> {
        self.stride().filter(|it| (1..=CACHE_LINE).contains(it))
    }

    pub fn trust(self) -> Trust {
        match self.x {
            AlongX::Strided(_, trust) => trust,
            _ => Trust::Exact,
        }
    }

    pub fn exact_stride(self) -> Option<i64> {
        self.stride().filter(|_| self.trust() == Trust::Exact)
    }

    /// The most precise shape that describes both.
    pub fn join(self, other: Self) -> Self {
        let x = match (self.x, other.x) {
            (AlongX::Uniform, AlongX::Uniform) => AlongX::Uniform,
            (AlongX::Strided(a, p), AlongX::Strided(b, q)) if a == b => {
                AlongX::Strided(a, p.max(q))
            }
            _ => AlongX::Varying,
        };
        Self { x, by_row: self.by_row || other.by_row }
    }
}

/// Larger strides gain nothing.
const MAX_INDEX_STRIDE: u64 = 1 << 12;

/// The shape of a pure instruction's result.
pub fn of_pure(func: &Function, value: Value, shape: impl Fn(Value) -> Shape) -> Shape {
    let inst = &func.values[value];
    let shapes = || inst.args.iter().map(|&arg| shape(arg));
    let by_row = shapes().any(|shape| shape.by_row);
    if shapes().all(|shape| shape.x == AlongX::Uniform) {
        return Shape { x: AlongX::Uniform, by_row };
    }
    let stride = |index: usize| shape(inst.args[index]).stride();
    let trust = shapes().map(Shape::trust).max().unwrap_or(Trust::Exact);
    let from = func.ty(inst.args[0]);
    let linear = || match inst.op {
        _ if inst.ty.is_vector() => None,
        Op::Binary(BinOp::Add) | Op::PtrAdd => Some((stride(0)?.wrapping_add(stride(1)?), trust)),
        Op::Binary(BinOp::Sub) => Some((stride(0)?.wrapping_sub(stride(1)?), trust)),
        Op::Binary(BinOp::Mul | BinOp::Shl) => {
            Some((stride(0)?.wrapping_mul(split_factor(func, value)?.1), trust))
        }
        Op::Unary(UnOp::Not) => Some((stride(0)?.wrapping_neg(), trust)),
        // Wrapping at 32 bits cannot show in the low 32.
        Op::Cast(CastOp::Trunc) => Some((stride(0)?, Trust::Exact)),
        Op::Cast(CastOp::Bitcast)
            if from.scalar == Scalar::Ptr || inst.ty.scalar == Scalar::Ptr =>
        {
            Some((stride(0)?, trust))
        }
        Op::Cast(CastOp::SExt | CastOp::ZExt)
            if from.scalar == Scalar::I32 && stride(0)?.unsigned_abs() <= MAX_INDEX_STRIDE =>
        {
            Some((stride(0)?, Trust::Modular))
        }
        Op::Select if stride(0) == Some(0) && stride(1) == stride(2) => Some((stride(1)?, trust)),
        _ => None,
    };
    let x = match linear().map(|(stride, trust)| (inst.ty.scalar.sign_extend(stride as u64), trust))
    {
        Some((0, Trust::Exact)) => AlongX::Uniform,
        Some((0, _)) | None => AlongX::Varying,
        Some((stride, trust)) => AlongX::Strided(stride, trust),
    };
    Shape { x, by_row }
}
