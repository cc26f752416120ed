use cloison_ir::interpret::{Arg, Machine, NdRange};
use cloison_ir::link::{self, Error};
use cloison_ir::{Module, verify};

use crate::module;

const USER: &str = r#"
file "user.cl"
data import @offset constant size 0 align 4
kernel "k" @k {
    "out" "int*" pointer global
}
func import @answer(): i32
func export @k(ptr) {
b0(v0: ptr):
    v1: i32 = call @answer !0:4:2
    v2: ptr = global_addr @offset
    v3: i32 = load constant/4 v2
    v4: i32 = add v1, v3
    store global/4 v0, v4
    return
}"#;

const OFFSET: &str = r#"data export @offset constant size 4 align 4 = "\02""#;

fn answer(linkage: &str, value: u32) -> Module {
    module(&format!(
        "file \"{linkage}.cl\"\nfunc {linkage} @answer(): i32 !0:1:1 {{\nb0:\nreturn {value}:i32\n}}"
    ))
}

#[test]
fn the_strongest_definition_wins_in_any_order() {
    let mut parts = [
        module(USER),
        answer("weak", 1),
        answer("export", 40),
        answer("internal", 3),
        module(OFFSET),
    ];
    for _ in 0..parts.len() {
        parts.rotate_left(1);
        let linked = link::modules(parts.clone()).unwrap();
        assert_eq!((verify::module(&linked), link::check_resolved(&linked)), (Ok(()), Ok(())));
        let mut machine = Machine::new(&linked).unwrap();
        let out = machine.memory.allocate([0; 4]);
        machine
            .run_kernel(&linked.kernels[0], &[Arg::address(out)], &NdRange::linear(1, 1))
            .unwrap();
        assert_eq!(machine.memory.contents(out), [42, 0, 0, 0]);

        let files = linked.functions.items().iter().filter(|it| it.name == "answer");
        let mut files: Vec<_> = files.map(|it| &*linked.files[usize::from(it.loc.file)]).collect();
        files.sort();
        assert_eq!(files, ["export.cl", "internal.cl"]);
    }
}

#[test]
fn mistakes_are_named() {
    let twice = link::modules([answer("export", 1), answer("export", 1)]);
    assert_eq!(twice.unwrap_err(), Error::Duplicate("answer".into()));
    let other_type = link::modules([module("func import @answer(): i64"), answer("export", 1)]);
    assert_eq!(other_type.unwrap_err(), Error::Conflict("answer".into()));
    let hidden = link::modules([module(USER), module(OFFSET), answer("internal", 1)]).unwrap();
    let error = link::check_resolved(&hidden).unwrap_err();
    assert_eq!(error.to_string(), "'answer' is used by 'k' but never defined");
}
