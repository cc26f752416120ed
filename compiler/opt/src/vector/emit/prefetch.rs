//! Software prefetches, one for each cache line that a row of the gang covers.

use cloison_ir::{BinOp, Op, Scalar, Type, Value};

use super::address::Addresses;
use super::{Emitter, Wide};
use crate::vector::CACHE_LINE;
use crate::vector::long_steps::Step;

/// Enough short iterations to cover a miss in the second-level cache.
const ITERATIONS_AHEAD: i64 = 8;

impl Emitter<'_> {
    /// Does nothing unless the gang's addresses are close together.
    pub(super) fn prefetch(&mut self, pointer: Value) -> Wide {
        let shape = self.shape(pointer);
        if let Some(stride) = shape.dense_stride() {
            for row in 0..self.rows(shape) {
                let first = self.base(pointer, row);
                self.prefetch_row(first, stride);
            }
        }
        Wide::default()
    }

    /// For the gang after the next, or for a later one if gangs are narrow.
    pub(super) fn prefetch_later_gang(&mut self, pointer: Value) {
        let bytes = self.shape(pointer).stride().unwrap_or(0) * self.gang.span() as i64;
        let ahead = self.b.constant(Type::I64, (2 * bytes).max(4 * CACHE_LINE) as u64);
        self.prefetch_ahead(pointer, ahead);
    }

    pub(super) fn prefetch_later_iteration(&mut self, pointer: Value, step: &Step) {
        let bytes = step.constant.wrapping_mul(ITERATIONS_AHEAD);
        let mut ahead = self.b.constant(Type::I64, bytes as u64);
        for &factor in &step.factors {
            let factor = self.base(factor, 0);
            let factor = self.b.resize_int(factor, Scalar::I64, true);
            ahead = self.b.binary(BinOp::Mul, ahead, factor);
        }
        self.prefetch_ahead(pointer, ahead);
    }

    fn prefetch_ahead(&mut self, pointer: Value, bytes: Value) {
        let Some(strided) = self.strided_addresses(pointer, false) else { return };
        let rows = strided.parts.into_iter().step_by(self.gang.interleave);
        for addresses in rows.take(self.rows(self.shape(pointer))) {
            let Addresses::Strided(first, stride) = addresses else { continue };
            let first = self.b.ptr_add(first, bytes);
            self.prefetch_row(first, stride);
        }
    }

    fn prefetch_row(&mut self, first: Value, stride: i64) {
        for offset in (0..stride * self.gang.span() as i64).step_by(CACHE_LINE as usize) {
            let line = self.b.ptr_offset(first, offset);
            self.b.emit(Op::Prefetch, Type::VOID, &[line]);
        }
    }
}
