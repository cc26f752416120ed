//! Installing into a prefix, or into the staging folder of a package.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::artefacts::*;
use crate::{dist, shell};

/// Lists what a prefix has been given, one path a line, for `uninstall`.
const MANIFEST: &str = "share/cloison/installed-files";

pub struct Destination {
    pub prefix: PathBuf,
    /// Below the prefix, as in `lib64`. With it, files are laid out as a distribution wants them:
    /// our own libraries and helpers in a private folder, and configuration in `/etc`.
    pub libdir: Option<PathBuf>,
    /// What stands for `/` while a package is being made.
    pub destdir: Option<PathBuf>,
}

struct Installer<'a> {
    to: &'a Destination,
    installed: Vec<PathBuf>,
}

/// Installs what `dist` has built in `from`.
pub fn install(from: &Path, to: &Destination) -> Result<()> {
    let libraries = to.libdir.as_deref().unwrap_or(Path::new("lib"));
    let private = libraries.join("cloison");
    let mut installer = Installer { to, installed: Vec::new() };
    installer.refuse_to_replace_another_loader(libraries)?;

    for &(_, folder, file) in BUILT {
        let is_private = to.libdir.is_some() && folder != "bin";
        let place = if is_private { &private } else { Path::new(folder) };
        installer.copy(&from.join(folder).join(file), place.join(file))?;
    }
    installer.copy(&from.join("lib").join(LOADER_FILE), libraries.join(LOADER_FILE))?;
    dist::symlink(LOADER_FILE, &installer.claim(libraries.join(LOADER_SONAME))?)?;
    dist::symlink(LOADER_SONAME, &installer.claim(libraries.join(LOADER_LINK_NAME))?)?;
    installer
        .copy(&shell::root().join("packaging/OpenCL.pc"), libraries.join("pkgconfig/OpenCL.pc"))?;
    installer.documentation(&from.join("bin/cloison"), to.libdir.as_deref())?;

    let settings = shell::root().join("vendors-config/cloison.toml");
    if to.libdir.is_some() {
        installer.copy(&settings, "/etc/cloison/cloison.toml")?;
        let device = to.prefix.join(private).join("libcloison_icd.so");
        installer.write("/etc/OpenCL/vendors/cloison.icd", format!("{}\n", device.display()))
    } else {
        installer.copy(&settings, "share/doc/cloison/cloison.toml")?;
        let lines = installer.installed.iter().map(|path| format!("{}\n", path.display()));
        installer.write(MANIFEST, lines.collect::<String>())
    }
}

pub fn uninstall(prefix: &Path) -> Result<()> {
    let manifest = fs::read_to_string(prefix.join(MANIFEST))
        .with_context(|| format!("Cloison is not installed in {}", prefix.display()))?;
    for file in manifest.lines().chain([MANIFEST]).map(|line| prefix.join(line)) {
        if file.symlink_metadata().is_ok() {
            fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
        }
    }
    for folder in ["share/doc/cloison/docs", "share/doc/cloison", "share/cloison"] {
        // It stays if the user has put something of their own in it.
        let _ = fs::remove_dir(prefix.join(folder));
    }
    Ok(())
}

impl Installer<'_> {
    /// Where a path that is relative to the prefix, or absolute, is written.
    fn place(&self, path: &Path) -> PathBuf {
        let path = self.to.prefix.join(path);
        match (&self.to.destdir, path.strip_prefix("/")) {
            (Some(root), Ok(relative)) => root.join(relative),
            _ => path,
        }
    }

    /// Overwriting it would leave no way back.
    fn refuse_to_replace_another_loader(&self, libraries: &Path) -> Result<()> {
        let loader = self.place(&libraries.join(LOADER_SONAME));
        ensure!(
            !loader.exists() || self.place(Path::new(MANIFEST)).exists(),
            "{} is another loader's; remove it, or choose another prefix",
            loader.display()
        );
        Ok(())
    }

    /// Makes room for a file. Programs that are running from the old one keep it.
    fn claim(&mut self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let place = self.place(path.as_ref());
        let folder = place.parent().context("no folder")?;
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let _ = fs::remove_file(&place);
        self.installed.push(path.as_ref().into());
        Ok(place)
    }

    fn write(&mut self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
        let place = self.claim(path)?;
        let mode = if contents.as_ref().starts_with(b"\x7fELF") { 0o755 } else { 0o644 };
        fs::write(&place, contents)
            .and_then(|()| fs::set_permissions(&place, PermissionsExt::from_mode(mode)))
            .with_context(|| format!("cannot write {}", place.display()))
    }

    fn copy(&mut self, from: &Path, path: impl AsRef<Path>) -> Result<()> {
        self.write(path, fs::read(from).with_context(|| format!("cannot read {}", from.display()))?)
    }

    fn documentation(&mut self, cloison: &Path, libdir: Option<&Path>) -> Result<()> {
        let printed = |arguments: &[&str]| {
            Ok::<_, anyhow::Error>(shell::read(shell::command(cloison).args(arguments))? + "\n")
        };
        for page in printed(&["manual"])?.lines() {
            self.write(format!("share/man/man1/{page}.1"), printed(&["manual", page])?)?;
        }
        // Debian's zsh, which goes with its multiarch folders, looks in a folder of its own.
        let is_debian = libdir.is_some_and(|folder| folder.components().count() > 1);
        let zsh = if is_debian {
            "zsh/vendor-completions/_cloison"
        } else {
            "zsh/site-functions/_cloison"
        };
        for (shell, file) in [
            ("bash", "bash-completion/completions/cloison"),
            ("fish", "fish/vendor_completions.d/cloison.fish"),
            ("zsh", zsh),
        ] {
            self.write(Path::new("share").join(file), printed(&["completions", shell])?)?;
        }

        let manual = fs::read_dir(shell::root().join("docs"))?.flatten();
        let pages = manual.map(|entry| Path::new("docs").join(entry.file_name()));
        for file in pages.chain(["README.md", "LICENSE-APACHE", "LICENSE-MIT"].map(PathBuf::from)) {
            if shell::root().join(&file).is_file() {
                self.copy(&shell::root().join(&file), Path::new("share/doc/cloison").join(file))?;
            }
        }
        Ok(())
    }
}
