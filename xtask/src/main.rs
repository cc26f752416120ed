//! Builds, tests and packages Cloison.
#![forbid(unsafe_code)]

mod artefacts;
mod checks;
mod dist;
mod link;
mod shell;
mod system;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use dist::Profile;

const USAGE: &str = "\
usage: cargo xtask TASK

  dist [--dev] [--out DIR]   build a relocatable prefix in target/dist (target/dist-dev with --dev)
  demo                       build everything and run a kernel through libOpenCL.so.1
  test [ARGUMENT...]         install what the tests need, and run them; arguments go to cargo test
  lint                       check the formatting and lints of the Rust, C, shell and Python";

fn main() -> ExitCode {
    let outcome = task().inspect_err(|error| eprintln!("xtask: {error:#}"));
    ExitCode::from(u8::from(outcome.is_err()))
}

fn task() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match arguments.as_slice() {
        ["dist", options @ ..] => dist_task(options),
        ["demo"] => checks::demo(),
        ["test", rest @ ..] => checks::test(rest),
        ["lint"] => checks::lint(),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("{USAGE}"),
    }
}

fn dist_task(options: &[&str]) -> Result<()> {
    let (mut profile, mut out) = (Profile::Release, None);
    let mut options = options.iter();
    while let Some(&option) = options.next() {
        match option {
            "--dev" => profile = Profile::Dev,
            "--out" => out = Some(PathBuf::from(options.next().context("--out needs a folder")?)),
            _ => bail!("unknown option {option}\n\n{USAGE}"),
        }
    }
    dist::build(profile, &out.unwrap_or_else(|| profile.default_prefix()))
}
