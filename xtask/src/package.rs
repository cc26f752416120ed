//! Making the packages, from the sources in `packaging/`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::install::{self, Destination};
use crate::{shell, system};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Packages what `dist` has built in `from`, and leaves the results in `target/packages`.
pub fn all(from: &Path) -> Result<()> {
    system::require(&["build-essential", "debhelper", "rpm"])?;
    let (packages, work) = (shell::target().join("packages"), shell::target().join("packaging"));
    for folder in [&packages, &work] {
        let _ = fs::remove_dir_all(folder);
        fs::create_dir_all(folder)?;
    }
    tarball(from, &work)?;
    debian(from, &work)?;
    rpm(from, &work)?;

    for entry in fs::read_dir(&work)? {
        let name = PathBuf::from(entry?.file_name());
        if name.extension().is_some_and(|it| it == "gz" || it == "deb" || it == "rpm") {
            fs::rename(work.join(&name), packages.join(&name))?;
            println!("{}", packages.join(name).display());
        }
    }
    Ok(fs::remove_dir_all(work)?)
}

fn tarball(from: &Path, work: &Path) -> Result<()> {
    let name = format!("cloison-{VERSION}-{}-linux", std::env::consts::ARCH);
    install::install(from, &Destination { prefix: work.join(&name), libdir: None, destdir: None })?;
    let mut tar = shell::command("tar");
    tar.current_dir(work).args(["--owner=0", "--group=0", "--sort=name", "-czf"]);
    shell::run(tar.arg(format!("{name}.tar.gz")).arg(name))
}

fn debian(from: &Path, work: &Path) -> Result<()> {
    let tree = work.join("cloison");
    fs::create_dir(&tree)?;
    shell::run(shell::command("cp").args(["-R", "packaging/debian"]).arg(&tree))?;

    // The history is the repository's; Debian's tools need only the entry for this version.
    let control = fs::read_to_string(tree.join("debian/control"))?;
    let maintainer =
        control.lines().find_map(|it| it.strip_prefix("Maintainer: ")).context("no maintainer")?;
    let date = shell::read(shell::command("date").arg("--rfc-email"))?;
    let entry = format!(
        "cloison ({VERSION}) unstable; urgency=medium\n\n  * Release {VERSION}.\n\n -- {maintainer}  {date}\n"
    );
    fs::write(tree.join("debian/changelog"), entry)?;

    // Rust comes from rustup, which the check of build dependencies cannot see.
    let mut build = shell::command("dpkg-buildpackage");
    build.current_dir(tree).args(["--build=binary", "--no-sign", "--no-check-builddeps"]);
    shell::read(build.env("XTASK", this_program()).env("DIST", from)).map(drop)
}

fn rpm(from: &Path, work: &Path) -> Result<()> {
    let mut build = shell::command("rpmbuild");
    for definition in [
        format!("cloison_version {VERSION}"),
        format!("xtask {}", this_program()),
        format!("xtask_options --from \"{}\"", from.display()),
        format!("_topdir {}", work.join("rpm").display()),
        format!("_dbpath {}", work.join("rpm/database").display()),
        format!("_rpmdir {}", work.display()),
        "_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm".into(),
    ] {
        build.arg("--define").arg(definition);
    }
    shell::read(build.args(["-bb", "packaging/rpm/cloison.spec"])).map(drop)
}

/// Quoted for a shell.
fn this_program() -> String {
    format!("\"{}\"", shell::target().join("debug/xtask").display())
}
