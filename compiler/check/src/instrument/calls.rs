//! Notes what calls of built-in functions mean, before inlining hides them.

use std::mem::offset_of;

use cloison_ir::abi::Image;
use cloison_ir::*;
use rustc_hash::FxHashSet;

use crate::Checks;
use crate::legend::{Event, Site};

#[derive(Clone, Copy)]
enum Callee {
    /// A write, or a read without a sampler, and the fields that bound its coordinates.
    Image {
        limits: &'static [usize],
        writes: bool,
    },
    Barrier,
    Copy,
}

impl Callee {
    fn of(func: &Function) -> Option<Self> {
        const WIDTH: usize = offset_of!(Image, width);
        const HEIGHT: usize = offset_of!(Image, height);
        const DEPTH: usize = offset_of!(Image, depth);
        let (stem, params) = func.name.split_once('(')?;
        let suffix = match stem {
            "barrier" | "work_group_barrier" => {
                return params.starts_with("uint").then_some(Self::Barrier);
            }
            "async_work_group_copy" | "async_work_group_strided_copy" => return Some(Self::Copy),
            _ => stem.strip_prefix("read_image").or(stem.strip_prefix("write_image"))?,
        };
        if !["f", "h", "i", "ui"].contains(&suffix) || params.contains("sampler_t") {
            return None;
        }
        let limits: &[usize] = match params.split_once("image")?.1.split_once("_t,int")?.0 {
            "1d" | "1d_buffer" => &[WIDTH],
            "1d_array" => &[WIDTH, DEPTH],
            "2d" | "2d_depth" => &[WIDTH, HEIGHT],
            _ => &[WIDTH, HEIGHT, DEPTH],
        };
        Some(Self::Image { limits, writes: func.result.is_void() })
    }
}

fn callees(module: &Module) -> Arena<FuncId, Option<Callee>> {
    module.functions.items().iter().map(Callee::of).collect()
}

/// The optimiser may turn a copy into loads and stores, which keep its place in the source.
pub fn places_of_copies(module: &Module) -> FxHashSet<Loc> {
    let callees = callees(module);
    let functions = module.functions.items().iter();
    let insts = functions.flat_map(|func| func.insts().map(|inst| &func.values[inst]));
    let is_copy = |inst: &&Inst| match inst.op {
        Op::Call(callee) => matches!(callees[callee], Some(Callee::Copy)),
        op => matches!(op, Op::MemCopy { .. }),
    };
    insts.filter(is_copy).map(|inst| inst.loc).collect()
}

/// Puts an alarm ahead of each access to an image, and a marker with the flags ahead of each barrier.
pub fn mark(module: &mut Module, checks: Checks, sites: &mut Vec<Site>) {
    let callees = callees(module);
    for func in module.functions.items_mut() {
        let taken = std::mem::replace(func, func.declaration());
        let mut b = Builder { func: taken, block: Function::ENTRY, loc: Loc::default() };
        for block in b.func.blocks.ids() {
            b.switch_to(block);
            for value in std::mem::take(&mut b.func.blocks[block].insts) {
                if let Op::Call(callee) = b.func.op(value) {
                    let Inst { args, loc, .. } = b.func.values[value].clone();
                    let mut site = |b: &mut Builder, event| {
                        b.loc = loc;
                        sites.push(Site { event, loc });
                        b.constant(Type::I32, sites.len() as u64 - 1)
                    };
                    match (callees[callee], &args[..]) {
                        (Some(Callee::Image { limits, writes }), &[image, position, ..])
                            if checks.bounds =>
                        {
                            let site = site(&mut b, Event::Image { writes });
                            check_coordinates(&mut b, site, image, position, limits);
                        }
                        (Some(Callee::Barrier), &[flags, ..]) if checks.races => {
                            let args =
                                [b.constant(Type::BOOL, 1), site(&mut b, Event::Flags), flags];
                            b.emit(Op::Hook(Hook::Effect), Type::VOID, &args);
                        }
                        _ => {}
                    }
                }
                b.func.blocks[block].insts.push(value);
            }
        }
        *func = b.func;
    }
}

fn check_coordinates(b: &mut Builder, site: Value, image: Value, at: Value, limits: &[usize]) {
    let zero = b.constant(Type::I32, 0);
    let mut args = [b.constant(Type::BOOL, 0), site, zero, zero, zero];
    for (axis, &limit) in limits.iter().enumerate() {
        let (coordinate, field) = (b.extract(at, axis as u8), b.ptr_offset(image, limit as i64));
        let size = b.load(Type::I32, field, Access::new(Space::Constant, 4));
        let is_outside = b.icmp(IntCond::Uge, coordinate, size);
        args[0] = b.binary(BinOp::Or, args[0], is_outside);
        args[2 + axis] = coordinate;
    }
    b.emit(Op::Hook(Hook::Alarm), Type::VOID, &args);
}
