//! The `cloison` command.
#![forbid(unsafe_code)]

mod doctor;
mod explain;
mod run;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

/// Looks after OpenCL: its drivers, its programs and its kernels
#[derive(Parser)]
#[command(name = "cloison", version)]
enum Command {
    /// List every OpenCL driver, try it, and explain what is wrong
    Doctor(doctor::Args),
    /// Run a program on Cloison, even one that bundles its own OpenCL loader
    Run(run::Args),
    /// Give the cause and the fix of a validation finding
    Explain(explain::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Doctor(args) => doctor::run(args),
        Command::Run(args) => run::run(args),
        Command::Explain(args) => explain::run(args),
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wanted.
        if error
            .downcast_ref::<std::io::Error>()
            .is_none_or(|it| it.kind() != ErrorKind::BrokenPipe)
        {
            eprintln!("cloison: {error:#}");
        }
        ExitCode::from(2)
    })
}
