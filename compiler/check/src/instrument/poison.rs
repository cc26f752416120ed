//! Follows uninitialised values to where they matter. A vector counts only if all of it is
//! uninitialised, and a copy of memory never does, so padding raises no alarm.

use cloison_ir::*;

use super::objects::root;
use super::{Copier, Tracked};
use crate::Event;

const SHADOW: Access = Access::new(Space::Private, 1);

impl Copier<'_> {
    pub(super) fn poison_of(&mut self, inst: &Inst, args: &[Tracked]) -> Value {
        let clean = self.int(Type::I32, 0);
        let (op, args) = match inst.op {
            _ if !self.checks.uninitialised => return clean,
            Op::Select if !self.b.ty(args[0].value).is_vector() => {
                let chosen = self.b.select(args[0].value, args[1].poison, args[2].poison);
                return self.b.binary(BinOp::UMax, args[0].poison, chosen);
            }
            Op::Select => (BinOp::UMin, &args[1..]),
            // One operand may mask the other, as when the parts of a union are put together.
            Op::Binary(BinOp::And | BinOp::Or)
                if args.iter().all(|it| self.b.func.as_const(it.value).is_none()) =>
            {
                (BinOp::UMin, args)
            }
            Op::Binary(BinOp::Or) | Op::Build | Op::Insert(_) | Op::Shuffle(_) => {
                (BinOp::UMin, args)
            }
            op if op.is_pure() => (BinOp::UMax, args),
            _ => return clean,
        };
        let poisons = args.iter().map(|arg| arg.poison);
        poisons.reduce(|a, b| if a == b { a } else { self.b.binary(op, a, b) }).unwrap_or(clean)
    }

    pub(super) fn require_initialised(&mut self, poison: Value, how: &'static str) {
        if self.checks.uninitialised && self.b.func.as_const(poison) != Some(0) {
            let (is_faulty, origin) =
                (self.is_nonzero(poison), self.b.resize_int(poison, Scalar::I64, false));
            self.report_if(is_faulty, Event::Use(how), &[origin]);
        }
    }

    /// The poison of a read at the place in hand.
    pub(super) fn poison_if(&mut self, is_uninitialised: Value) -> Value {
        let [origin, clean] =
            [self.site(Event::Origin) + 1, 0].map(|bits| self.int(Type::I32, bits));
        self.b.select(is_uninitialised, origin, clean)
    }

    pub(super) fn make_shadows(&mut self) {
        for (slot, data) in self.source.slots.iter() {
            if self.checks.uninitialised && self.objects.is_direct[slot] {
                let shadow = self.b.new_slot("", data.size, data.align);
                let address = self.b.slot_addr(shadow);
                let args =
                    [address, self.int(Type::I8, 0xff), self.int(Type::I64, data.size.into())];
                self.b.emit(Op::MemSet(SHADOW), Type::VOID, &args);
                self.shadows[slot] = Some(address);
            }
        }
    }

    /// The address in a private array's shadow that matches an operand.
    fn shadow(&mut self, inst: &Inst, args: &[Tracked], index: usize) -> Option<Value> {
        let Op::SlotAddr(slot) = self.source.op(root(self.source, inst.args[index])) else {
            return None;
        };
        Some(self.b.ptr_add(self.shadows[slot]?, args[index].provenance?.offset))
    }

    /// Repeats an access to a private array on its shadow. Gives the poison of a load.
    pub(super) fn update_shadow(&mut self, inst: &Inst, args: &[Tracked]) -> Option<Value> {
        let address = self.shadow(inst, args, 0)?;
        let as_ints =
            |ty: Type| ty.with_scalar(Scalar::int_of_bits(ty.scalar.bits()).unwrap_or(Scalar::I8));
        match inst.op {
            Op::Load(access) => {
                let ty = as_ints(inst.ty);
                let (marks, all) =
                    (self.b.load(ty, address, access), self.int(ty.lane(), u64::MAX));
                let common = self.reduce(BinOp::And, marks);
                let is_uninitialised = self.b.icmp(IntCond::Eq, common, all);
                return Some(self.poison_if(is_uninitialised));
            }
            Op::Store(access) => {
                let (ty, is_poison) =
                    (as_ints(self.b.ty(args[1].value)), self.is_nonzero(args[1].poison));
                let mark = self.b.cast(CastOp::SExt, ty.lane(), is_poison);
                let marks = self.b.splat(mark, ty.lanes);
                self.b.store(address, marks, access);
            }
            Op::MemCopy { .. } | Op::MemSet(_) => {
                let (op, second) = match self.shadow(inst, args, 1) {
                    Some(from) => (inst.op, from),
                    None => (Op::MemSet(SHADOW), self.int(Type::I8, 0)),
                };
                self.b.emit(op, Type::VOID, &[address, second, args[2].value]);
            }
            _ => {}
        }
        None
    }
}
