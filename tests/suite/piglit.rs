//! piglit's `cl` profile on the CPU device. Only the tests in `piglit/not-passing.txt` may fail.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use cloison_tests::{Sandbox, source};

const LEAST_PASSING: usize = 690;

#[test]
fn only_the_listed_tests_do_not_pass() {
    let sandbox = Sandbox::new();
    sandbox
        .command("piglit")
        .args(["run", "cl", "-c", "-l", "dummy", "--timeout", "120", "results"])
        .env("PIGLIT_COMPRESSION", "none")
        .env("CLOISON_BACKEND", "cranelift")
        .limit(Duration::from_secs(3600))
        .succeeds();
    let report = fs::read(sandbox.path("results/results.json")).expect("piglit's report");
    let report: serde_json::Value = serde_json::from_slice(&report).expect("JSON");
    let tests = report["tests"].as_object().expect("a result for each test");

    let list = fs::read_to_string(source("piglit/not-passing.txt")).expect("the list");
    let listed: BTreeSet<_> =
        list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let unknown: Vec<_> = listed.iter().filter(|&&name| !tests.contains_key(name)).collect();
    assert!(unknown.is_empty(), "piglit has no such tests: {unknown:?}");

    let (passing, others): (Vec<_>, Vec<_>) =
        tests.iter().partition(|(_, test)| test["result"] == "pass");
    let surprises: Vec<_> = others
        .iter()
        .filter(|(name, _)| !listed.contains(name.as_str()))
        .map(|(name, test)| format!("{name}: {} {}", test["result"], test["err"]))
        .collect();
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    assert!(passing.len() >= LEAST_PASSING, "only {} of {} pass", passing.len(), tests.len());
}
