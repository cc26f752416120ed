//! Masked and indexed accesses, copies, atomics, slots and calls.

use cloison_ir::*;

use crate::suite::{GLOBAL, Known, ROUNDS, Suite, storable, types};

const CELLS: u8 = 32;

/// `elements` is each lane's index in the array, or `None` where lanes are adjacent.
fn masked_case(suite: &mut Suite, ty: Type, mask: &Known, elements: Option<Scalar>) {
    let (size, middle) = (ty.scalar.bytes(), u64::from(CELLS / 2));
    let mut cells = suite.samples(ty.with_lanes(CELLS));
    let (offset, start) = suite.place(ty.scalar, &cells, 1);
    let mut address = vec![suite.b.ptr_offset(start, (middle * u64::from(size)) as i64)];
    let place = |lane| {
        if elements.is_some() { suite.random.u64(..u64::from(CELLS)) } else { middle + lane }
    };
    let places: Vec<_> = (0..ty.lanes.into()).map(place).collect();
    let (mut load, mut store) = (Op::MaskedLoad(GLOBAL), Op::MaskedStore(GLOBAL));
    if let Some(scalar) = elements {
        let scale = 1 << suite.random.u32(..=size.ilog2());
        // A lane that is off points where any access would fault.
        let index = |(&on, place): (&Option<u64>, &u64)| match on {
            Some(1) => Some(place.wrapping_sub(middle).wrapping_mul((size / scale).into())),
            _ => Some(scalar.mask() >> 2),
        };
        let indices = mask.rounds.iter().map(|on| on.iter().zip(&places).map(index).collect());
        address.push(suite.load(ty.with_scalar(scalar), indices.collect()).value);
        let (access, scale) = (GLOBAL, scale as u8);
        (load, store) = (Op::Gather { access, scale }, Op::Scatter { access, scale });
    }
    let value = suite.b.emit(load, ty, &[&address[..], &[mask.value]].concat());
    let stored = suite.input(ty);
    suite.b.emit(store, Type::VOID, &[&address[..], &[stored.value, mask.value]].concat());
    let mut rounds = vec![vec![None; ty.lanes.into()]; ROUNDS];
    for (round, cells) in cells.iter_mut().enumerate() {
        let on = || (0..places.len()).filter(|&lane| mask.rounds[round][lane] == Some(1));
        on().for_each(|lane| rounds[round][lane] = cells[places[lane] as usize]);
        on().for_each(|lane| cells[places[lane] as usize] = stored.rounds[round][lane]);
    }
    suite.expect(format!("{load:?}"), Known { value, rounds });
    suite.expect_memory(format!("{store:?}"), ty, offset, cells);
}

#[test]
fn masked_and_indexed_accesses() {
    let mut suite = Suite::new(12);
    for ty in types(storable()).filter(|ty| ty.is_vector()) {
        let conditions = ty.with_scalar(Scalar::Bool);
        let (mask, all) = (suite.input(conditions), suite.constant(conditions, 1));
        masked_case(&mut suite, ty, &mask, None);
        let mut indices = [Scalar::I32, Scalar::I64];
        suite.random.shuffle(&mut indices);
        masked_case(&mut suite, ty, &mask, Some(indices[0]));
        masked_case(&mut suite, ty, &all, Some(indices[1]));
    }
    suite.run();
}

#[test]
fn overlapping_copies_and_fills() {
    let mut suite = Suite::new(13);
    let bytes = Type::I8.with_lanes(255);
    for size in [0, 1, 3, 8, 15, 16, 23, 128, 129, 200] {
        let fixed = suite.constant(Type::I64, size as u64);
        for length in [fixed.value, suite.load(Type::I64, fixed.rounds).value] {
            for (to, from) in [(0, Some(5)), (5, Some(0)), (2, None)] {
                let (mut cells, byte) = (suite.samples(bytes), suite.input(Type::I8));
                let (offset, start) = suite.place(Scalar::I8, &cells, 1);
                let target = suite.b.ptr_offset(start, to as i64);
                let (op, source) = match from {
                    Some(from) => (
                        Op::MemCopy { to: GLOBAL, from: GLOBAL },
                        suite.b.ptr_offset(start, from as i64),
                    ),
                    None => (Op::MemSet(GLOBAL), byte.value),
                };
                suite.b.emit(op, Type::VOID, &[target, source, length]);
                for (cells, byte) in cells.iter_mut().zip(&byte.rounds) {
                    match from {
                        Some(from) => cells.copy_within(from..from + size, to),
                        None => cells[to..to + size].fill(byte[0]),
                    }
                }
                suite.expect_memory(format!("{size} bytes from {from:?}"), bytes, offset, cells);
            }
        }
    }
    suite.run();
}

#[test]
fn atomics() {
    use AtomicOp::*;
    let mut suite = Suite::new(14);
    let combining = [
        (Add, BinOp::Add),
        (Sub, BinOp::Sub),
        (And, BinOp::And),
        (Or, BinOp::Or),
        (Xor, BinOp::Xor),
    ];
    let extremes =
        [(SMin, BinOp::SMin), (SMax, BinOp::SMax), (UMin, BinOp::UMin), (UMax, BinOp::UMax)];
    let combining = [&combining[..], &extremes].concat();
    let kinds = [
        (Space::Global, Ordering::Relaxed),
        (Space::Generic, Ordering::AcqRel),
        (Space::Global, Ordering::SeqCst),
        (Space::Local, Ordering::SeqCst),
    ];
    for (ty, (space, ordering)) in
        [Type::I32, Type::I64].into_iter().flat_map(|ty| kinds.map(|kind| (ty, kind)))
    {
        for op in combining.iter().map(|it| it.0).chain([Load, Store, Xchg, CmpXchg]) {
            let (old, a, b) = (suite.input(ty), suite.input(ty), suite.input(ty));
            let (offset, address) = suite.place(ty.scalar, &old.rounds, 8);
            let (count, new) = match (op, combining.iter().find(|it| it.0 == op)) {
                (_, Some(&(_, op))) => (2, suite.lanewise(Op::Binary(op), ty, &[&old, &a])),
                (Load, _) => (1, old.clone()),
                (CmpXchg, _) => {
                    let equal = suite.lanewise(Op::ICmp(IntCond::Eq), Type::BOOL, &[&old, &a]);
                    (3, suite.lanewise(Op::Select, ty, &[&equal, &b, &old]))
                }
                _ => (2, a.clone()),
            };
            let (atomic, result) =
                (Op::Atomic(op, space, ordering), if op == Store { Type::VOID } else { ty });
            let value = suite.b.emit(atomic, result, &[address, a.value, b.value][..count]);
            suite.b.emit(Op::Fence(ordering), Type::VOID, &[]);
            if op != Store {
                suite.expect(format!("the result of {atomic:?}"), Known { value, ..old });
            }
            suite.expect_memory(format!("{atomic:?}"), ty, offset, new.rounds);
        }
    }
    suite.run();
}

#[test]
fn aligned_slots_survive_a_call() {
    extern "C" fn subtract(a: i32, _: f64, b: u8) -> i32 {
        a.wrapping_sub(b.into())
    }
    let mut suite = Suite::new(15);
    let ty = Type::F32.with_lanes(16);
    let mut kept = Vec::new();
    for (size, align) in [(64, 4), (70_000, 128), (64, 64)] {
        let (slot, known) = (suite.b.new_slot("", size, align), suite.input(ty));
        let address = suite.b.slot_addr(slot);
        suite.b.store(address, known.value, GLOBAL);
        let (bits, low) = (
            suite.b.cast(CastOp::Bitcast, Type::I64, address),
            suite.b.constant(Type::I64, (align - 1).into()),
        );
        let (value, zero) = (suite.b.binary(BinOp::And, bits, low), suite.constant(Type::I64, 0));
        suite.expect(format!("alignment to {align}"), Known { value, ..zero });
        kept.push((address, known));
    }
    let callee = suite.constant(Type::PTR, subtract as *const () as u64);
    let args = [
        suite.load(Type::PTR, callee.rounds),
        suite.input(Type::I32),
        suite.input(Type::F64),
        suite.input(Type::I8),
    ];
    let expected = |args: &[&[Option<u64>]], _| {
        Some(subtract(args[1][0]? as i32, 0.0, args[3][0]? as u8) as u32 as u64)
    };
    let result = suite.derive(Op::CallIndirect, Type::I32, &args.each_ref(), expected);
    suite.expect("a call".into(), result);
    for (address, known) in kept {
        let value = suite.b.load(ty, address, GLOBAL);
        suite.expect("a slot".into(), Known { value, ..known });
    }
    suite.run();
}

#[test]
fn runs_of_stores_may_bypass_the_cache_at_any_alignment() {
    let mut suite = Suite::new(16);
    suite.streams = true;
    let (ty, scratch) = (Type::I32.with_lanes(8), suite.b.param(1));
    // As far as the back end can tell, this is another buffer than the one that is read.
    let hidden = suite.b.cast(CastOp::Bitcast, Type::I64, scratch);
    let output = suite.b.cast(CastOp::Bitcast, Type::PTR, hidden);
    for shift in (0..64).step_by(8) {
        let (values, room) = ([suite.input(ty), suite.input(ty)], suite.samples(ty.with_lanes(32)));
        let start = suite.place(ty.scalar, &room, 64).0 + shift;
        for (known, offset) in values.into_iter().zip([start, start + 32]) {
            let address = suite.b.ptr_offset(output, offset as i64);
            suite.b.store(address, known.value, GLOBAL);
            suite.expect_memory(format!("a run at {shift}"), ty, offset, known.rounds);
        }
    }
    suite.run();
}
