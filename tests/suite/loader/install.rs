//! `cargo xtask install`, in both of its layouts.

use std::process::{Command, Output};

use cloison_tests::{Sandbox, dist, source};

use super::{assert_contains, client, with_mocks};

fn xtask(arguments: &[&str], sandbox: &Sandbox) -> Output {
    let root = sandbox.path("").display().to_string();
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(source(".."))
        .arg("xtask")
        .args(arguments.iter().map(|it| it.replace('@', &root)));
    if arguments[0] == "install" {
        cargo.arg("--from").arg(dist());
    }
    cargo.output().unwrap()
}

/// The library finds its host, and the command finds the library.
fn assert_works(sandbox: &Sandbox, libraries: &str, command: &str) {
    let run = client(sandbox, "list").env("LD_LIBRARY_PATH", sandbox.path(libraries));
    assert_eq!(run.env("CLOISON_ISOLATE", "all").succeeds_quietly(), "a0@host");
    let doctor = sandbox.command(sandbox.path(command)).on_system_loader().arg("doctor");
    let report = doctor.env("CLOISON_CPU", "only").env("CLOISON_ISOLATE", "all").succeeds_quietly();
    assert_contains(&report, &[&format!("{libraries}/libOpenCL.so.1"), "kernel ok"]);
}

#[test]
fn a_prefix_can_be_moved_upgraded_and_emptied() {
    let sandbox = with_mocks(&["a"]);
    assert!(xtask(&["install", "--prefix", "@/first"], &sandbox).status.success());
    std::fs::rename(sandbox.path("first"), sandbox.path("my prefix")).unwrap();
    assert_works(&sandbox, "my prefix/lib", "my prefix/bin/cloison");
    assert!(sandbox.path("my prefix/share/man/man1/cloison-doctor.1").exists());

    assert!(xtask(&["install", "--prefix", "@/my prefix"], &sandbox).status.success());
    assert!(xtask(&["uninstall", "--prefix", "@/my prefix"], &sandbox).status.success());
    assert_eq!(
        sandbox.command("find").args(["my prefix", "!", "-type", "d"]).succeeds_quietly(),
        ""
    );

    sandbox.write("my prefix/lib/libOpenCL.so.1", "another loader");
    let refused = xtask(&["install", "--prefix", "@/my prefix"], &sandbox);
    assert_contains(&String::from_utf8_lossy(&refused.stderr), &["another loader's"]);
}

#[test]
fn a_distribution_keeps_helpers_in_a_private_folder() {
    let sandbox = with_mocks(&["a"]);
    let libdir = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let arguments = ["install", "--prefix", "/usr", "--libdir", &libdir, "--destdir", "@/root"];
    assert!(xtask(&arguments, &sandbox).status.success());
    assert_works(&sandbox, &format!("root/usr/{libdir}"), "root/usr/bin/cloison");
    let icd = std::fs::read_to_string(sandbox.path("root/etc/OpenCL/vendors/cloison.icd")).unwrap();
    assert!(sandbox.path(format!("root{}", icd.trim())).exists());
}
