//! Checked kernels, through the validator's settings and reports.

use std::fs;

use cloison_tests::{Outcome, Sandbox};
use serde_json::Value;

use crate::validation::client;

fn run(sandbox: &Sandbox, options: &[&str], file: &str, case: [&str; 2]) -> (Outcome, Vec<Value>) {
    let report = sandbox.write("report.jsonl", "");
    let command = sandbox.cloison().arg("run").args(options).arg("--").arg(client(file));
    let outcome = command.args(case).env("CLOISON_REPORT", &report).succeeds();
    let lines = fs::read_to_string(report).unwrap();
    (outcome, lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn each_bug_is_named_and_each_correct_twin_is_left_in_peace() {
    let sandbox = Sandbox::new();
    for file in ["misuse", "kernels"] {
        let list = sandbox.command(client(file)).arg("--list").succeeds_quietly();
        let cases = list.lines().filter_map(|line| line.split_once(' '));
        let cases: Vec<_> = cases.filter(|(_, id)| id.starts_with("kernel")).collect();
        assert!(cases.len() >= 7, "{list}");
        for (case, expected) in cases {
            let (outcome, _) = run(&sandbox, &["--validate=all"], file, [case, "good"]);
            assert_eq!(outcome.stderr, "", "{case}");
            let (outcome, found) = run(&sandbox, &["--validate=all"], file, [case, "bad"]);
            let is_named = |it: &Value| it["id"].as_str().unwrap().starts_with(expected);
            assert!(!found.is_empty() && found.iter().all(is_named), "{case}: {outcome}");
        }
    }
}

#[test]
fn a_finding_has_its_source_line_its_count_and_its_enqueue() {
    let case = ["past_a_sub_buffer", "bad"];
    let (outcome, found) = run(&Sandbox::new(), &["--validate=kernel"], "kernels", case);
    let [finding] = &found[..] else { panic!("{outcome}") };
    assert_eq!(finding["excerpt"], "<source>:2:6: here\n  a[i] = 7; }\n       ^\n");
    assert_eq!(finding["count"], 128);
    assert!(finding["backtrace"].to_string().contains("past_a_sub_buffer"), "{finding}");
    assert!(outcome.stderr.contains("of argument 'a', which has 512 bytes"), "{outcome}");
}

#[test]
fn each_check_can_be_on_alone() {
    for (kinds, count) in [("1", 0), ("kernel/data-race", 0), ("kernel/division-by-zero", 1)] {
        let option = format!("--validate={kinds}");
        let (outcome, found) =
            run(&Sandbox::new(), &[&option], "kernels", ["divided_by_zero", "bad"]);
        assert_eq!(found.len(), count, "{kinds}: {outcome}");
    }
}

#[test]
fn kernels_that_run_elsewhere_get_a_notice_and_can_be_steered() {
    let (sandbox, case) = (Sandbox::new().with_pocl(), ["race_between_groups", "bad"]);
    let (outcome, found) = run(&sandbox, &["--validate=all"], "kernels", case);
    assert!(found.is_empty() && outcome.stderr.contains("are not checked"), "{outcome}");
    let (outcome, found) = run(&sandbox, &["--validate=all", "--cpu"], "kernels", case);
    assert!(!found.is_empty() && !outcome.stderr.contains("are not checked"), "{outcome}");
}

#[test]
fn forbidden_source_is_placed_on_any_vendor() {
    let sandbox = Sandbox::new().with_pocl();
    let check = |twin| run(&sandbox, &["--validate"], "kernels", ["zero_length_array", twin]).1;
    assert_eq!(check("good"), [] as [Value; 0]);
    let found = check("bad");
    assert_eq!(found[0]["id"], "param/forbidden-source");
    assert!(found[0]["excerpt"].as_str().unwrap().starts_with("<source>:1:21: here"), "{found:?}");
}
