//! A set-user-ID program ignores every variable and user's file that could load code or write a file.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cloison_tests::{Build, Run, Sandbox, dist};

const NOBODY: u32 = 65534;

/// Each of these, if obeyed, makes `MARK` in the working directory, for which `@` stands.
const SETTINGS: &[&[(&str, &str)]] = &[
    &[("OCL_ICD_FILENAMES", "@/libcanary.so")],
    &[("OCL_ICD_VENDORS", "@/lists")],
    &[("OPENCL_VENDOR_PATH", "@/lists")],
    &[("OPENCL_LAYERS", "@/libcanary.so")],
    &[("OPENCL_LAYER_PATH", "@/lists")],
    &[("CLOISON_LLVM", "@/libcanary.so"), ("CLOISON_BACKEND", "llvm")],
    &[("CLOISON_REPORT", "@/MARK"), ("CLOISON_VALIDATE", "1")],
    &[("CLOISON_TRACE", "@/MARK")],
    &[("CLOISON_TRACE_SUMMARY", "@/MARK")],
    &[("CLOISON_DUMP", "@/MARK")],
    &[("CLOISON_CONFIG", "@/user/.config/cloison/cloison.toml")],
    &[("XDG_CONFIG_HOME", "@/user/.config")],
    &[("HOME", "@/user")],
    // For the helpers, which inherit the environment.
    &[("LD_AUDIT", "@/libcanary.so")],
];

/// A home full of traps, with its own copy of the library, which any user can read.
struct Scene {
    sandbox: Sandbox,
    root: String,
}

impl Scene {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let root = sandbox.path("").display().to_string();
        sandbox.command("cp").arg("-R").arg(dist()).arg("prefix").succeeds();
        let canary = Build::library("guest/canary.c", "libcanary.so").finish();
        fs::copy(canary, sandbox.path("libcanary.so")).unwrap();
        for list in ["lists/canary.icd", "lists/canary.lay"] {
            sandbox.write(list, format!("{root}/libcanary.so\n"));
        }
        sandbox.write("user/.config/cloison/cloison.toml", format!("dump = '{root}/MARK'"));
        for helper in ["probe", "host", "llvm"].map(|it| format!("libexec/cloison-{it}")) {
            let path = sandbox.write(helper, "#!/bin/sh\n: >MARK\n");
            fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        Self { sandbox, root }
    }

    /// Only root can give a program away. For other users, it claims to be privileged.
    fn program(&self, is_privileged: bool) -> PathBuf {
        let is_root = fs::metadata("/proc/self").unwrap().uid() == 0;
        let build = Build::program("guest/privileged.c");
        let build = if is_privileged && !is_root { build.define("PRETEND", 1) } else { build };
        let built = build.arg(format!("-Wl,-rpath,{}/prefix/lib", self.root)).finish();
        let program = self.sandbox.path(format!("program-{is_privileged}"));
        fs::copy(&built, &program).unwrap();
        // It names this sandbox, so it is of no further use.
        fs::remove_dir_all(built.parent().unwrap()).unwrap();
        if is_privileged && is_root {
            self.sandbox.command("chown").args(["-R", &NOBODY.to_string(), "."]).succeeds();
            fs::set_permissions(&program, PermissionsExt::from_mode(0o4755)).unwrap();
        }
        program
    }

    fn run(&self, program: &Path, settings: &[(&str, &str)]) -> Run<'_> {
        let run = self.sandbox.command(program).on_system_loader().env_remove("OCL_ICD_VENDORS");
        let run = run.env("PATH", self.sandbox.path("libexec"));
        settings.iter().fold(run, |run, (name, it)| run.env(name, it.replace('@', &self.root)))
    }

    fn take(&self, name: &str) -> bool {
        let path = self.sandbox.path(name);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).is_ok()
    }
}

#[test]
fn a_set_user_id_program_loads_and_writes_nothing_that_its_user_names() {
    let scene = Scene::new();
    let ordinary = scene.program(false);
    assert_eq!(scene.run(&ordinary, &[]).succeeds().stdout, "0");
    assert!(!scene.take("MARK") && scene.take("home/.cache/cloison"));
    for settings in SETTINGS {
        scene.run(&ordinary, settings).finish();
        assert!(scene.take("MARK"), "{settings:?} does nothing even without privileges");
    }
    scene.sandbox.write("planted.h", "kernel void planted() {}");
    scene.run(&ordinary, &[]).succeeds();
    assert!(scene.take("MARK") && scene.take("home/.cache/cloison"));
    assert!(scene.take("user/.cache/cloison"));

    let privileged = scene.program(true);
    // Without root, the dynamic linker is not deceived, and obeys its own variables.
    let is_real = fs::metadata(&privileged).unwrap().uid() == NOBODY;
    let all = SETTINGS.concat().into_iter().filter(|it| is_real || !it.0.starts_with("LD_"));
    let noisy = [("CLOISON_LOG", "debug"), ("OCL_ICD_DEBUG", "15"), ("CLOISON_CPU", "off")];
    for more in [&noisy[..], &[("XDG_CACHE_HOME", "@/cache")]] {
        let settings: Vec<_> = all.clone().chain(more.iter().copied()).collect();
        let outcome = scene.run(&privileged, &settings).succeeds();
        assert!(outcome.stdout == "1" && !outcome.stderr.contains("cloison"), "{outcome}");
        for made in ["MARK", "cache/cloison", "user/.cache/cloison"] {
            assert!(!scene.take(made), "it made {made}");
        }
    }
}

/// Else a vendor that calls the loader while it is probed would start probes without end.
#[test]
fn the_loader_is_inert_in_the_helpers_of_a_set_user_id_program() {
    let scene = Scene::new();
    for helper in ["probe", "host"] {
        let place = scene.sandbox.path(format!("prefix/libexec/cloison-{helper}"));
        fs::rename(scene.program(true), &place).unwrap();
        assert_eq!(scene.run(&place, &[]).succeeds_quietly(), "1 and no platform");
    }
}
