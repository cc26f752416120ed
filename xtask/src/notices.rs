//! The licences of the crates that are linked in, which have to go with the binaries.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::artefacts::{BUILT, LOADER_PACKAGE};
use crate::cross::Target;
use crate::shell;

/// Every crate with its licence, and then each distinct text with the crates that carry it.
pub fn text() -> Result<String> {
    text_for(None)
}

/// The same for the binaries of another system.
pub fn text_for(target: Option<Target>) -> Result<String> {
    let mut tree = shell::cargo();
    tree.args(["tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none"]);
    tree.args(target.iter().flat_map(|it| ["--target", it.triple()]));
    for package in BUILT.iter().map(|(package, ..)| *package).chain([LOADER_PACKAGE]) {
        tree.args(["--package", package]);
    }
    let tree = shell::read(tree.arg("--format={p}|{l}|"))?;
    let crates: BTreeSet<(&str, &str)> = (tree.lines())
        .filter_map(|line| line.rsplit_once('|')?.0.split_once('|'))
        // Our own crates are followed by their folder.
        .filter(|(package, _)| !package.ends_with(')'))
        .collect();

    let mut notice = String::from("Cloison contains Rust's standard library (MIT OR Apache-2.0)");
    notice += " and these crates.\n\n";
    let mut carriers = BTreeMap::<String, Vec<&str>>::new();
    for (package, licence) in crates {
        writeln!(notice, "{package}: {licence}")?;
        for text in licence_texts(&source_of(package)?)? {
            carriers.entry(text).or_default().push(package);
        }
    }
    for (text, packages) in carriers {
        write!(notice, "\n{}\n{}\n\n{text}\n", "=".repeat(79), packages.join("\n"))?;
    }
    Ok(notice)
}

/// Where cargo has unpacked `NAME vVERSION`.
fn source_of(package: &str) -> Result<PathBuf> {
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let registries = home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
    let folder = package.replacen(" v", "-", 1);
    let mut places = registries.into_iter().flatten().flatten().map(|it| it.path().join(&folder));
    places.find(|it| it.is_dir()).with_context(|| format!("cannot find the source of {package}"))
}

fn licence_texts(source: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        let is_notice = ["LICEN", "COPY", "NOTICE"].iter().any(|start| name.starts_with(start));
        if is_notice && entry.path().is_file() {
            let text = String::from_utf8_lossy(&fs::read(entry.path())?).replace('\r', "");
            texts.push(text.trim_matches('\n').to_owned());
        }
    }
    Ok(texts)
}
