//! The helper process: what it reports, and how it fails.

use cloison_ir::*;
use cloison_llvm::Llvm;
use cloison_native::{Error, Machine};

use crate::suite::{LLVM, Suite};

fn with_frame(size: u32) -> Function {
    let mut b = Suite::new(0).b;
    let slot = b.new_slot("", size, 4);
    let (address, scratch) = (b.slot_addr(slot), b.param(1));
    b.store(scratch, address, Access::new(Space::Global, 8));
    b.ret(None);
    b.func
}

#[test]
fn both_back_ends_report_a_large_frame() {
    let (func, machine) = (with_frame(100_000), Machine::host());
    for artefact in [LLVM.compile(&func, &machine), cloison_cranelift::compile(&func, &machine)] {
        assert!((99_000..101_000).contains(&artefact.unwrap().stack_size()));
    }
}

#[test]
fn a_missing_library_or_helper_is_no_bug() {
    let no_library =
        Llvm::new(env!("CARGO_BIN_EXE_cloison-llvm").into(), Some("/absent/libLLVM.so".into()));
    for llvm in [no_library, Llvm::new("/absent/cloison-llvm".into(), None)] {
        let error = llvm.compile(&with_frame(8), &Machine::host()).unwrap_err();
        assert!(
            matches!(&error, Error::Unavailable(reason) if reason.contains("/absent/")),
            "{error:?}"
        );
        assert!(llvm.is_known_unavailable());
    }
}
