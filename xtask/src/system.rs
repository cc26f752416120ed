//! Installing the Debian packages that a task needs.

use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

/// The names in a list that has one a line, and comments.
pub fn listed(list: &str) -> Vec<&str> {
    list.lines().filter_map(|line| line.split('#').next()?.split_whitespace().next()).collect()
}

/// Installs those that are missing. On other systems it can only say what is needed.
pub fn require(packages: &[&str]) -> Result<()> {
    let format = "--showformat=${db:Status-Status} ${Package}\n";
    let Ok(known) = shell::read(shell::command("dpkg-query").args(["--show", format])) else {
        eprintln!("This needs your system's equivalents of: {}", packages.join(" "));
        return Ok(());
    };
    let installed: Vec<&str> =
        known.lines().filter_map(|it| it.strip_prefix("installed ")).collect();
    let missing: Vec<&str> =
        packages.iter().copied().filter(|it| !installed.contains(it)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing {}", missing.join(" "));
    // One unreachable source fails the update, though the packages may come from another.
    if let Err(error) = shell::run(apt_get()?.arg("update")) {
        eprintln!("Going on with the package lists at hand: {error}");
    }
    shell::run(apt_get()?.args(["install", "--yes", "--no-install-recommends"]).args(&missing))
        .with_context(|| format!("install these packages and try again: {}", missing.join(" ")))
}

fn apt_get() -> Result<Command> {
    let is_root = shell::read(shell::command("id").arg("-u"))? == "0";
    let mut command = shell::command(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    // A machine that has just started may still be installing its own updates.
    command.args(["-o", "DPkg::Lock::Timeout=300"]);
    Ok(command)
}
