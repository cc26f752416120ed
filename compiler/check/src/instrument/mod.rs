//! Copies a kernel, with its calls inlined, and adds the checks.

mod access;
mod images;
mod objects;
mod poison;
mod provenance;

use cloison_ir::cfg::Cfg;
use cloison_ir::*;

use crate::{Checks, Event, ITEM_BITS, Legend, Reach, Site};
use objects::Objects;
use provenance::Provenance;

/// The hidden `i64` arguments for each pointer argument: the object's start, its readable and
/// writable sizes, and its number.
const HIDDEN: usize = 4;

/// A module whose only kernel is the checked form of `kernel`, with the same program data.
pub fn instrument(
    module: &Module,
    kernel: &Kernel,
    bindings: &[Option<u32>],
    checks: Checks,
) -> Result<(Module, Legend), cloison_opt::Error> {
    let mut module = module.clone();
    let mut sites = vec![Site { event: Event::Origin, loc: Loc::default() }];
    if checks.bounds {
        images::mark_accesses(&mut module, &mut sites);
    }
    let source = cloison_opt::flatten(&module, kernel, bindings)?;
    let cfg = Cfg::of(&source);
    let objects = Objects::of(&module, kernel, &source, &cfg);

    let (mut kernel, mut params) = (kernel.clone(), source.params.clone());
    for _ in 0..HIDDEN * objects.list.iter().filter(|it| it.is_pointer_argument).count() {
        params.push(Type::I64);
        kernel.args.push(KernelArg {
            name: String::new(),
            type_name: String::new(),
            kind: ArgKind::Value { size: 8 },
            is_const: false,
            is_restrict: false,
            is_volatile: false,
        });
    }
    let mut b =
        Builder::new(Function::declare(&*source.name, Linkage::Internal, &params, Type::VOID));
    b.func.slots = source.slots.clone();
    let mut copier = Copier {
        blocks: source.blocks.ids().map(|_| b.new_block()).collect(),
        values: source.values.table(None),
        shadows: source.slots.table(None),
        source: &source,
        objects: &objects,
        checks,
        sites,
        b,
    };
    copier.copy(&cfg);
    let Copier { b, sites, .. } = copier;

    kernel.function = module.functions.push(b.finish());
    module.kernels = vec![kernel];
    let legend = Legend {
        checks,
        files: module.files.clone(),
        sites,
        objects: objects.list,
        synchronises: reach_of_atomics(&source),
        has_sub_group_barriers: source.insts().any(|it| source.op(it) == Op::SubGroupBarrier),
    };
    Ok((module, legend))
}

/// An atomic orders other accesses only if its result is used, and something acts as a fence.
fn reach_of_atomics(func: &Function) -> Reach {
    let operands = func.insts().flat_map(|inst| func.values[inst].args.iter().copied());
    let mut used = operands.chain(func.blocks.items().iter().flat_map(|it| it.terminator.values()));
    if !used.any(|value| matches!(func.op(value), Op::Atomic(..))) {
        return Reach::Nothing;
    }
    func.insts().fold(Reach::Nothing, |reach, inst| match func.op(inst) {
        Op::Fence(_) | Op::Atomic(_, _, Ordering::AcqRel | Ordering::SeqCst) => Reach::Everything,
        Op::Barrier if reach == Reach::Nothing => Reach::OtherGroups,
        _ => reach,
    })
}

/// A value of the new function, and what is carried beside it.
#[derive(Clone, Copy)]
struct Tracked {
    value: Value,
    /// An `i32`: 0 if it is initialised, else 1 more than the site of the read that it comes from.
    poison: Value,
    /// Of a pointer.
    provenance: Option<Provenance>,
}

struct Copier<'a> {
    source: &'a Function,
    objects: &'a Objects,
    checks: Checks,
    b: Builder,
    sites: Vec<Site>,
    blocks: Arena<Block, Block>,
    values: Arena<Value, Option<Tracked>>,
    /// For each private array, one whose bytes are non-zero where its own are uninitialised.
    shadows: Arena<Slot, Option<Value>>,
}

impl Copier<'_> {
    fn copy(&mut self, cfg: &Cfg) {
        let source = self.source;
        self.copy_arguments();
        self.make_shadows();
        self.b.jump(self.blocks[Function::ENTRY]);
        for &block in &cfg.order[1..] {
            for &param in &source.blocks[block].params {
                let ty = source.ty(param);
                let mut add = |ty| self.b.func.add_param(self.blocks[block], ty);
                let (value, poison) = (add(ty), add(Type::I32));
                let provenance =
                    (ty == Type::PTR).then(|| Provenance::from([Type::I64; 4].map(add)));
                self.values[param] = Some(Tracked { value, poison, provenance });
            }
        }
        for &block in &cfg.order {
            self.b.switch_to(self.blocks[block]);
            for &value in &source.blocks[block].insts {
                self.b.loc = source.values[value].loc;
                self.values[value] = Some(self.copy_inst(&source.values[value]));
            }
            self.copy_terminator(&source.blocks[block].terminator);
        }
    }

    fn get(&mut self, value: Value) -> Tracked {
        self.values[value].unwrap_or_else(|| {
            let Inst { op, ty, .. } = self.source.values[value];
            let poison = self.int(Type::I32, (op == Op::Undef && self.checks.uninitialised).into());
            // A wild pointer would get past the checks.
            let op = if op == Op::Undef { Op::Const(0) } else { op };
            let value = self.b.func.intern(op, ty);
            Tracked { value, poison, provenance: self.unknown_provenance(value) }
        })
    }

    fn int(&mut self, ty: Type, bits: u64) -> Value {
        self.b.constant(ty, bits)
    }

    fn is_nonzero(&mut self, value: Value) -> Value {
        let zero = self.int(self.b.ty(value), 0);
        self.b.icmp(IntCond::Ne, value, zero)
    }

    fn reduce(&mut self, op: BinOp, vector: Value) -> Value {
        (1..self.b.ty(vector).lanes).fold(self.b.extract(vector, 0), |total, lane| {
            let next = self.b.extract(vector, lane);
            self.b.binary(op, total, next)
        })
    }

    /// The instruction itself, on new operands.
    fn repeat(&mut self, inst: &Inst, args: &[Tracked]) -> Value {
        let args = args.iter().map(|arg| arg.value).collect();
        self.b.func.append(self.b.block, Inst { args, ..*inst })
    }

    fn copy_inst(&mut self, inst: &Inst) -> Tracked {
        let args: Vec<Tracked> = inst.args.iter().map(|&arg| self.get(arg)).collect();
        let value = match inst.op {
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::MemCopy { .. } | Op::MemSet(_) => {
                return self.copy_access(inst, &args);
            }
            Op::CallHost(HostFn::Check) => self.check_image(inst, &args),
            Op::Barrier if self.checks.barriers || self.checks.races => self.barrier(),
            Op::Binary(BinOp::SDiv | BinOp::UDiv | BinOp::SRem | BinOp::URem)
                if self.checks.division =>
            {
                let is_nonzero = self.is_nonzero(args[1].value);
                let all = self.reduce(BinOp::And, is_nonzero);
                let is_faulty = self.b.unary(UnOp::Not, all);
                self.report_if(is_faulty, Event::Division, &[]);
                self.repeat(inst, &args)
            }
            _ => self.repeat(inst, &args),
        };
        Tracked {
            value,
            poison: self.poison_of(inst, &args),
            provenance: self.provenance_of(inst, &args, value),
        }
    }

    fn copy_terminator(&mut self, terminator: &Terminator) {
        let mut terminator = terminator.clone();
        if let Terminator::Branch(condition, _) = &mut terminator {
            let loc = self.source.values[*condition].loc;
            self.b.loc = if loc.line == 0 { self.b.loc } else { loc };
            let tracked = self.get(*condition);
            self.require_initialised(tracked.poison, "branches on");
            *condition = tracked.value;
        }
        for edge in terminator.edges_mut() {
            edge.target = self.blocks[edge.target];
            for arg in std::mem::take(&mut edge.args) {
                let Tracked { value, poison, provenance } = self.get(arg);
                edge.args.extend([value, poison]);
                edge.args.extend(provenance.into_iter().flat_map(Provenance::parts));
            }
        }
        self.b.terminate(terminator);
    }

    /// Only the work-items that came to a barrier go on from it, since the others have no state.
    fn barrier(&mut self) -> Value {
        let (arrive, resume) = (self.site(Event::Arrive), self.site(Event::Resume));
        self.call(arrive, &[]);
        let barrier = self.b.emit(Op::Barrier, Type::VOID, &[]);
        let answer = self.call(resume, &[]);
        let (has_arrived, next, leave) =
            (self.is_nonzero(answer), self.b.new_block(), self.b.new_block());
        self.b.branch(has_arrived, next, leave);
        self.b.switch_to(leave);
        self.b.ret(None);
        self.b.switch_to(next);
        barrier
    }

    fn site(&mut self, event: Event) -> u64 {
        self.sites.push(Site { event, loc: self.b.loc });
        self.sites.len() as u64 - 1
    }

    /// Calls the runtime with up to three `i64`s; see [`crate::Call`].
    fn call(&mut self, site: u64, details: &[Value]) -> Value {
        let mut query =
            |query, dimension| self.b.emit(Op::WorkItem(query, dimension), Type::I64, &[]);
        let [x, y, z] = [0, 1, 2].map(|dimension| query(Query::GroupId, dimension));
        let [columns, rows] = [0, 1].map(|dimension| query(Query::NumGroups, dimension));
        let member = query(Query::LocalLinearId, 0);
        let most = self.int(Type::I64, 1 << ITEM_BITS);
        let item =
            [(rows, y), (columns, x), (most, member)].into_iter().fold(z, |outer, (count, id)| {
                let first = self.b.binary(BinOp::Mul, outer, count);
                self.b.binary(BinOp::Add, first, id)
            });
        let mut args = [&[self.int(Type::I64, site), item], details].concat();
        args.resize(HostFn::Check.signature().0.len(), self.int(Type::I64, 0));
        self.b.emit(Op::CallHost(HostFn::Check), Type::I32, &args)
    }

    fn report_if(&mut self, is_faulty: Value, event: Event, details: &[Value]) {
        let site = self.site(event);
        self.call_if(is_faulty, site, details);
    }

    fn call_if(&mut self, is_faulty: Value, site: u64, details: &[Value]) {
        let (report, next) = (self.b.new_block(), self.b.new_block());
        self.b.func.blocks[report].cold = true;
        self.b.branch(is_faulty, report, next);
        self.b.switch_to(report);
        self.call(site, details);
        self.b.jump(next);
        self.b.switch_to(next);
    }
}
