use cloison_ir::{text, verify};

fn complaint(text: &str) -> String {
    verify::module(&text::parse_module(text).unwrap()).expect_err(text).to_string()
}

#[test]
fn faulty_bodies_are_refused() {
    let cases = [
        ("v2: i64 = add v0, v0\nreturn", "cannot make i64 from (i32, i32)"),
        ("v2: i32 = fadd v0, v0\nreturn", "cannot make i32"),
        ("v2: i32x5 = splat v0\nreturn", "cannot make i32x5"),
        ("v2: i32 = extract 4 0:i32x4\nreturn", "cannot make i32"),
        ("v2: i8x2 = shuffle [0, 4] 0:i8x2, 0:i8x2\nreturn", "cannot make i8x2"),
        ("v2: bool = load global/1 v1\nreturn", "cannot make bool"),
        ("v2: f64 = bitcast v1\nreturn", "cannot make f64"),
        ("v2: ptr = slot_addr slot0\nreturn", "cannot make ptr"),
        ("v2: i64 = work_item local_id 3\nreturn", "cannot make i64"),
        ("v2: i32 = add v2, v0\nreturn", "does not dominate"),
        ("v2: i32 = add v7, v0\nreturn", "v7 has the type void"),
        ("v2: ptr = global_addr global0\nreturn", "no such global"),
        ("call @f v0\nreturn", "`f` has other types"),
        ("call_indirect v1\nreturn", "only the optimiser"),
        ("barrier !3:1:1\nreturn", "no source file 3"),
        ("return v0", "i32 is not the result's type"),
        ("jump b0(v0, v1)", "jumps to the entry"),
        ("branch v0, b1, b1\nb1:\nreturn", "the condition is i32"),
        ("jump b1\nb1(v2: i32):\nreturn", "b1 takes 1 values, not 0"),
        ("jump b1(v1)\nb1(v2: i32):\nreturn", "v2 of b1 is i32, not ptr"),
        (
            "branch 1:bool, b1, b2\nb1:\nv2: i32 = not v0\njump b2\nb2:\nv3: i32 = not v2\nreturn",
            "v2, of b1, does not dominate",
        ),
    ];
    for (body, expected) in cases {
        let found =
            complaint(&format!("func export @f(i32, ptr) {{\nb0(v0: i32, v1: ptr):\n{body}\n}}"));
        assert!(found.contains(expected), "{body}: {found}");
    }
}

#[test]
fn faulty_globals_and_kernels_are_refused() {
    let cases = [
        ("data export @g global size 1 align 3", "not a power of two"),
        ("data export @g global size 1 align 1 = \"ab\"", "longer than the variable"),
        ("data export @g global size 12 align 8, 8: @g +0", "outside the variable"),
        ("data export @g local size 1 align 1 = \"a\"", "no initial value"),
        ("kernel \"k\" fn1 {\n}", "no body"),
        ("kernel \"k\" @f {\n}", "differ in number"),
        ("kernel \"k\" @f {\n\"\" \"\" value 8\n}", "its parameter is i32"),
    ];
    for (item, expected) in cases {
        let found = complaint(&format!("{item}\nfunc export @f(i32) {{\nb0(v0: i32):\nreturn\n}}"));
        assert!(found.contains(expected), "{item}: {found}");
    }
}
