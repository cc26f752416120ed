//! Correct clients under AddressSanitizer, which sees all that the library allocates, frees and
//! copies. `tests/guest/valgrind.sh` also sees its loads and stores, and takes longer.

use cloison_tests::{Build, Run, Sandbox};

/// Runs the correct twin of each case. They release all that they make, so a leak is ours.
fn all_are_clean(adjust: impl Fn(Run) -> Run) {
    let sandbox = Sandbox::new();
    for file in ["misuse", "objects", "memory"] {
        let build = Build::program(&format!("validation/{file}.c")).arg("-fsanitize=address");
        let client = build.arg("-O0").arg("-Wno-use-after-free").finish();
        let list = sandbox.command(&client).arg("--list").succeeds_quietly();
        let cases: Vec<_> = list.lines().filter_map(|line| line.split(' ').next()).collect();
        assert!(cases.len() >= 10, "{list}");
        for case in cases {
            adjust(sandbox.command(&client).args([case, "good"])).succeeds_quietly();
        }
    }
}

#[test]
fn on_the_built_in_device() {
    all_are_clean(|run| run);
}

#[test]
fn validated_and_traced() {
    all_are_clean(|run| run.env("CLOISON_VALIDATE", "1").env("CLOISON_TRACE", "trace.json"));
}

#[test]
fn isolated() {
    all_are_clean(|run| run.env("CLOISON_ISOLATE", "all"));
}
