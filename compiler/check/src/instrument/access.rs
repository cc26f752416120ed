//! Guards each access to memory, and shows those of shared memory to the runtime.

use cloison_ir::*;

use super::provenance::Provenance;
use super::{Copier, Tracked};
use crate::{Event, Touch, UNWATCHED};

/// One range of memory that an instruction touches.
struct Range {
    provenance: Provenance,
    touch: Touch,
    space: Space,
    length: Value,
}

impl Copier<'_> {
    pub(super) fn copy_access(&mut self, inst: &Inst, args: &[Tracked]) -> Tracked {
        let clean = self.int(Type::I32, 0);
        if self.belongs_to_image(inst.args[0]) {
            let value = self.repeat(inst, args);
            return Tracked { value, poison: clean, provenance: self.unknown_provenance(value) };
        }
        self.require_initialised(args[0].poison, "takes an address from");
        if let Op::Store(Access { space: Space::Global, .. }) = inst.op {
            self.require_initialised(args[1].poison, "writes to global memory");
        }
        // A suppressed load gives zero.
        let (next, poison) = (self.b.new_block(), self.b.new_var(Type::I32));
        let result = (!inst.ty.is_void()).then(|| self.b.new_var(inst.ty));
        self.b.set(poison, clean);
        if let Some(result) = result {
            let zero = self.int(inst.ty, 0);
            self.b.set(result, zero);
        }
        let ranges = self.ranges(inst, args);
        // Shadows must not be indexed out of bounds, whether or not that is reported.
        if self.checks.bounds || self.checks.shadows_memory() {
            ranges.iter().for_each(|range| self.guard(range, next));
        }
        for range in
            ranges.iter().filter(|range| !matches!(range.space, Space::Private | Space::Constant))
        {
            self.watch(range, matches!(inst.op, Op::Store(_)).then(|| args[1]), poison);
        }
        if let Some(read) = self.update_shadow(inst, args) {
            self.b.set(poison, read);
        }
        let done = self.repeat(inst, args);
        result.inspect(|&result| self.b.set(result, done));
        self.b.jump(next);
        self.b.switch_to(next);
        let value = result.map_or(done, |result| self.b.get(result));
        Tracked { value, poison: self.b.get(poison), provenance: self.unknown_provenance(value) }
    }

    fn ranges(&mut self, inst: &Inst, args: &[Tracked]) -> Vec<Range> {
        let data = if inst.ty.is_void() { self.b.ty(args[1].value) } else { inst.ty };
        let size = Some(data.bytes());
        let parts = match inst.op {
            Op::Load(access) => vec![(0, access, false, size)],
            Op::Store(access) => vec![(0, access, true, size)],
            Op::Atomic(op, space, _) => {
                vec![(0, Access::new(space, data.bytes()), op != AtomicOp::Load, size)]
            }
            Op::MemCopy { to, from } => vec![(1, from, false, None), (0, to, true, None)],
            Op::MemSet(access) => vec![(0, access, true, None)],
            _ => Vec::new(),
        };
        let range = |(index, access, writes, size): (usize, Access, bool, Option<u32>)| {
            let align = 1 << access.align_log2.min(abi::MAX_ALIGN.ilog2() as u8);
            Some(Range {
                provenance: args[index].provenance?,
                touch: Touch { writes, is_atomic: matches!(inst.op, Op::Atomic(..)), size, align },
                space: access.space,
                length: size.map_or_else(|| args[2].value, |size| self.int(Type::I64, size.into())),
            })
        };
        parts.into_iter().filter_map(range).collect()
    }

    /// Goes on only if the access is sound; else reports it and jumps to `skip`.
    fn guard(&mut self, &Range { provenance: it, touch, length, .. }: &Range, skip: Block) {
        // Offsets below `end` are in bounds. All but the last comparison is the same for every access.
        let size = if touch.writes { it.writable } else { it.readable };
        let [zero, one] = [0, 1].map(|bits| self.int(Type::I64, bits));
        let (spare, fits) =
            (self.b.binary(BinOp::Sub, size, length), self.b.icmp(IntCond::Ule, length, size));
        let end = self.b.binary(BinOp::Add, spare, one);
        let end = self.b.select(fits, end, zero);
        let mut is_sound = self.b.icmp(IntCond::Ult, it.offset, end);
        if touch.align > 1 && self.checks.bounds {
            let mask = self.int(Type::I64, (touch.align - 1).into());
            // From the object's start, since host memory behind a buffer need not be aligned.
            let low = self.b.binary(BinOp::And, it.offset, mask);
            let is_aligned = self.b.icmp(IntCond::Eq, low, zero);
            is_sound = self.b.binary(BinOp::And, is_sound, is_aligned);
        }
        let (sound, faulty) = (self.b.new_block(), self.b.new_block());
        self.b.branch(is_sound, sound, faulty);
        self.b.switch_to(faulty);
        self.b.func.blocks[faulty].cold = true;
        if self.checks.bounds {
            let site = self.site(Event::Fault(touch));
            self.call(site, &[it.object, it.offset, length]);
        }
        self.b.jump(skip);
        self.b.switch_to(sound);
    }

    fn watch(&mut self, range: &Range, stored: Option<Tracked>, poison: Var) {
        if !self.checks.shadows_memory() {
            return;
        }
        let Provenance { object, offset, .. } = range.provenance;
        let (watched, next, limit) =
            (self.b.new_block(), self.b.new_block(), self.int(Type::I64, UNWATCHED.into()));
        let is_watched = self.b.icmp(IntCond::Ult, object, limit);
        self.b.branch(is_watched, watched, next);
        self.b.switch_to(watched);
        let detail = stored.map_or(range.length, |stored| self.summary(stored));
        let site = self.site(Event::Access(range.touch));
        let answer = self.call(site, &[object, offset, detail]);
        if self.checks.uninitialised && range.touch.size.is_some() && stored.is_none() {
            let is_uninitialised = self.is_nonzero(answer);
            let read = self.poison_if(is_uninitialised);
            self.b.set(poison, read);
        }
        self.b.jump(next);
        self.b.switch_to(next);
    }

    /// A hash of a stored value, above a bit that says whether it is uninitialised.
    fn summary(&mut self, stored: Tracked) -> Value {
        let ty = self.b.ty(stored.value);
        let ints = ty.with_scalar(Scalar::int_of_bits(ty.scalar.bits()).unwrap_or(Scalar::I8));
        let bits = if ints == ty {
            stored.value
        } else {
            self.b.cast(CastOp::Bitcast, ints, stored.value)
        };
        let factor = self.int(Type::I64, 0x9e37_79b9_7f4a_7c15 << 1);
        let mut hash = self.int(Type::I64, 0);
        for lane in 0..ty.lanes {
            let lane = self.b.extract(bits, lane);
            let lane = self.b.resize_int(lane, Scalar::I64, false);
            let mixed = self.b.binary(BinOp::Xor, hash, lane);
            hash = self.b.binary(BinOp::Mul, mixed, factor);
        }
        let is_poison = self.is_nonzero(stored.poison);
        let flag = self.b.resize_int(is_poison, Scalar::I64, false);
        self.b.binary(BinOp::Or, hash, flag)
    }
}
