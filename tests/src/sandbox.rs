//! A throw-away home with vendors of the test's choosing.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Run, Target};

const SYSTEM_POCL: &str = "/etc/OpenCL/vendors/pocl.icd";

/// Programs run here see the library under test, an empty home, and no vendor until one is added.
pub struct Sandbox {
    root: TempDir,
    target: Target,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self::for_target(Target::Host)
    }

    /// Its programs run under the target's emulator.
    pub fn for_target(target: Target) -> Self {
        let root = TempDir::with_prefix("cloison-test-").expect("a temporary folder");
        for folder in ["home", "vendors", "tmp"] {
            fs::create_dir(root.path().join(folder)).expect("a folder in the sandbox");
        }
        Self { root, target }
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// A path in the sandbox, whose root is the working directory of its programs.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(relative)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().expect("a folder")).expect("a folder in the sandbox");
        fs::write(&path, contents).expect("a file in the sandbox");
        path
    }

    /// Installs `vendors/NAME.icd`.
    pub fn with_vendor(self, name: &str, library: impl AsRef<Path>) -> Self {
        self.write(format!("vendors/{name}.icd"), format!("{}\n", library.as_ref().display()));
        self
    }

    /// Installs the system's PoCL as `pocl.icd`.
    pub fn with_pocl(self) -> Self {
        let library = fs::read_to_string(SYSTEM_POCL)
            .expect("PoCL is missing; `cargo xtask test` installs what the tests need");
        self.with_vendor("pocl", library.trim())
    }

    /// Writes the user's `cloison.toml`.
    pub fn with_config(self, text: &str) -> Self {
        self.write("home/.config/cloison/cloison.toml", text);
        self
    }

    /// A program to run here, with nothing of the test's own environment but `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Run<'_> {
        let (target, dist) = (self.target, self.target.dist());
        let run = Run::new(self, program.as_ref())
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"));
        match target {
            Target::Windows => run.env("WINEPATH", target.spell(dist.join("bin"))),
            _ => run
                .env("OCL_ICD_VENDORS", self.path("vendors"))
                .env("LD_LIBRARY_PATH", dist.join("lib")),
        }
    }

    /// The `cloison` command.
    pub fn cloison(&self) -> Run<'_> {
        let name = if self.target == Target::Windows { "bin/cloison.exe" } else { "bin/cloison" };
        self.command(self.target.dist().join(name))
            .env_remove("LD_LIBRARY_PATH")
            .env_remove("WINEPATH")
    }
}
