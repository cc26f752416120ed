//! The harness for tests that go through the built library.
//!
//! A test compiles a client with [`Build`], makes a [`Sandbox`] with the vendors that it wants, and
//! runs one in the other:
//!
//! ```text
//! let client = Build::program("loader/calls.c").finish();
//! let run = Sandbox::new().with_pocl().command(client).env("CLOISON_CPU", "off").succeeds();
//! assert_eq!(run.stderr, "");
//! ```
#![forbid(unsafe_code)]

mod build;
mod run;
mod sandbox;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub use build::Build;
pub use run::{Outcome, Run};
pub use sandbox::Sandbox;

/// A file or folder below `tests/`.
pub fn source(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Cargo's build folder: the running test is `TARGET/PROFILE/deps/NAME`.
fn target() -> PathBuf {
    let executable = std::env::current_exe().expect("the test's own path");
    executable.ancestors().nth(3).expect("a test inside the build folder").to_owned()
}

/// The prefix under test, with `lib/`, `bin/` and `libexec/`. It is built on first use, in the
/// test's own profile, unless `CLOISON_TEST_DIST` names one.
pub fn dist() -> &'static Path {
    static DIST: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let built = DIST.get_or_init(|| match std::env::var_os("CLOISON_TEST_DIST") {
        Some(given) => std::fs::canonicalize(given).map_err(|error| error.to_string()),
        None => build_dist(),
    });
    built.as_deref().unwrap_or_else(|error| panic!("there is no library to test:\n{error}"))
}

fn build_dist() -> Result<PathBuf, String> {
    let dev = cfg!(debug_assertions);
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(source("..")).args(["xtask", "dist"]).args(dev.then_some("--dev"));
    let output = cargo.output().map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    Ok(target().join(if dev { "dist-dev" } else { "dist" }))
}
