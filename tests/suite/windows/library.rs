//! The DLLs themselves.

use super::*;

fn opener() -> PathBuf {
    Build::plain_program("loader/windows/opener.c").for_target(Windows).finish()
}

#[test]
fn the_exports_are_the_khronos_loaders() {
    let exports = Machine::new().command(opener()).arg("exports").succeeds_quietly();
    let names: Vec<&str> = exports.lines().collect();
    assert_eq!(names.len(), 124);
    for name in &names {
        assert!(name.starts_with("cl") && name.bytes().all(|it| it.is_ascii_alphanumeric()));
        assert!(!name.ends_with("KHR") && !name.ends_with("EXT"), "{name}");
    }
    for name in ["clCreateFromGLTexture3D", "clGetKernelSuggestedLocalWorkSize"] {
        assert!(names.contains(&name), "{name}");
    }
}

#[test]
fn loading_does_nothing_and_a_thousand_rounds_of_use_do_not_grow() {
    let machine = Machine::new().with_vendor(mock("a").finish());
    assert_eq!(machine.command(opener()).succeeds_quietly(), "");
}

#[test]
fn calls_follow_the_contract() {
    Machine::new().client("no_platforms").succeeds_quietly();
    let machine = Machine::new().with_vendors([mock("a"), mock("b").define("ICD2", 1)]);
    assert_eq!(machine.client("race").succeeds_quietly(), "2");
    machine.client("bad_arguments").succeeds_quietly();
    machine.client("extensions").succeeds_quietly();
    assert_eq!(machine.client("newer_calls").succeeds_quietly(), "0 0 -59");
    for isolate in ["none", "all"] {
        let late = machine.client("late_calls").env("CLOISON_ISOLATE", isolate).succeeds_quietly();
        assert_eq!(late, "handler 0\ndestructor 0\n");
    }
}

#[test]
fn the_device_is_also_a_plain_driver_and_is_listed_once() {
    let machine = Machine::new();
    let copy = machine.install(installed("cloison_icd.dll"), "device.dll");
    let machine = machine.with_vendor(copy);
    assert_eq!(
        machine.client("platform_names").env("CLOISON_CPU", "on").succeeds_quietly(),
        "Cloison"
    );
}

#[test]
fn a_registered_vendor_is_validated_by_the_loader_or_by_the_layer() {
    let machine = Machine::new().with_vendor(mock("a").finish());
    let outcome = machine.client("list").env("CLOISON_VALIDATE", "1").succeeds();
    assert_contains(&outcome.stderr, &["[lifetime/leak]"]);
    let machine = machine.with(&["layer", &Windows.spell(installed("cloison_layers.dll")), "0"]);
    assert_contains(&machine.client("list").succeeds().stderr, &["[lifetime/leak]"]);
}
