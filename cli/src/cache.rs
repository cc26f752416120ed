//! `cloison cache`: shows and clears what is kept on disk.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use cloison_driver::cache as kernels;

/// Each cache's folder. Nothing else under the root is ours to remove.
const FOLDERS: [&str; 2] = [kernels::FOLDER, "vendors"];

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_value_t = Action::Show)]
    action: Action,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Print each cache's folder and size
    Show,
    /// Remove compiled kernels and the results of trying drivers; running programs are unharmed
    Clear,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    cloison_config::report_problems();
    let root = cloison_os::dirs::cache_root()
        .context("there is no cache: neither XDG_CACHE_HOME nor HOME names a folder")?;
    let mut out = io::stdout().lock();
    for name in FOLDERS {
        let folder = root.join(name);
        let files = files(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
        let entries = if files.len() == 1 { "entry" } else { "entries" };
        let amount =
            format!("{} {entries}, {}", files.len(), size(files.iter().map(|file| file.1).sum()));
        let amount = match (args.action, kernels::limit()) {
            (Action::Clear, _) => {
                for (path, _) in &files {
                    unless_gone(fs::remove_file(path))
                        .with_context(|| format!("cannot remove {}", path.display()))?;
                }
                format!("removed {amount}")
            }
            _ if name != kernels::FOLDER => amount,
            (_, 0) => format!("{amount} (turned off)"),
            (_, limit) => format!("{amount} of {}", size(limit)),
        };
        writeln!(out, "{}: {amount}", folder.display())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Other processes add and remove entries all the time.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn files(folder: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    let mut files = Vec::new();
    for entry in unless_gone(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let about = unless_gone(entry.metadata())?.filter(|it| !it.is_dir());
        files.extend(about.map(|it| (entry.path(), it.len())));
    }
    Ok(files)
}

fn size(bytes: u64) -> String {
    if bytes < 1 << 20 {
        format!("{} KB", bytes.div_ceil(1 << 10))
    } else {
        format!("{:.1} MB", bytes as f64 / f64::from(1 << 20))
    }
}
