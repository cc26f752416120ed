//! Loads and stores. A vector of the source counts as one value for each of its lanes, its fields.

use cloison_ir::{
    Access, BinOp, CastOp, Inst, IntCond, Op, Scalar, Space, Type, UnOp, Value, Values,
};

use super::address::Addresses;
use super::{Emitter, Wide};
use crate::vector::shape::AlongX;
use crate::vector::{Body, Gang};

/// Loading whole vectors and shuffling beats single loads up to this many elements a work-item.
const MAX_SPARSENESS: i64 = 4;

/// Counting each vector's.
const MANY_GATHERS: usize = 16;

/// How the work-items of a vector lie in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Adjacent,
    /// Close enough for whole vectors and shuffles, when all work-items are active.
    Dense,
    /// Each work-item has 32-bit fields that move four at a time, when all are active.
    Quads,
    Scattered,
}

impl Pattern {
    pub fn of(ty: Type, stride: Option<i64>, lanes: u8, is_store: bool) -> Self {
        let size = i64::from(ty.scalar.bytes());
        let fields = i64::from(ty.lanes);
        let elements = stride.filter(|stride| stride % size == 0).map_or(0, |stride| stride / size);
        // A store must not write the gaps.
        let most = if is_store { fields } else { MAX_SPARSENESS.max(fields) };
        match elements.unsigned_abs() as i64 {
            1 if elements == 1 && fields == 1 => Self::Adjacent,
            _ if size == 4 && fields >= 3 && lanes.is_multiple_of(4) => Self::Quads,
            step if (fields..=most).contains(&step) => Self::Dense,
            _ => Self::Scattered,
        }
    }
}

impl Emitter<'_> {
    pub(super) fn part_mask(&mut self, part: usize) -> Value {
        match &self.mask {
            Some(mask) => mask[part],
            None => self.b.constant(self.widen(Type::BOOL), 1),
        }
    }

    pub(super) fn load_fields(&mut self, value: Value, access: Access) -> Vec<Wide> {
        let inst = self.inst(value);
        let (pointer, shape) = (inst.args[0], self.shape(value));
        let (ty, fields) =
            if self.gang.lanes > 1 { (inst.ty.lane(), inst.ty.lanes.into()) } else { (inst.ty, 1) };
        let mut wides = vec![Wide::default(); fields];
        if shape.x == AlongX::Uniform {
            for row in 0..self.rows(shape) {
                let address = self.row_address(pointer, row, shape.by_row);
                for (field, wide) in (0..).zip(&mut wides) {
                    let address = self.b.ptr_offset(address, field * i64::from(ty.bytes()));
                    wide.bases.push(self.b.load(ty, address, access));
                }
            }
        } else {
            let pattern =
                Pattern::of(inst.ty, self.shape(pointer).stride(), self.gang.lanes, false);
            let parts = self.layout(shape).1;
            let runs = self.runs_of(inst);
            let load_apart = |this: &mut Self| {
                this.with_addresses(pointer, |this| {
                    (0..parts)
                        .flat_map(|part| this.load_part(inst, access, pattern, part))
                        .collect()
                })
            };
            let is_cheap_masked = runs.is_some_and(|runs| self.can_mask(runs, ty))
                || self.context.target.masked_memory
                    && pattern == Pattern::Adjacent
                    && ty.bytes() >= 4
                || runs.is_none() && self.gathers_either_way(pointer, inst.ty);
            let load_all = |this: &mut Self| match runs {
                Some(runs) if is_cheap_masked || this.mask.is_none() => {
                    this.access_runs(inst, access, runs, parts, load_apart)
                }
                _ => load_apart(this),
            };
            let vectors =
                if is_cheap_masked { load_all(self) } else { self.unmasked_if_possible(load_all) };
            vectors
                .into_iter()
                .enumerate()
                .for_each(|(index, vector)| wides[index % fields].vectors.push(vector));
            if pattern == Pattern::Scattered && runs.is_none() {
                self.remark("this load is a gather: neighbouring work-items read far apart, or at addresses that are not known to be adjacent");
            }
        }
        wides
    }

    /// A masked gather or scatter has a second copy, for when all are active. That gains little if it
    /// is one instruction either way, and many such copies take most of the back end's time.
    pub(super) fn has_many_gathers(&self) -> bool {
        let Body { func, loop_info, .. } = self.body;
        let blocks = loop_info.order.iter().filter(|&&block| self.divergence.is_masked(block));
        let insts = blocks.flat_map(|&block| &func.blocks[block].insts).map(|&it| self.inst(it));
        let gathers = insts.filter(|it| {
            matches!(it.op, Op::Load(_) | Op::Store(_)) && self.shape(it.args[0]).stride().is_none()
        });
        self.context.target.masked_gathers && gathers.count() * self.gang.parts() >= MANY_GATHERS
    }

    fn gathers_either_way(&self, pointer: Value, ty: Type) -> bool {
        let is_wide_scalar = !ty.is_vector() && ty.bytes() >= 4;
        self.keeps_masks && is_wide_scalar && self.shape(pointer).stride().is_none()
    }

    /// A load of several fields has no value of its own: they are kept for the `Extract`s behind it.
    pub(super) fn keep_fields(&mut self, value: Value, mut fields: Vec<Wide>) -> Wide {
        if fields.len() == 1 {
            return fields.remove(0);
        }
        self.loaded.insert(value, fields);
        Wide::default()
    }

    /// The address of a uniform access. A row with no active work-item may hold any address, so it
    /// is given spare scratch memory instead.
    fn row_address(&mut self, pointer: Value, row: usize, by_row: bool) -> Value {
        let address = self.base(pointer, row);
        if self.mask.is_none() || !by_row {
            return address;
        }
        let anybody = self.any_active(row * self.gang.interleave..(row + 1) * self.gang.interleave);
        self.b.select(anybody, address, self.context.spare)
    }

    /// One vector for each field.
    fn load_part(
        &mut self,
        inst: &Inst,
        access: Access,
        pattern: Pattern,
        part: usize,
    ) -> Vec<Value> {
        let addresses = self.addresses(inst.args[0], part);
        let (field, mask) = (inst.ty.lane(), self.part_mask(part));
        let wide = self.widen(field);
        match (pattern, addresses, self.mask.is_some()) {
            (_, Addresses::Strided(first, _), _) if self.gang.lanes == 1 => {
                vec![self.b.load(inst.ty, first, access)]
            }
            (Pattern::Adjacent, Addresses::Strided(first, _), false) => {
                vec![self.b.load(wide, first, access)]
            }
            (Pattern::Adjacent, Addresses::Strided(first, _), true) => {
                vec![self.b.emit(Op::MaskedLoad(access), wide, &[first, mask])]
            }
            (Pattern::Dense, Addresses::Strided(first, stride), false) => {
                self.load_dense(inst.ty, first, stride, access)
            }
            (Pattern::Quads, _, false) => self.load_quads(inst.ty, addresses, access),
            (_, _, is_masked) => {
                let load_field = |index: u8| {
                    let offset = i64::from(index) * i64::from(field.bytes());
                    if is_masked || matches!(addresses, Addresses::Indexed { .. }) {
                        let (base, indices, scale) = self.gather_operands(addresses, offset);
                        return self.b.emit(
                            Op::Gather { access, scale },
                            wide,
                            &[base, indices, mask],
                        );
                    }
                    let load_lane = |lane| {
                        let address = self.lane_address(addresses, lane);
                        let address = self.b.ptr_offset(address, offset);
                        self.b.load(field, address, access)
                    };
                    let lanes: Vec<Value> = (0..wide.lanes).map(load_lane).collect();
                    self.b.build(&lanes)
                };
                (0..inst.ty.lanes).map(load_field).collect()
            }
        }
    }

    pub(super) fn stored_fields(&self, store: &Inst) -> Values {
        let stored = self.inst(store.args[1]);
        let is_taken_apart = stored.ty.is_vector() && self.body.takes_apart(self.gang);
        if is_taken_apart { stored.args.clone() } else { store.args[1..2].into() }
    }

    pub(super) fn store(&mut self, inst: &Inst, access: Access) -> Wide {
        let [pointer, stored] = [inst.args[0], inst.args[1]];
        let ty = self.inst(stored).ty;
        let fields = &self.stored_fields(inst)[..];
        let shapes = || fields.iter().chain([&pointer]).map(|&value| self.shape(value));
        let by_row = shapes().any(|shape| shape.by_row);
        if shapes().all(|shape| shape.x == AlongX::Uniform) {
            for row in 0..if by_row { self.gang.rows } else { 1 } {
                let address = self.row_address(pointer, row, by_row);
                for (index, &field) in (0..).zip(fields) {
                    let (at, value) = (
                        self.b.ptr_offset(address, index * i64::from(ty.scalar.bytes())),
                        self.base(field, row),
                    );
                    self.b.store(at, value, access);
                }
            }
            return Wide::default();
        }
        if self.is_packed() && ty.is_vector() {
            return self.store_packed(pointer, stored, access);
        }
        let has_one_address = self.shape(pointer).x == AlongX::Uniform && self.gang.lanes > 1;
        if has_one_address && !ty.is_vector() && !access.volatile {
            return self.store_last(pointer, stored, access);
        }
        let pattern = Pattern::of(ty, self.shape(pointer).stride(), self.gang.lanes, true);
        let is_own =
            access.space == Space::Local || access.space == Space::Private && self.gang.rows == 1;
        let blends =
            self.mask.is_some() && is_own && pattern == Pattern::Adjacent && !access.volatile;
        let store_parts = |this: &mut Self| {
            for part in 0..this.gang.parts() {
                let vectors: Vec<Value> =
                    fields.iter().map(|&field| this.vector(field, part)).collect();
                match this.addresses(pointer, part) {
                    Addresses::Strided(first, _) if blends => {
                        this.blend_store(first, vectors[0], access, part)
                    }
                    addresses => this.store_part(&vectors, addresses, access, pattern, part),
                }
            }
            Vec::new()
        };
        let store_apart = |this: &mut Self| this.with_addresses(pointer, store_parts);
        let runs = self.runs_of(inst);
        let masks_runs = runs.is_some_and(|runs| self.can_mask(runs, ty));
        let store_all = |this: &mut Self| match runs {
            Some(runs) if masks_runs || this.mask.is_none() => {
                this.access_runs(inst, access, runs, this.gang.parts(), store_apart)
            }
            _ => store_apart(this),
        };
        // Before AVX-512, a masked store costs many plain ones.
        let target = self.context.target;
        let is_cheap_masked = target.masked_memory
            && target.vector_bits >= 512
            && (pattern == Pattern::Adjacent || masks_runs)
            && ty.scalar != Scalar::I8;
        if blends || is_cheap_masked || runs.is_none() && self.gathers_either_way(pointer, ty) {
            store_all(self);
        } else {
            self.unmasked_if_possible(store_all);
        }
        if pattern == Pattern::Scattered && runs.is_none() {
            self.remark("this store is a scatter: neighbouring work-items write far apart, or at addresses that are not known to be adjacent");
        }
        Wide::default()
    }

    /// Where a row stores to one address, only its last active work-item need do so.
    fn store_last(&mut self, pointer: Value, stored: Value, access: Access) -> Wide {
        let Gang { lanes, interleave, rows } = self.gang;
        for row in 0..rows {
            let parts = row * interleave..(row + 1) * interleave;
            let vectors: Vec<Value> = parts.map(|part| self.vector(stored, part)).collect();
            let last = match self.mask.clone() {
                None => self.b.extract(vectors[interleave - 1], lanes - 1),
                Some(mask) => {
                    let active = self.row_bits(&mask, row);
                    // In an idle row this picks any lane, for a store to spare memory.
                    let idle = self.b.unary(UnOp::Clz, active);
                    let lane = self.b.unary(UnOp::Not, idle);
                    let lane = self.b.resize_int(lane, Scalar::I32, false);
                    self.pick_lane(&vectors, lane)
                }
            };
            let address = self.row_address(pointer, row, rows > 1);
            self.b.store(address, last, access);
        }
        Wide::default()
    }

    /// No other thread sees scratch memory, so the lanes that are off can be written back unchanged.
    fn blend_store(&mut self, first: Value, new: Value, access: Access, part: usize) {
        debug_assert!(matches!(access.space, Space::Local | Space::Private));
        let mask = self.part_mask(part);
        // In local memory, those lanes may lie anywhere.
        let join = (access.space == Space::Local).then(|| {
            let [at, start, end] = [first, self.context.scratch, self.context.spare]
                .map(|pointer| self.b.cast(CastOp::Bitcast, Type::I64, pointer));
            let [offset, room] = [at, end].map(|address| self.b.binary(BinOp::Sub, address, start));
            let is_inside = self.b.icmp(IntCond::Ule, offset, room);
            let [inside, outside, join] =
                [self.b.new_block(), self.b.new_block(), self.b.new_block()];
            self.b.branch(is_inside, inside, outside);
            self.b.func.blocks[outside].cold = true;
            self.b.switch_to(outside);
            self.b.emit(Op::MaskedStore(access), Type::VOID, &[first, new, mask]);
            self.b.jump(join);
            self.b.switch_to(inside);
            join
        });
        let old = self.b.load(self.b.ty(new), first, access);
        let blended = self.b.select(mask, new, old);
        self.b.store(first, blended, access);
        if let Some(join) = join {
            self.b.jump(join);
            self.b.switch_to(join);
        }
    }

    fn store_part(
        &mut self,
        fields: &[Value],
        addresses: Addresses,
        access: Access,
        pattern: Pattern,
        part: usize,
    ) {
        let mask = self.part_mask(part);
        match (pattern, addresses, self.mask.is_some()) {
            (_, Addresses::Strided(first, _), _) if self.gang.lanes == 1 => {
                self.b.store(first, fields[0], access)
            }
            (Pattern::Adjacent, Addresses::Strided(first, _), false) => {
                self.b.store(first, fields[0], access)
            }
            (Pattern::Adjacent, Addresses::Strided(first, _), true) => {
                self.b.emit(Op::MaskedStore(access), Type::VOID, &[first, fields[0], mask]);
            }
            (Pattern::Dense, Addresses::Strided(first, stride), false) => {
                self.store_dense(fields, first, stride, access)
            }
            (Pattern::Quads, _, false) => self.store_quads(fields, addresses, access),
            (_, _, is_masked) => {
                for (index, &field) in (0..).zip(fields) {
                    let offset = index * i64::from(self.b.ty(field).scalar.bytes());
                    if is_masked || matches!(addresses, Addresses::Indexed { .. }) {
                        let (base, indices, scale) = self.gather_operands(addresses, offset);
                        self.b.emit(
                            Op::Scatter { access, scale },
                            Type::VOID,
                            &[base, indices, field, mask],
                        );
                        continue;
                    }
                    for lane in 0..self.gang.lanes {
                        let address = self.lane_address(addresses, lane);
                        let (address, value) =
                            (self.b.ptr_offset(address, offset), self.b.extract(field, lane));
                        self.b.store(address, value, access);
                    }
                }
            }
        }
    }
}
