//! Capturing a run, and replaying, extracting and comparing it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use cloison_tests::{Build, Outcome, Run, Sandbox};
use serde_json::{Value, json};

const OURS: &str = "vendor=cloison";
const POCL: &str = "vendor=pocl";

fn capture<'a>(sandbox: &'a Sandbox, device: &str, scene: &str) -> Run<'a> {
    let run = sandbox.cloison().args(["run", "--capture", "run.cap", "--devices", device, "--"]);
    run.arg(Build::program("capture/scenes.c").finish()).arg(scene)
}

fn replay<'a>(sandbox: &'a Sandbox, device: &str) -> Run<'a> {
    sandbox.cloison().args(["replay", "run.cap", "--devices", device])
}

/// A capture of five launches, whose kernel has these declarations and this body.
fn of_kernel(declarations: &str, body: &str) -> Sandbox {
    let sandbox = Sandbox::new().with_pocl();
    let source = format!(
        "#ifdef POCL_DEVICE_ADDRESS_BITS\n#define IS_POCL 1\n#else\n#define IS_POCL 0\n#endif\n{declarations}\n\
         kernel void k(global T *a, int number) {{ size_t i = get_global_id(0); {body} }}"
    );
    capture(&sandbox, OURS, "given_kernel").env("SOURCE", source).succeeds_quietly();
    sandbox
}

fn compare(sandbox: &Sandbox) -> (Option<i32>, Value) {
    let outcome = sandbox.cloison().args(["compare", "--json", "run.cap", OURS, POCL]).finish();
    (
        outcome.status.code(),
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome}")),
    )
}

fn is_faithful(outcome: &Outcome, reads: usize) -> bool {
    let is_progress = |line: &str| line.ends_with("% of the capture");
    outcome.stdout.contains(&format!(": {reads} of {reads} are the same"))
        && outcome.stderr.lines().all(is_progress)
}

/// In the whole capture, and in its first launch as a program.
fn assert_both_devices_agree(sandbox: &Sandbox) {
    assert_eq!(compare(sandbox).0, Some(0));
    sandbox.cloison().args(["replay", "run.cap", "--extract", "1", "-o", "out"]).succeeds();
    let program = Build::program(sandbox.path("out/main.c").to_str().unwrap()).finish();
    let hashes = |device| {
        let output = sandbox.command(&program).env("CLOISON_DEVICES", device).succeeds_quietly();
        output.split_once('\n').unwrap().1.to_owned()
    };
    assert!(hashes(OURS).contains("hash") && hashes(OURS) == hashes(POCL));
}

macro_rules! scenes {
    ($($scene:ident: $reads:literal,)*) => {$(
        #[test]
        fn $scene() {
            let sandbox = Sandbox::new().with_pocl();
            for (from, to) in [(OURS, POCL), (POCL, OURS)] {
                capture(&sandbox, from, stringify!($scene)).succeeds_quietly();
                let outcome = replay(&sandbox, to).succeeds();
                assert!(is_faithful(&outcome, $reads), "from {from} to {to}: {outcome}");
            }
            assert_both_devices_agree(&sandbox);
        }
    )*};
}

scenes! {
    transfers: 3,
    maps_and_host_pointers: 2,
    user_events: 1,
    calls_in_callbacks: 1,
    images: 2,
    pointers_in_svm: 2,
    headers_links_and_binaries: 1,
    threads: 100,
}

#[test]
fn device_addresses_replay_without_their_extension() {
    let sandbox = Sandbox::new().with_pocl();
    capture(&sandbox, OURS, "device_addresses").succeeds_quietly();
    for device in [OURS, POCL] {
        let outcome = replay(&sandbox, device).succeeds();
        assert!(is_faithful(&outcome, 2), "{outcome}");
    }
    assert_both_devices_agree(&sandbox);
}

#[test]
fn capture_and_replay_work_under_the_other_layers_and_isolation() {
    let sandbox = Sandbox::new().with_pocl();
    let all = |run: Run| run.env("CLOISON_ISOLATE", "all").env("CLOISON_VALIDATE", "1").succeeds();
    all(capture(&sandbox, POCL, "transfers"));
    let outcome = all(replay(&sandbox, POCL));
    assert!(is_faithful(&outcome, 3), "{outcome}");
    let traced = replay(&sandbox, OURS).arg("--trace").succeeds();
    assert!(traced.stderr.contains("clEnqueueNDRangeKernel("), "{traced}");
}

#[test]
fn unified_memory_and_command_buffers_replay() {
    let sandbox = Sandbox::new();
    for (file, case) in [
        ("usm.c", "copies_fills_and_launches"),
        ("command_buffers.c", "replays_give_what_enqueues_give"),
        ("command_buffers.c", "every_kind_of_transfer_is_recorded"),
        ("command_buffers.c", "an_update_changes_only_later_replays"),
    ] {
        let run = sandbox.cloison().args(["run", "--capture", "run.cap", "--"]);
        run.arg(Build::program(&format!("device/{file}")).finish()).arg(case).succeeds_quietly();
        let output = replay(&sandbox, OURS).succeeds().stdout;
        assert!(output.ends_with("bit for bit.\n"), "{case}: {output}");
    }
}

#[test]
fn what_the_host_writes_beside_a_slow_launch_is_captured() {
    let sandbox = Sandbox::new();
    capture(&sandbox, OURS, "write_beside_a_slow_launch").succeeds_quietly();
    let outcome = replay(&sandbox, OURS).succeeds();
    assert!(is_faithful(&outcome, 1), "{outcome}");
}

#[test]
fn a_replay_has_the_captured_size_of_sub_groups_unless_it_is_given_another() {
    let (sandbox, variable) = (Sandbox::new(), "CLOISON_SUB_GROUP_SIZE");
    let source =
        "kernel void k(global float *a, int n) { a[get_global_id(0)] = get_sub_group_size(); }";
    capture(&sandbox, OURS, "given_kernel")
        .env("SOURCE", source)
        .env(variable, "4")
        .succeeds_quietly();
    assert!(is_faithful(&replay(&sandbox, OURS).succeeds(), 1));
    assert!(replay(&sandbox, OURS).env(variable, "8").succeeds().stdout.contains("0 of 1"));
}

#[test]
fn a_build_log_cannot_command_the_terminal() {
    let sandbox = Sandbox::new().with_pocl();
    let source = "#ifdef POCL_DEVICE_ADDRESS_BITS\n#error \u{1b}[2J\n#endif\nkernel void k(global int *a, int n) {}";
    capture(&sandbox, OURS, "given_kernel").env("SOURCE", source).succeeds_quietly();
    let outcome = replay(&sandbox, POCL).finish();
    assert!(outcome.stderr.contains("[2J") && !outcome.stderr.contains('\u{1b}'), "{outcome}");
}

#[test]
fn an_extracted_launch_gives_the_applications_result() {
    let sandbox = of_kernel("typedef float T;", "a[i] = a[i] * number + 1;");
    let listed = sandbox.cloison().args(["replay", "run.cap", "--list"]).succeeds_quietly();
    assert_eq!(listed.lines().last(), Some("     5  k over 128 in groups of 16"));
    replay(&sandbox, OURS).args(["--extract", "5", "-o", "out"]).succeeds();
    let program = Build::program(sandbox.path("out/main.c").to_str().unwrap()).finish();
    sandbox.command(program).env("CLOISON_DEVICES", OURS).succeeds_quietly();
    assert!(
        fs::read(sandbox.path("output-0.bin")).unwrap()
            == fs::read(sandbox.path("result")).unwrap()
    );
    let beyond = replay(&sandbox, OURS).args(["--extract", "6", "-o", "out"]).finish();
    assert!(beyond.stderr.contains("only 5 launches") && !beyond.status.success(), "{beyond}");
}

#[test]
fn a_difference_is_named_by_its_launch_and_its_declared_type() {
    let sandbox = of_kernel(
        "typedef struct { int id; float3 at; } T;",
        "a[i].at += 1; if (number == 3 && i >= 126) a[i].at.y = IS_POCL ? 2.5f : 2.51f;",
    );
    let (status, result) = compare(&sandbox);
    let wanted = json!({
        "launch": 3, "kernel": "k", "argument": 0, "argument_name": "a", "argument_type": "T*", "index": 126,
        "member": ".at.y", "values": ["2.51", "2.5"], "count": 2, "elements": 128, "likely_causes": [],
    });
    assert_eq!(
        (status, &result["agree"], &result["difference"]),
        (Some(1), &json!(false), &wanted)
    );
    let text = sandbox.cloison().args(["compare", "run.cap", OURS, POCL]).finish().stdout;
    assert!(text.starts_with("Launch 3, of kernel k,") && text.contains("a[126].at.y"), "{text}");
    sandbox.cloison().args(["compare", "--tolerance=0.01", "run.cap", OURS, POCL]).succeeds();
}

#[test]
fn rounding_errors_do_not_add_up() {
    // Each launch is off by half the tolerance, and magnifies what it is given.
    let sandbox = of_kernel(
        "typedef float T;",
        "a[i] = (2 + sin(100 * a[i])) * (1 + IS_POCL * 5e-5f); printf(\"x\");",
    );
    let (status, result) = compare(&sandbox);
    assert_eq!((status, &result["launches"]), (Some(0), &json!(5)), "{result}");
}

#[test]
fn a_race_or_an_uninitialised_value_is_given_as_the_cause() {
    for (body, id) in [
        ("a[0] = i; a[i + 1] = IS_POCL;", "kernel/data-race"),
        (
            "local int unset[16]; a[i] = unset[i % 16] > 0 ? 5 + IS_POCL : IS_POCL; if (number > 9) unset[0] = 1;",
            "kernel/uninitialised",
        ),
    ] {
        let (_, result) = compare(&of_kernel("typedef int T;", body));
        assert_eq!(result["difference"]["likely_causes"][0]["id"], id, "{result}");
    }
}

#[test]
fn a_run_that_is_killed_replays_to_its_last_call() {
    let sandbox = Sandbox::new();
    let source = "kernel void k(global float *a, int number) { a[get_global_id(0)] += number; }";
    capture(&sandbox, OURS, "given_kernel").env("SOURCE", source).env("DIES", "1").finish();
    let outcome = replay(&sandbox, OURS).succeeds();
    assert!(
        outcome.stdout.contains("3 launches") && outcome.stderr.contains("cut short"),
        "{outcome}"
    );
}

#[test]
fn a_full_disk_ends_the_capture_and_not_the_program() {
    let sandbox = Sandbox::new();
    let program = Build::program("capture/scenes.c").finish();
    let run =
        sandbox.command("sh").args(["-c", "ulimit -f 200; exec \"$0\" same_upload"]).arg(program);
    let outcome = run.env("CLOISON_CAPTURE", "run.cap").succeeds();
    assert_eq!(outcome.stderr.matches("the capture stops here").count(), 1, "{outcome}");
    assert!(replay(&sandbox, OURS).succeeds().stderr.contains("cut short"));
}

#[test]
fn the_file_is_private_holds_data_once_and_replaces_only_a_capture() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        capture(&sandbox, OURS, "same_upload").succeeds_quietly();
    }
    let file = fs::metadata(sandbox.path("run.cap")).unwrap();
    assert_eq!((file.permissions().mode() & 0o777, file.len() >> 20), (0o600, 1));
    sandbox.write("run.cap", "a thesis");
    assert!(capture(&sandbox, OURS, "same_upload").finish().stderr.contains("is not a capture"));
    assert_eq!(fs::read(sandbox.path("run.cap")).unwrap(), b"a thesis");
}

#[test]
fn a_bad_file_or_selector_gets_a_message() {
    let sandbox = Sandbox::new();
    capture(&sandbox, OURS, "transfers").succeeds_quietly();
    let unmatched = sandbox.cloison().args(["compare", "run.cap", OURS, "vendor=nobody"]).finish();
    assert!(
        unmatched.stderr.contains("vendor=nobody: no device") && unmatched.status.code() == Some(2),
        "{unmatched}"
    );
    let good = fs::read(sandbox.path("run.cap")).unwrap();
    for (at, message) in
        [(0, "not a capture"), (16, "newer Cloison"), (good.len() / 2, "damaged at byte")]
    {
        let mut bytes = good.clone();
        bytes[at] ^= 2;
        sandbox.write("run.cap", bytes);
        let outcome = replay(&sandbox, OURS).finish();
        assert!(outcome.stderr.contains(message) && outcome.status.code() == Some(2), "{outcome}");
    }
}

#[test]
fn the_first_format_still_replays() {
    let sandbox = Sandbox::new();
    for (scene, reads) in
        [("images", 2), ("pointers_in_svm", 2), ("user_events", 1), ("transfers", 3)]
    {
        let file = cloison_tests::source(format!("capture/format-1/{scene}.cap"));
        let outcome = sandbox.cloison().arg("replay").arg(file).succeeds();
        assert!(is_faithful(&outcome, reads), "{outcome}");
    }
}

#[test]
fn a_forked_child_gets_a_capture_of_its_own_or_says_why_not() {
    let (sandbox, program) = (Sandbox::new(), Build::program("capture/forking.c").finish());
    let run = || sandbox.cloison().args(["run", "--capture", "run.cap", "--"]).arg(&program);
    let said = run().succeeds().stderr;
    let (_, file) = said.trim().split_once(" is captured to ").expect(&said);
    let outcome = sandbox.cloison().args(["replay", file]).succeeds();
    assert!(outcome.stdout.contains(": 1 of 1 are the same"), "{outcome}");
    assert!(run().arg("buffer").succeeds().stderr.contains("this process is not captured"));
}
