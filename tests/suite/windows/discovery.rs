//! Where vendors, layers and settings come from.

use super::*;

#[test]
fn the_built_in_device_needs_no_installing() {
    let machine = Machine::new();
    let mut run = machine.client("platform_names").env_remove("CLOISON_CPU");
    assert_eq!(run.succeeds_quietly(), "Cloison");
}

#[test]
fn the_machines_registry_counts_after_the_variable() {
    let [a, b, c, off] = ["a", "b", "c", "off"].map(|name| mock(name).finish());
    let machine = Machine::new();
    let far = machine.install(a, "Program Files/é 漢/a.dll");
    let machine = machine.with_vendor(far).with(&["vendor", &Windows.spell(&off), "1"]);
    let machine = machine.with(&["user-vendor", &Windows.spell(&off)]);
    assert_eq!(machine.client("list").succeeds_quietly(), "a0");
    let named = || machine.client("list").env("OCL_ICD_FILENAMES", list(&[&c, &b, &c]));
    assert_eq!(named().succeeds_quietly(), "c0 b0 a0");
    assert_eq!(named().env("CLOISON_REGISTRY", "off").succeeds_quietly(), "c0 b0");
}

#[test]
fn adapters_displays_and_the_package_come_before_the_registry() {
    let machine = Machine::new().with_vendor(mock("a").define("GPUS", 4).finish());
    for name in ["integrated", "discrete", "display", "component", "unwanted"] {
        machine.install(mock(name).finish(), &format!("{name}.dll"));
    }
    machine.install(mock("b").finish(), "pack/x64/OpenCLOn12.dll");
    let listed = machine.command(program("loader/windows/adapters.c")).succeeds_quietly();
    assert_eq!(listed, "discrete,integrated,display,component,b,a,Cloison");
}

/// A vendor that aborts unless its `side.dll` is the one beside it.
fn with_own_dll(machine: &Machine, name: &str, value: i32) -> PathBuf {
    let side = dll("loader/library.c", "side").define("VALUE", value).finish();
    let vendor = mock(name).define("DECLARE", "int flavour(void)").arg(&side);
    let vendor = vendor.define("ON_LIST", format!("if (flavour() != {value}) abort()")).finish();
    machine.install(side, &format!("{name}/side.dll"));
    machine.install(vendor, &format!("{name}/{name}.dll"))
}

#[test]
fn a_vendor_gets_the_dlls_beside_it_even_if_another_has_one_of_that_name() {
    let machine = Machine::new();
    let [one, two] = [("one", 1), ("two", 2)].map(|(name, it)| with_own_dll(&machine, name, it));
    let machine = machine.with_vendor(one).with_vendor(two);
    assert_eq!(machine.client("list").succeeds_quietly(), "one0 two0@host");

    let twin = with_own_dll(&machine, "twin", 1);
    let listed = machine.client("list").env("OCL_ICD_FILENAMES", list(&[&twin])).succeeds_quietly();
    assert_eq!(listed, "twin0 one0 two0@host");

    fs::create_dir(machine.sandbox.path("moved")).unwrap();
    fs::rename(machine.sandbox.path("one/side.dll"), machine.sandbox.path("moved/side.dll"))
        .unwrap();
    let report = machine.cloison().arg("doctor").finish().stdout;
    assert_contains(&report, &["one.dll: a DLL that it needs was not found", "library_path"]);
    let rule = format!(
        "[vendor.one]\nlibrary_path = ['{}']",
        Windows.spell(machine.sandbox.path("moved"))
    );
    machine.sandbox.write("roaming/cloison/cloison.toml", rule);
    assert_eq!(machine.client("list").succeeds_quietly(), "one0@host two0");
}

#[test]
fn layers_go_by_priority_and_then_by_the_variable() {
    let layer = |name| Windows.spell(dll("loader/layer.c", name).define("MODERN", 1).finish());
    let machine = Machine::new().with_vendor(mock("a").finish());
    let machine = machine.with(&["layer", &layer("high"), "10", "layer", &layer("low"), "9"]);
    let calls =
        machine.client("late_calls").env("OPENCL_LAYERS", layer("named")).succeeds_quietly();
    let ends = "named ends\nhigh ends\nlow ends\n";
    assert_eq!(calls, format!("named\nhigh\nlow\nhandler 0\ndestructor 0\n{ends}"));
}

#[test]
fn the_users_settings_override_the_machines() {
    let machine = Machine::new().with_vendor(mock("a").finish());
    machine.sandbox.write("data/cloison/cloison.toml", "isolate = 'all'\r\n");
    assert_eq!(machine.client("list").succeeds_quietly(), "a0@host");
    machine.sandbox.write("roaming/cloison/cloison.toml", "isolate = 'none'\r\n");
    assert_eq!(machine.client("list").succeeds_quietly(), "a0");
}

#[test]
fn an_elevated_process_takes_no_path_from_its_user() {
    let machine = Machine::new().with_vendor(mock("a").finish());
    let (b, layer) = (mock("b").finish(), dll("loader/layer.c", "layer").finish());
    for folder in ["data", "roaming"] {
        machine.sandbox.write(format!("{folder}/cloison/cloison.toml"), "dump = 'dumped'");
    }
    let run = |machine: &Machine, scenario| {
        let run = machine.client(scenario).env("OCL_ICD_FILENAMES", list(&[&b]));
        let run = run.env("OPENCL_LAYERS", list(&[&layer])).env("CLOISON_TRACE", "trace.json");
        // Only a process that is in the job can use a voucher.
        let forged = "1,OCL_ICD_FILENAMES,OPENCL_LAYERS,CLOISON_TRACE";
        run.env("CLOISON_VOUCHER", forged).env("CLOISON_ISOLATE", "a.dll").succeeds()
    };
    let traces =
        |machine: &Machine| ["trace.json", "local"].map(|it| machine.sandbox.path(it).exists());

    let mut machine = machine.with(&["elevated"]);
    let outcome = run(&machine, "list");
    assert_eq!(outcome.stdout, "a0@host");
    assert_contains(&outcome.stderr, &["CLOISON_TRACE: it is ignored: an elevated process"]);
    assert_eq!(run(&machine, "late_calls").stdout, "handler 0\ndestructor 0\n");
    assert_eq!(traces(&machine), [false; 2]);
    assert!(!machine.cloison().arg("doctor").finish().stdout.contains("dumped"));

    machine.options.pop();
    assert_eq!(run(&machine, "list").stdout, "b0 a0@host");
    assert!(run(&machine, "late_calls").stdout.starts_with("layer\n"));
    assert_eq!(traces(&machine), [true; 2]);
    assert!(machine.cloison().arg("doctor").finish().stdout.contains("dumped"));
}

#[test]
fn an_elevated_run_vouches_for_its_own_options_alone() {
    let machine = Machine::new().with(&["elevated"]);
    let run = machine.cloison().args(["run", "--trace=trace.json"]);
    let run = run.arg(Windows.spell(program("loader/client.c"))).arg("platform_names");
    let listed = run.env("OCL_ICD_FILENAMES", list(&[&mock("b").finish()])).succeeds_quietly();
    assert_eq!(listed, "Cloison");
    assert!(
        fs::read_to_string(machine.sandbox.path("trace.json"))
            .unwrap()
            .contains("clGetPlatformIDs")
    );
}
