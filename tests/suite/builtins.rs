//! The built-in functions on the CPU device, against references in higher precision.

use std::time::Duration;

use cloison_tests::{Build, Sandbox, source};

fn passes(client: &str, backend: &str, arguments: &[&str]) -> String {
    let client = Build::program(&format!("builtins/{client}.c")).finish();
    let sandbox = Sandbox::new();
    let run = sandbox.command(client).args(arguments).env("CLOISON_BACKEND", backend);
    run.limit(Duration::from_secs(600)).succeeds_quietly()
}

#[test]
fn maths_is_within_its_limits() {
    passes("maths", "cranelift", &["20000", "1"]);
}

#[test]
fn vector_maths_is_within_its_limits() {
    passes("maths", "cranelift", &["2000", "4"]);
}

#[test]
fn maths_is_within_its_limits_with_llvm() {
    passes("maths", "llvm", &["2000", "1"]);
}

#[test]
fn conversions_round_and_saturate() {
    passes("conversions", "cranelift", &[]);
}

#[test]
fn functions_match_their_definitions() {
    let kernel = source("builtins/identities.cl");
    let kernel = kernel.to_str().expect("a path in UTF-8");
    passes("identities", "cranelift", &[kernel, "1", "5", "8", "29", "128"]);
    passes("identities", "llvm", &[kernel, "29"]);
}

#[test]
fn every_image_format_and_sampler_works() {
    assert_eq!(passes("images", "cranelift", &[]), "91 formats\n");
}
