//! Guard zones catch overruns on other vendors' devices, and cannot be seen.
//!
//! PoCL's buffers are padded through SVM. Those of the built-in device, when it is isolated, are
//! sub-buffers, as on a GPU.

use cloison_tests::{Build, Run, Sandbox};

use crate::validation::{client, findings, ids};

const ID: &str = "kernel/out-of-bounds";

fn case<'a>(sandbox: &'a Sandbox, isolate: &str, case: &str, twin: &str) -> Run<'a> {
    sandbox.command(client("guards")).args([case, twin]).env("CLOISON_ISOLATE", isolate)
}

fn as_a_gpu() -> Sandbox {
    Sandbox::new().with_config("cpu_as_gpu = true")
}

/// Checks the cases that the device can run, and gives their number.
fn check_all(sandbox: &Sandbox, isolate: &str) -> usize {
    case(sandbox, isolate, "save", "good").succeeds();
    let guarded = |name, twin| case(sandbox, isolate, name, twin).env("CLOISON_VALIDATE", ID);
    assert_eq!(
        guarded("appearances", "good").succeeds().stdout,
        case(sandbox, isolate, "appearances", "good").succeeds().stdout
    );
    guarded("nothing_outlives_a_context", "good").succeeds();
    let list = sandbox.command(client("guards")).arg("--list").succeeds_quietly();
    let cases = list.lines().filter_map(|line| line.split_once(' ')).filter(|it| it.1 != "-");
    let mut count = 0;
    for (name, expected) in cases {
        let (outcome, found) = findings(sandbox, guarded(name, "good"));
        if outcome.status.code() == Some(77) {
            continue;
        }
        assert!(outcome.status.success() && found.is_empty(), "{name}, correct: {outcome}");
        let (outcome, found) = findings(sandbox, guarded(name, "bad"));
        assert!(outcome.status.success() && ids(&found) == [ID], "{name}: {outcome}");
        let message = found[0]["message"].as_str().unwrap();
        // Nothing orders the two launches of that case, so either may be to blame.
        let is_certain = !message.contains("or else") || name == "overtaken_in_another_queue";
        assert!(message.contains(expected) && is_certain, "{name}: {outcome}");
        count += 1;
    }
    count
}

#[test]
fn overruns_are_caught_and_zones_are_hidden_on_pocl() {
    assert_eq!(check_all(&Sandbox::new().with_pocl(), "none"), 18);
}

#[test]
fn overruns_are_caught_and_zones_are_hidden_on_an_isolated_device() {
    assert_eq!(check_all(&Sandbox::new(), "all"), 20);
}

#[test]
fn overruns_are_caught_and_zones_are_hidden_on_a_device_that_says_it_is_a_gpu() {
    assert_eq!(check_all(&as_a_gpu(), "all"), 19);
}

#[test]
fn a_gpu_copies_zones_to_pinned_memory() {
    let sandbox = as_a_gpu();
    let layer = Build::library("validation/faulty_layer.c", "libfaulty.so").finish();
    case(&sandbox, "all", "save", "good").succeeds();
    let run = case(&sandbox, "all", "once_among_many", "bad").env("CLOISON_VALIDATE", ID);
    let run = run.env("OPENCL_LAYERS", layer).env("FAULT", "pinned_reads");
    let (outcome, found) = findings(&sandbox, run);
    assert!(outcome.status.success() && ids(&found) == [ID], "{outcome}");
}

#[test]
fn a_buffer_stays_with_its_padding() {
    let sandbox = Sandbox::new();
    let layer = Build::library("validation/faulty_layer.c", "libfaulty.so").finish();
    case(&sandbox, "all", "save", "good").succeeds();
    let run = case(&sandbox, "all", "after_other_first_uses", "good").env("CLOISON_VALIDATE", ID);
    run.env("OPENCL_LAYERS", layer).env("FAULT", "parents_first").succeeds();
}

#[test]
fn zones_are_hidden_where_a_vendor_shows_the_default_access() {
    let sandbox = Sandbox::new();
    let layer = Build::library("validation/faulty_layer.c", "libfaulty.so").finish();
    let appearances = |validate| {
        let run = case(&sandbox, "all", "appearances", "good").env("CLOISON_VALIDATE", validate);
        run.env("OPENCL_LAYERS", &layer).env("FAULT", "shown_access").succeeds().stdout
    };
    assert_eq!(appearances(ID), appearances("0"));
}

#[test]
fn an_overrun_is_told_once_with_its_launch_and_counts_as_an_error() {
    let sandbox = Sandbox::new().with_pocl();
    let run = case(&sandbox, "all", "after_the_end", "bad").env("CLOISON_VALIDATE", "all");
    let (outcome, mut found) = findings(&sandbox, run.env("CLOISON_EXIT_CODE", "86"));
    found.retain(|finding| finding["id"] == ID);
    assert_eq!((found.len(), outcome.status.code()), (1, Some(86)), "{outcome}");
    assert_eq!(found[0]["backtrace"][0]["function"], "poke_after", "{outcome}");
}

#[test]
fn a_bad_read_hides_no_write() {
    let sandbox = Sandbox::new().with_pocl();
    let run = case(&sandbox, "none", "write_after_a_bad_read", "bad").env("CLOISON_VALIDATE", ID);
    let (outcome, found) = findings(&sandbox, run);
    assert_eq!(ids(&found), [ID, ID], "{outcome}");
}
