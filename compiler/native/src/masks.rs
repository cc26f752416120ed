//! Vectors of conditions as lane masks: integers with every bit of a lane set or clear.

use cloison_ir::cfg::Cfg;
use cloison_ir::{Arena, Function, Op, Scalar, Type, Value};

const USUAL: Scalar = Scalar::I32;

/// The lane type of each mask: that of the comparisons it comes from, so that few need converting.
pub struct MaskWidths(Arena<Value, Option<Scalar>>);

impl MaskWidths {
    pub fn of(func: &Function, cfg: &Cfg) -> Self {
        let mut widths: Arena<Value, Option<Scalar>> = func.values.table(None);
        // The second round reaches what a loop's parameters feed.
        for &block in cfg.order.iter().chain(&cfg.order) {
            let data = &func.blocks[block];
            for &value in data.insts.iter().filter(|&&value| Self::is_mask(func.ty(value))) {
                let inst = &func.values[value];
                widths[value] = match inst.op {
                    Op::ICmp(_) | Op::FCmp(_) => {
                        Scalar::int_of_bits(func.ty(inst.args[0]).scalar.bits())
                    }
                    _ => inst.args.iter().fold(None, |width, &arg| meet(width, widths[arg])),
                };
            }
            for edge in data.terminator.edges() {
                for (&param, &arg) in func.blocks[edge.target].params.iter().zip(&edge.args) {
                    widths[param] = meet(widths[param], widths[arg]);
                }
            }
        }
        Self(widths)
    }

    pub fn is_mask(ty: Type) -> bool {
        ty.scalar == Scalar::Bool && ty.is_vector()
    }

    /// The type of `value`, or that of the integers that hold it if it is a mask.
    pub fn held_as(&self, func: &Function, value: Value) -> Type {
        let ty = func.ty(value);
        if Self::is_mask(ty) { ty.with_scalar(self.0[value].unwrap_or(USUAL)) } else { ty }
    }
}

fn meet(a: Option<Scalar>, b: Option<Scalar>) -> Option<Scalar> {
    match (a, b) {
        (Some(a), Some(b)) if a != b => Some(USUAL),
        _ => a.or(b),
    }
}
