//! The objects that a kernel can point into, and what it may do with each.

use cloison_ir::cfg::Cfg;
use cloison_ir::*;

use crate::Object;

pub struct Objects {
    pub list: Vec<Object>,
    first_slot: usize,
    first_global: usize,
    /// The private arrays that are only reached by adding to their own addresses.
    pub is_direct: Arena<Slot, bool>,
}

/// The pointer that `pointer` is an offset from.
pub fn root(func: &Function, mut pointer: Value) -> Value {
    while func.op(pointer) == Op::PtrAdd {
        pointer = func.values[pointer].args[0];
    }
    pointer
}

impl Objects {
    pub fn of(module: &Module, kernel: &Kernel, func: &Function, cfg: &Cfg) -> Self {
        let object = |kind: &str, name: &str, space, size| Object {
            description: if name.is_empty() {
                format!("an unnamed {kind}")
            } else {
                format!("{kind} '{name}'")
            },
            space,
            size,
            is_pointer_argument: false,
            may_be_written: false,
            escapes: false,
        };
        let argument = |arg: &KernelArg| match arg.kind {
            ArgKind::Pointer(space) => {
                Object { is_pointer_argument: true, ..object("argument", &arg.name, space, 0) }
            }
            ArgKind::Aggregate { size, .. } => {
                object("argument", &arg.name, Space::Private, size.into())
            }
            _ => object("argument", &arg.name, Space::Private, 0),
        };
        let mut list: Vec<_> = kernel.args.iter().map(argument).collect();
        let first_slot = list.len();
        let slot =
            |it: &SlotData| object("private variable", &it.name, Space::Private, it.size.into());
        list.extend(func.slots.items().iter().map(slot));
        let first_global = list.len();
        list.extend(module.globals.items().iter().map(|it| {
            object(&format!("{:?} variable", it.space).to_lowercase(), &it.name, it.space, it.size)
        }));
        let mut objects =
            Self { list, first_slot, first_global, is_direct: func.slots.table(true) };
        objects.survey(func, cfg);
        objects
    }

    pub fn of_slot(&self, slot: Slot) -> usize {
        self.first_slot + slot.index()
    }

    pub fn of_global(&self, global: GlobalId) -> usize {
        self.first_global + global.index()
    }

    fn survey(&mut self, func: &Function, cfg: &Cfg) {
        let (mut written, mut escaped, mut merged) = (Vec::new(), Vec::new(), Vec::new());
        let mut sources = func.values.table(Vec::new());
        for data in cfg.order.iter().map(|&block| &func.blocks[block]) {
            for &value in &data.insts {
                let Inst { op, args, .. } = &func.values[value];
                match op {
                    Op::PtrAdd => sources[value].push(args[0]),
                    Op::Select => {
                        sources[value].extend(&args[1..]);
                        merged.extend(&args[1..]);
                    }
                    Op::Load(_) | Op::Atomic(AtomicOp::Load, ..) | Op::ICmp(_) => {}
                    Op::MemCopy { .. } | Op::MemSet(_) | Op::Atomic(..) => written.push(args[0]),
                    Op::Store(_) => {
                        written.push(args[0]);
                        escaped.push(args[1]);
                    }
                    _ => escaped.extend(args),
                }
            }
            for edge in data.terminator.edges() {
                for (&param, &arg) in func.blocks[edge.target].params.iter().zip(&edge.args) {
                    sources[param].push(arg);
                    merged.push(arg);
                }
            }
        }
        for &pointer in merged.iter().chain(&escaped) {
            if let Op::SlotAddr(slot) = func.op(root(func, pointer)) {
                self.is_direct[slot] = false;
            }
        }
        for index in self.reached(func, &sources, written) {
            self.list[index].may_be_written = true;
        }
        for index in self.reached(func, &sources, escaped) {
            (self.list[index].may_be_written, self.list[index].escapes) = (true, true);
        }
    }

    /// The objects that these values may point into.
    fn reached(
        &self,
        func: &Function,
        sources: &Arena<Value, Vec<Value>>,
        mut work: Vec<Value>,
    ) -> Vec<usize> {
        let (mut seen, mut found) = (func.values.table(false), Vec::new());
        while let Some(value) = work.pop() {
            if func.ty(value) != Type::PTR || std::mem::replace(&mut seen[value], true) {
                continue;
            }
            work.extend(&sources[value]);
            found.extend(match func.op(value) {
                Op::SlotAddr(slot) => Some(self.of_slot(slot)),
                Op::GlobalAddr(global) => Some(self.of_global(global)),
                _ => func.blocks[Function::ENTRY].params.iter().position(|&param| param == value),
            });
        }
        found
    }
}
