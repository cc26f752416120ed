//! The device, the layers and the command on other systems: AArch64 Linux under qemu-user, and
//! Windows under Wine. Most clients are the ones that the host's tests use.

mod arm;
mod windows;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use cloison_tests::{Build, Outcome, Run, Sandbox, Target, source};
use serde_json::Value;

/// Emulated code in the debug profile is slow.
const PATIENCE: Duration = Duration::from_secs(900);

/// What `compiler/format-1.bin` prints.
const SAMPLE_OUTPUT: &str = "1,2\n15\n28\n43\n42\n";

fn build(target: Target, file: &str) -> Build {
    let build = Build::program(file).for_target(target);
    match target {
        Target::Windows => build.arg("-I").arg(source("windows/posix")).arg("-Wno-format"),
        _ => build,
    }
}

/// Runs those of a device client's cases that are `wanted`.
fn device_cases(target: Target, file: &str, wanted: fn(&str) -> bool, adjust: impl Fn(Run) -> Run) {
    let (sandbox, client) = (Sandbox::for_target(target), build(target, file).finish());
    let list = sandbox.command(&client).succeeds_quietly();
    let cases: Vec<_> = list.lines().filter(|case| wanted(case)).collect();
    assert!(cases.len() > 1, "{file} lists no cases");
    for case in cases {
        let mut run = adjust(sandbox.command(&client).arg(case).limit(PATIENCE));
        assert_eq!(run.succeeds_quietly(), "");
    }
}

fn runtime_works(target: Target) {
    for file in ["memory", "images", "queues", "programs"] {
        // Neither emulator can limit a process's memory.
        let wanted = |case: &str| !case.contains("cannot_be_met");
        device_cases(target, &format!("device/{file}.c"), wanted, |run| run);
    }
}

fn built_ins_pass(target: Target, backend: &str, client: &str, arguments: &[&str]) -> String {
    let client = build(target, &format!("builtins/{client}.c")).finish();
    let sandbox = Sandbox::for_target(target);
    let run = sandbox.command(client).args(arguments).env("CLOISON_BACKEND", backend);
    run.limit(PATIENCE).succeeds_quietly()
}

fn identities_hold(target: Target, backend: &str) {
    let kernel = target.spell(source("builtins/identities.cl")).replace('\\', "/");
    built_ins_pass(target, backend, "identities", &[&kernel, "29"]);
}

fn run_kernel(sandbox: &Sandbox) -> Run<'_> {
    sandbox.command(build(sandbox.target(), "compiler/run_kernel.c").finish()).limit(PATIENCE)
}

/// Even when the application rounds upward and flushes subnormals to zero.
fn results_are_the_hosts(target: Target, adjust: impl Fn(Run) -> Run) {
    let output = |sandbox: &Sandbox, adjust: &dyn Fn(Run) -> Run| {
        sandbox.write("k.cl", fs::read(source("compiler/conventions.cl")).unwrap());
        let words = ["k.cl", "options=-cl-std=CL3.0", "global=256", "local=64", "words=259"];
        adjust(run_kernel(sandbox).args(words)).succeeds_quietly()
    };
    let expected = output(&Sandbox::new(), &|run| run);
    assert!(
        expected.starts_with("-3 -1099511627776 1.000 7.000000,14.000000 text\n"),
        "{expected}"
    );
    assert!(expected.ends_with("\n32640\n"), "{expected}");
    let emulated =
        output(&Sandbox::for_target(target), &|run| adjust(run).args(["upward", "flush"]));
    assert_eq!(emulated, expected);
}

/// Unoptimised, so that the compiler leaves the bugs as they are written.
fn faulty_client(target: Target, file: &str) -> PathBuf {
    build(target, file).arg("-O0").arg("-Wno-use-after-free").finish()
}

/// A client under validation with the watcher, reporting to `report.jsonl`.
fn validated<'a>(sandbox: &'a Sandbox, file: &str, kinds: &str) -> Run<'a> {
    let (target, report) = (sandbox.target(), sandbox.write("report.jsonl", ""));
    let client = faulty_client(target, file);
    if target == Target::Windows {
        let options = ["run", &format!("--validate={kinds}"), "--report", "report.jsonl", "--"];
        return sandbox.cloison().args(options).arg(target.spell(client));
    }
    // An emulated `cloison run` could not start another program.
    let run = sandbox.command(client).preload(target.dist().join("lib/libcloison_watcher.so"));
    run.env("CLOISON_VALIDATE", kinds).env("CLOISON_REPORT", report)
}

fn findings(sandbox: &Sandbox, run: Run) -> (Outcome, Vec<Value>) {
    let outcome = run.limit(PATIENCE).succeeds();
    let lines = fs::read_to_string(sandbox.path("report.jsonl")).unwrap();
    (outcome, lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

/// Runs both twins of each case in a file that is `wanted`, by its name and expected finding.
fn diagnoses(
    target: Target,
    file: &str,
    wanted: fn(&str, &str) -> bool,
    adjust: impl Fn(Run) -> Run,
) {
    let sandbox = Sandbox::for_target(target);
    let list = sandbox.command(faulty_client(target, file)).arg("--list").succeeds_quietly();
    let cases = list.lines().filter_map(|line| line.split_once(' '));
    let cases: Vec<_> = cases.filter(|(case, expected)| wanted(case, expected)).collect();
    assert!(cases.len() > 1, "{list}");
    for (case, expected) in cases {
        let kinds = if expected.starts_with("kernel") { "all" } else { "1" };
        let run =
            |twin| findings(&sandbox, adjust(validated(&sandbox, file, kinds).args([case, twin])));
        let (outcome, found) = run("good");
        assert!(found.is_empty(), "{case}, correct: {outcome}");
        let (outcome, found) = run("bad");
        let is_named = found.iter().any(|it| it["id"].as_str().unwrap().starts_with(expected));
        assert!(is_named, "{case} should give {expected}: {outcome}");
    }
}

/// Checks that each backtrace of a case's one finding starts at a line with that call on it.
fn finding_has_lines(target: Target, file: &str, case: &str, calls: &[&str]) -> Value {
    let sandbox = Sandbox::for_target(target);
    let (outcome, found) = findings(&sandbox, validated(&sandbox, file, "1").args([case, "bad"]));
    let [finding] = &found[..] else { panic!("{outcome}") };
    let places = [finding].into_iter().chain(finding["notes"].as_array().into_iter().flatten());
    let lines: Vec<String> = places
        .map(|place| {
            let frame = &place["backtrace"][0];
            let file = frame["file"].as_str().unwrap_or_else(|| panic!("{outcome}"));
            let text = fs::read_to_string(file.replace('\\', "/")).unwrap();
            text.lines().nth(frame["line"].as_u64().unwrap() as usize - 1).unwrap().to_owned()
        })
        .collect();
    let all_match = lines.iter().zip(calls).all(|(line, call)| line.contains(call));
    assert!(lines.len() >= calls.len() && all_match, "{lines:?}: {outcome}");
    finding.clone()
}

fn a_use_after_release_has_its_lines(target: Target) {
    let calls = ["clEnqueueReadBuffer(", "clCreateBuffer(", "clReleaseMemObject("];
    finding_has_lines(target, "validation/misuse.c", "buffer_used_after_release", &calls);
}
