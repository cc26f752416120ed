//! Which operations LLVM does well; the rest are expanded first.

use cloison_ir::{BinOp, CastOp, Function, Inst, Op, Scalar};
use cloison_native::{GatherSpeed, Machine, Support, X86Level};

/// Whether masked loads and stores of 32-bit and 64-bit lanes are single instructions.
pub fn has_masked_memory(machine: &Machine) -> bool {
    machine.has(X86Level::Avx2)
}

/// The same for gathers and scatters, if those instructions pay.
pub fn has_masked_gathers(machine: &Machine) -> bool {
    machine.has(X86Level::Avx512) && machine.gather != GatherSpeed::Slower
}

pub fn of(machine: &Machine, func: &Function, inst: &Inst) -> Support {
    let avx512 = machine.has(X86Level::Avx512);
    let wide_lanes = |ty: cloison_ir::Type| ty.scalar.bits() >= 32;
    let maskable = |ty| avx512 || has_masked_memory(machine) && wide_lanes(ty);
    Support::from(match inst.op {
        Op::Binary(BinOp::SMulHi | BinOp::UMulHi) => {
            !inst.ty.is_vector() && inst.ty.scalar == Scalar::I64
        }
        // On x86, LLVM saturates one lane at a time.
        Op::Cast(CastOp::FpToSi | CastOp::FpToUi) => !inst.ty.is_vector() || !machine.is_x86(),
        Op::Cast(CastOp::HalfToFloat | CastOp::FloatToHalf) => {
            !machine.is_x86() || machine.has(X86Level::Avx2)
        }
        Op::Binary(BinOp::FScale) => avx512 && inst.ty.bytes() >= 32,
        Op::Permute => {
            let fits = inst.ty.bytes() * 8 <= machine.vector_bits() && inst.ty.lanes >= 4;
            machine.has(X86Level::Avx2) && inst.ty.scalar == Scalar::I32 && fits
        }
        Op::MaskedLoad(access) => maskable(inst.ty) && !access.volatile,
        Op::MaskedStore(access) if access.volatile || !maskable(func.ty(inst.args[1])) => false,
        Op::MaskedStore(_) if !machine.fast_masked_store => return Support::Slow,
        Op::Gather { access, .. } => {
            let pays = match machine.gather {
                GatherSpeed::Slower => false,
                GatherSpeed::Level => func.as_const(inst.args[2]).is_none(),
                GatherSpeed::Faster => true,
            };
            pays && has_masked_memory(machine)
                && inst.ty.lanes >= 4
                && wide_lanes(inst.ty)
                && !access.volatile
        }
        Op::Scatter { access, .. } => {
            let ty = func.ty(inst.args[2]);
            let pays =
                machine.gather == GatherSpeed::Faster || func.as_const(inst.args[3]).is_none();
            avx512 && pays && ty.lanes >= 8 && wide_lanes(ty) && !access.volatile
        }
        _ => true,
    })
}
