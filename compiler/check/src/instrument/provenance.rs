//! The object that a pointer came from, carried beside it.

use cloison_ir::*;

use super::objects::root;
use super::{Copier, HIDDEN, Tracked};
use crate::{UNKNOWN, UNKNOWN_SIZE, UNKNOWN_START, UNWATCHED};

/// All are `i64`s. The offset is counted rather than subtracted, so that private arrays keep their
/// addresses to themselves and can still move into registers.
#[derive(Clone, Copy)]
pub struct Provenance {
    pub offset: Value,
    pub readable: Value,
    pub writable: Value,
    pub object: Value,
}

impl Provenance {
    pub fn parts(self) -> [Value; 4] {
        [self.offset, self.readable, self.writable, self.object]
    }
}

impl From<[Value; 4]> for Provenance {
    fn from([offset, readable, writable, object]: [Value; 4]) -> Self {
        Self { offset, readable, writable, object }
    }
}

impl Copier<'_> {
    pub(super) fn copy_arguments(&mut self) {
        let params = &self.source.blocks[Function::ENTRY].params;
        let mut hidden = params.len();
        for (index, &param) in params.iter().enumerate() {
            let (value, object) = (self.b.param(index), &self.objects.list[index]);
            let provenance = if object.is_pointer_argument {
                let [start, readable, writable, number] =
                    std::array::from_fn(|i| self.b.param(hidden + i));
                hidden += HIDDEN;
                let offset = match object.space {
                    Space::Local => self.int(Type::I64, 0),
                    _ => self.offset_from(value, start),
                };
                Some(Provenance { offset, readable, writable, object: number })
            } else if object.size > 0 {
                Some(self.start_of(index))
            } else {
                self.unknown_provenance(value)
            };
            self.values[param] =
                Some(Tracked { value, poison: self.int(Type::I32, 0), provenance });
        }
    }

    fn offset_from(&mut self, pointer: Value, start: Value) -> Value {
        let address = self.b.cast(CastOp::Bitcast, Type::I64, pointer);
        self.b.binary(BinOp::Sub, address, start)
    }

    fn start_of(&mut self, index: usize) -> Provenance {
        let object = &self.objects.list[index];
        let is_watched = object.space == Space::Local
            || (object.space == Space::Global && object.may_be_written);
        let number = index as u32 | if is_watched { 0 } else { UNWATCHED };
        let writable = if object.space == Space::Constant { 0 } else { object.size };
        [0, object.size, writable, number.into()].map(|bits| self.int(Type::I64, bits)).into()
    }

    pub(super) fn unknown_provenance(&mut self, pointer: Value) -> Option<Provenance> {
        (self.b.ty(pointer) == Type::PTR).then(|| {
            let [start, size, object] =
                [UNKNOWN_START, UNKNOWN_SIZE, UNKNOWN.into()].map(|bits| self.int(Type::I64, bits));
            Provenance {
                offset: self.offset_from(pointer, start),
                readable: size,
                writable: size,
                object,
            }
        })
    }

    pub(super) fn provenance_of(
        &mut self,
        inst: &Inst,
        args: &[Tracked],
        value: Value,
    ) -> Option<Provenance> {
        match inst.op {
            _ if inst.ty != Type::PTR => None,
            Op::SlotAddr(slot) => Some(self.start_of(self.objects.of_slot(slot))),
            Op::GlobalAddr(global) => Some(self.start_of(self.objects.of_global(global))),
            Op::PtrAdd => {
                let base = args[0].provenance?;
                Some(Provenance {
                    offset: self.b.binary(BinOp::Add, base.offset, args[1].value),
                    ..base
                })
            }
            Op::Select => {
                let (a, b) = (args[1].provenance?.parts(), args[2].provenance?.parts());
                Some(std::array::from_fn(|i| self.b.select(args[0].value, a[i], b[i])).into())
            }
            _ => self.unknown_provenance(value),
        }
    }

    /// Whether the built-in functions use this pointer to reach an image, which they do safely.
    pub(super) fn belongs_to_image(&self, pointer: Value) -> bool {
        let mut base = root(self.source, pointer);
        if let Op::Load(_) = self.source.op(base) {
            base = root(self.source, self.source.values[base].args[0]);
        }
        let index = self.source.blocks[Function::ENTRY].params.iter().position(|&it| it == base);
        index
            .map(|index| &self.objects.list[index])
            .is_some_and(|it| !it.is_pointer_argument && it.size == 0)
    }
}
