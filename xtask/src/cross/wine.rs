//! A private Wine prefix.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::Target;
use crate::shell;

/// Makes the prefix that `script` uses, unless it is there.
pub fn make_prefix(script: &Path) -> Result<()> {
    let prefix = script.with_file_name("wine");
    let finished = prefix.join("finished");
    if finished.exists() {
        return Ok(());
    }
    eprintln!("Making a Wine prefix in {}", prefix.display());
    let mut boot = shell::command(script);
    shell::read(boot.args(["wineboot", "--init"]).env_remove("CLOISON_TEST_WINEPREFIX"))?;

    // Wine's own would hide the one that a test puts on the path.
    let system = prefix.join("drive_c/windows/system32");
    let _ = fs::remove_file(system.join("opencl.dll"));
    let random_bytes = system.join("bcryptprimitives.dll");
    if !random_bytes.exists() {
        let mut cc = shell::command(Target::Windows.c_compiler());
        cc.args(["-shared", "xtask/src/cross/random_bytes.c", "-ladvapi32", "-o"]);
        shell::run(cc.arg(random_bytes))?;
    }
    Ok(fs::write(finished, "")?)
}
