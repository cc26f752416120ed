//! Checks the coordinates of image writes, and of reads without a sampler.

use std::mem::offset_of;

use cloison_ir::abi::Image;
use cloison_ir::*;

use super::{Copier, Tracked};
use crate::{Event, Site};

/// The fields that bound the coordinates of a built-in function of this link name.
fn limits(name: &str) -> Option<&'static [usize]> {
    const WIDTH: usize = offset_of!(Image, width);
    const HEIGHT: usize = offset_of!(Image, height);
    const DEPTH: usize = offset_of!(Image, depth);
    let (stem, params) = name.split_once('(')?;
    let suffix = stem.strip_prefix("read_image").or(stem.strip_prefix("write_image"))?;
    if !["f", "h", "i", "ui"].contains(&suffix) || params.contains("sampler_t") {
        return None;
    }
    Some(match params.split_once("image")?.1.split_once("_t,int")?.0 {
        "1d" | "1d_buffer" => &[WIDTH],
        "1d_array" => &[WIDTH, DEPTH],
        "2d" | "2d_depth" => &[WIDTH, HEIGHT],
        _ => &[WIDTH, HEIGHT, DEPTH],
    })
}

/// Before inlining hides them, puts `Check(site, is_outside, x, y, z)` ahead of each such call.
pub fn mark_accesses(module: &mut Module, sites: &mut Vec<Site>) {
    let callees: Arena<FuncId, _> =
        module.functions.items().iter().map(|it| (limits(&it.name), it.result.is_void())).collect();
    if callees.items().iter().all(|callee| callee.0.is_none()) {
        return;
    }
    for func in module.functions.items_mut() {
        let taken = std::mem::replace(func, func.declaration());
        let mut b = Builder { func: taken, block: Function::ENTRY, loc: Loc::default() };
        for block in b.func.blocks.ids() {
            b.switch_to(block);
            for value in std::mem::take(&mut b.func.blocks[block].insts) {
                let Inst { op, args, loc, .. } = b.func.values[value].clone();
                if let (Op::Call(callee), &[image, position, ..]) = (op, &args[..])
                    && let (Some(limits), writes) = callees[callee]
                {
                    b.loc = loc;
                    sites.push(Site { event: Event::Image { writes }, loc });
                    mark(&mut b, sites.len() - 1, image, position, limits);
                }
                b.func.blocks[block].insts.push(value);
            }
        }
        *func = b.func;
    }
}

fn mark(b: &mut Builder, site: usize, image: Value, position: Value, limits: &[usize]) {
    let mut args = [site as u64, 0, 0, 0, 0].map(|bits| b.constant(Type::I64, bits));
    for (axis, &limit) in limits.iter().enumerate() {
        let (coordinate, field) =
            (b.extract(position, axis as u8), b.ptr_offset(image, limit as i64));
        let size = b.load(Type::I32, field, Access::new(Space::Constant, 4));
        let is_outside = b.icmp(IntCond::Uge, coordinate, size);
        let is_outside = b.resize_int(is_outside, Scalar::I64, false);
        args[1] = b.binary(BinOp::Or, args[1], is_outside);
        args[2 + axis] = b.resize_int(coordinate, Scalar::I64, true);
    }
    b.emit(Op::CallHost(HostFn::Check), Type::I32, &args);
}

impl Copier<'_> {
    pub(super) fn check_image(&mut self, inst: &Inst, args: &[Tracked]) -> Value {
        let site = self.source.as_const(inst.args[0]).unwrap_or(0);
        let is_outside = self.is_nonzero(args[1].value);
        self.call_if(is_outside, site, &[args[2].value, args[3].value, args[4].value]);
        self.int(Type::I32, 0)
    }
}
