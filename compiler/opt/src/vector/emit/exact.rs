//! Addresses for checked kernels, without the short cuts that are right only within bounds.

use cloison_ir::*;

use super::address::Addresses;
use super::{Emitter, Parts};
use crate::fold::operands;
use crate::vector::shape::AlongX;

/// The addresses of a tile. Once they are tested, the access must use these and no others.
pub struct Exact {
    pub pointer: Value,
    pub parts: Vec<Addresses>,
    /// Holds if an unsigned index wraps within a row, so that its stride cannot describe it.
    pub is_torn: Option<Value>,
}

impl Emitter<'_> {
    pub(super) fn exact_addresses(&mut self, pointer: Value) -> Exact {
        let (parts, rows) = (0..self.tile.parts(), 0..self.tile.rows);
        let Some(stride) = self.shape(pointer).stride() else {
            let of_part = |part| match self.tile.lanes {
                1 => self.listed(pointer, part),
                _ => self.varying_addresses(pointer, part, true),
            };
            return Exact { pointer, parts: parts.map(of_part).collect(), is_torn: None };
        };
        let (firsts, torn): (Parts, Vec<_>) =
            rows.map(|row| self.exact_first(pointer, row)).unzip();
        let is_torn = torn.into_iter().flatten().reduce(|a, b| self.b.binary(BinOp::Or, a, b));
        let of_part = |part| {
            let distance = stride.wrapping_mul(self.first_lane(part));
            Addresses::Strided(self.advance(firsts[part / self.tile.across], distance), stride)
        };
        Exact { pointer, parts: parts.map(of_part).collect(), is_torn }
    }

    /// The address of each work-item by itself, which is always right.
    pub(super) fn listed_addresses(&mut self, pointer: Value) -> Exact {
        let parts = (0..self.tile.parts()).map(|part| self.listed(pointer, part)).collect();
        Exact { pointer, parts, is_torn: None }
    }

    /// An `i32`, an `i64` or a pointer, as indices from zero.
    pub(super) fn listed(&mut self, value: Value, part: usize) -> Addresses {
        let mut indices = self.vector(value, part);
        if self.inst(value).ty == Type::PTR {
            indices = self.b.cast(CastOp::Bitcast, self.widen(Type::I64), indices);
        }
        Addresses::Indexed { base: self.b.constant(Type::PTR, 0), indices, scale: 1 }
    }

    /// The whole of an unsigned index counts, unless it wraps within the row. That is sound if the
    /// first work-item is off, as in `if (i > 0) a[i - 1]`; the second result holds if it is not.
    fn exact_first(&mut self, pointer: Value, row: usize) -> (Value, Option<Value>) {
        let (mut steps, mut from) = (Parts::new(), pointer);
        while let Some([inner, bytes]) = operands(&self.body.func, from, Op::PtrAdd)
            && self.shape(from).x != AlongX::Uniform
        {
            steps.push(bytes);
            from = inner;
        }
        let usual = self.base(pointer, row);
        let Some(wraps) = self.wraps(&steps, row) else { return (usual, None) };
        let mut exact = self.base(from, row);
        for &bytes in steps.iter().rev() {
            let bytes = self.base(bytes, row);
            exact = self.b.ptr_add(exact, bytes);
        }
        let active = self.part_mask(row * self.tile.across);
        let is_active = self.b.extract(active, 0);
        (self.b.select(wraps, usual, exact), Some(self.b.binary(BinOp::And, wraps, is_active)))
    }

    /// Whether an unsigned index in these offsets wraps within the row. `None` if there is none to see.
    fn wraps(&mut self, offsets: &[Value], row: usize) -> Option<Value> {
        const MAX_STEPS: usize = 32;
        let (mut work, mut any) = (Parts::from_slice(offsets), None);
        for _ in 0..MAX_STEPS {
            work.retain(|value| self.is_cut_short(*value));
            let Some(value) = work.pop() else { return any };
            match self.inst(value) {
                Inst { op: Op::Param, .. } => return None,
                Inst { op: Op::Cast(CastOp::ZExt), args, .. } => {
                    let distance = self.shape(args[0]).stride()? * (self.tile.span() as i64 - 1);
                    let first = self.base(args[0], row);
                    let last = self.advance(first, distance);
                    let order = if distance < 0 { IntCond::Ugt } else { IntCond::Ult };
                    let wraps = self.b.icmp(order, last, first);
                    any = Some(any.map_or(wraps, |any| self.b.binary(BinOp::Or, any, wraps)));
                }
                inst => work.extend_from_slice(&inst.args),
            }
        }
        None
    }
}
