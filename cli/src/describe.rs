//! The command's description of itself, for shells and for `man`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

const CLOSING_SECTIONS: &str = r#".SH FILES
.TP
.IR /etc/cloison/cloison.toml ", " ~/.config/cloison/cloison.toml
The settings. Each key is also an environment variable: \fBcall_timeout\fR is \fBCLOISON_CALL_TIMEOUT\fR.
.TP
.I /etc/OpenCL/vendors/*.icd
The drivers, unless \fBOCL_ICD_VENDORS\fR names others.
.TP
.I ~/.cache/cloison
Compiled kernels, and the results of trying drivers.
.SH "SEE ALSO"
The full manual is in \fIshare/doc/cloison\fR, below the prefix that Cloison is installed in.
"#;

pub fn completions(mut command: Command, shell: Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "cloison", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Prints one manual page, or the names of them all.
pub fn manual(command: Command, page: Option<String>) -> Result<ExitCode> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let mut pages =
        [&command].into_iter().chain(command.get_subcommands().filter(|it| !it.is_hide_set()));
    let name = |it: &Command| it.get_display_name().unwrap_or(it.get_name()).to_owned();
    let mut stdout = std::io::stdout();
    match page {
        None => pages.try_for_each(|it| writeln!(stdout, "{}", name(it)))?,
        Some(page) => {
            let found =
                pages.find(|it| name(it) == page).with_context(|| format!("no page {page}"))?;
            let source = concat!("Cloison ", env!("CARGO_PKG_VERSION"));
            clap_mangen::Man::new(found.clone()).source(source).render(&mut stdout)?;
            stdout.write_all(CLOSING_SECTIONS.as_bytes())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
