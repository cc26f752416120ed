//! `cloison explain`: the cause and fix of a finding.

use std::io::Write;
use std::process::ExitCode;

use anyhow::bail;
use cloison_layers::Rule;

#[derive(clap::Args)]
pub struct Args {
    /// A finding's id, such as handle/unknown, or a kind, such as handle; without one, all are listed
    id: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut out = std::io::stdout().lock();
    let Some(given) = args.id else {
        for rule in Rule::ALL {
            writeln!(out, "{:32} {}", rule.id(), rule.severity().name())?;
        }
        return Ok(ExitCode::SUCCESS);
    };
    // The id may have been pasted with what surrounds it, as in `error[handle/null]:`.
    let id = given.rsplit('[').next().unwrap_or_default().trim().trim_end_matches([']', ':', '/']);
    let id = id.to_lowercase();
    let is_meant = |rule: &&Rule| rule.id() == id || rule.id().split('/').any(|part| part == id);
    let sections: Vec<_> = (Rule::ALL.iter().filter(is_meant))
        .map(|rule| format!("{}\n\n{}\n", rule.id(), rule.explanation()))
        .collect();
    if sections.is_empty() {
        bail!("no finding has the id {given:?}; `cloison explain` lists them");
    }
    write!(out, "{}", sections.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}
