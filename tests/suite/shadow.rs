//! Shadow launches: the checks inside kernels, for programs that run on other devices.

use std::path::{Path, PathBuf};

use cloison_tests::{Build, Run, Sandbox, source};
use serde_json::Value;

use crate::validation::{client, findings, ids};

fn scenes() -> PathBuf {
    Build::program("shadow/scenes.c").finish()
}

/// The built-in device is not even listed.
fn on_pocl() -> Sandbox {
    Sandbox::new().with_pocl().with_config("cpu = 'off'\nvalidate = 'kernel'")
}

/// A vendor that has USM and SPIR-V, and that is quick to compile.
fn on_the_isolated_device() -> Sandbox {
    Sandbox::new().with_config("isolate = 'all'\nvalidate = 'kernel'")
}

fn run<'a>(sandbox: &'a Sandbox, program: &Path, case: &str, twin: &str) -> Run<'a> {
    sandbox.command(program).args([case, twin])
}

/// The first error ends the program, which shows that it came before a launch that might have.
fn first_error(sandbox: &Sandbox, run: Run) -> Value {
    let (outcome, found) = findings(sandbox, run.env("CLOISON_ON_ERROR", "abort"));
    let error = found.into_iter().find(|it| it["severity"] == "error");
    error.unwrap_or_else(|| panic!("there is no error: {outcome}"))
}

/// Runs both twins of the cases that are listed with a finding about kernels, and are wanted.
fn judge(sandbox: &Sandbox, program: &Path, is_wanted: impl Fn(&str) -> bool) -> usize {
    let list = sandbox.command(program).arg("--list").succeeds_quietly();
    let cases = list.lines().filter_map(|line| line.split_once(' '));
    let cases: Vec<_> = cases.filter(|it| it.1.starts_with("kernel") && is_wanted(it.0)).collect();
    for &(case, expected) in &cases {
        let run = |twin| run(sandbox, program, case, twin).env("CLOISON_SHADOW", "all");
        assert_eq!(run("good").succeeds().stderr, "", "{case}");
        let first = match expected {
            "kernel/possibly-uninitialised" => findings(sandbox, run("bad")).1.remove(0),
            _ => first_error(sandbox, run("bad")),
        };
        assert!(first["id"].as_str().unwrap().starts_with(expected), "{case}: {first}");
    }
    cases.len()
}

#[test]
fn ordinary_kernel_bugs_are_described_on_pocl_as_on_the_built_in_device() {
    let (pocl, built_in) = (on_pocl(), Sandbox::new().with_config("validate = 'kernel'"));
    let program = client("misuse");
    let list = built_in.command(&program).arg("--list").succeeds_quietly();
    let cases: Vec<_> = list.lines().filter_map(|line| line.strip_suffix(" kernel")).collect();
    assert!(cases.len() >= 7);
    for case in cases {
        run(&pocl, &program, case, "good").succeeds_quietly();
        let [there, here] = [&pocl, &built_in].map(|sandbox| {
            let error = first_error(sandbox, run(sandbox, &program, case, "bad"));
            ["id", "parameter", "message", "excerpt", "count", "backtrace"]
                .map(|it| error[it].clone())
        });
        assert_eq!(there, here);
    }
}

#[test]
fn the_order_of_commands_and_the_macros_are_those_of_pocl() {
    let is_wanted = |case: &str| case.contains("macros") || is_about_order(case);
    assert_eq!(judge(&on_pocl(), &scenes(), is_wanted), 4);
}

fn is_about_order(case: &str) -> bool {
    ["user_event", "order", "callback"].iter().any(|it| case.ends_with(it))
}

#[test]
fn images_and_shared_memory_are_copied_from_pocl() {
    let is_wanted = |case: &str| case.contains("through_svm") || case.contains("address_mode");
    assert_eq!(judge(&on_pocl(), &client("kernels"), is_wanted), 2);
}

#[test]
fn programs_order_and_memory_are_followed_on_an_isolated_vendor() {
    let sandbox = on_the_isolated_device();
    // That one is in a command buffer.
    assert!(judge(&sandbox, &client("kernels"), |it| it != "past_a_buffer_after_an_update") >= 15);
    assert!(judge(&sandbox, &scenes(), |case| !case.contains("macros")) >= 9);
}

#[test]
fn spirv_is_checked_with_its_constants() {
    let sandbox = on_the_isolated_device();
    let assemble =
        sandbox.command("spirv-as").args(["--target-env", "spv1.1", "-o", "shifted.spv"]);
    assemble.arg(source("shadow/shifted.spvasm")).succeeds();
    run(&sandbox, &scenes(), "from_spirv", "good").succeeds_quietly();
    let error = first_error(&sandbox, run(&sandbox, &scenes(), "from_spirv", "bad"));
    assert_eq!(error["id"], "kernel/out-of-bounds");
}

#[test]
fn a_sample_has_the_last_group_and_invents_no_uninitialised_value() {
    let (sandbox, case) = (on_the_isolated_device(), "last_of_a_huge_launch");
    let (outcome, found) = findings(&sandbox, run(&sandbox, &scenes(), case, "good"));
    assert!(outcome.status.success() && found.is_empty(), "{outcome}");
    assert!(
        outcome.stderr.contains("of 2 launches") && outcome.stderr.contains("sampled"),
        "{outcome}"
    );
    let error = first_error(&sandbox, run(&sandbox, &scenes(), case, "bad"));
    assert!(error["message"].as_str().unwrap().contains("work-item 1048575 "), "{error}");
}

#[test]
fn a_shadow_leaves_no_trace() {
    let sandbox = on_pocl();
    assert_eq!(run(&sandbox, &scenes(), "leaves_no_trace", "good").succeeds_quietly(), "42\n");
    run(&sandbox, &scenes(), "refused_by_the_vendor", "good").succeeds_quietly();
}

#[test]
fn what_cannot_be_checked_runs_all_the_same_and_the_summary_says_why() {
    let sandbox = on_pocl();
    for (case, reason) in [
        ("host_pointer_in_a_buffer", "it follows a pointer into memory that was not copied"),
        ("waits_for_the_host", "a work-group takes too long, or waits"),
        ("local_size_left_open", "it depends on a local size that the driver chooses"),
        ("foreign_source", "the built-in device cannot build it: <source>:1:"),
        ("variable_changed_earlier", "an earlier launch may have changed its program-scope"),
    ] {
        let run = run(&sandbox, &scenes(), case, "good").env("CLOISON_SHADOW", "all");
        let (outcome, found) = findings(&sandbox, run);
        let is_told = outcome.stderr.contains(&format!("1 launch of 'k': {reason}"));
        assert!(outcome.status.success() && found.is_empty() && is_told, "{case}: {outcome}");
    }
}

#[test]
fn a_sample_knows_a_kernel_that_is_built_again() {
    let sandbox = on_pocl();
    let summary = run(&sandbox, &scenes(), "built_again_after_a_stall", "good").succeeds().stderr;
    assert!(summary.contains("2 launches of 'k': a work-group takes too long"), "{summary}");
}

#[test]
fn launches_that_a_vendor_may_refuse_are_checked_too() {
    let sandbox = on_the_isolated_device();
    let run = run(&sandbox, &scenes(), "with_uneven_groups", "good").env("CLOISON_SHADOW", "all");
    let error = first_error(&sandbox, run);
    assert!(error["message"].as_str().unwrap().contains("work-item 256 "), "{error}");
}

#[test]
fn bytes_that_are_never_written_cost_no_memory() {
    for sandbox in [on_the_isolated_device(), Sandbox::new().with_config("validate = 'kernel'")] {
        let mut run = run(&sandbox, &scenes(), "many_buffers_barely_written", "good");
        let mebibytes: u32 = run.succeeds().stdout.trim().parse().unwrap();
        assert!(mebibytes < 400, "{mebibytes} MiB");
    }
}

#[test]
fn shadows_can_be_turned_off() {
    let sandbox = on_the_isolated_device();
    let run = || run(&sandbox, &client("kernels"), "race_between_groups", "bad");
    assert_eq!(ids(&findings(&sandbox, run()).1), ["kernel/data-race"]);
    run().env("CLOISON_SHADOW", "off").succeeds_quietly();
}
