//! The build log, in the `file:line:column: error: …` form that editors and scripts read.

use std::fmt::{Display, Write};

use crate::source::{Pos, Sources};
use crate::{Options, limits};

/// An error that is already in the log.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

pub type Result<T> = std::result::Result<T, Reported>;

pub struct Diagnostics {
    pub sources: Sources,
    pub log: String,
    errors: u32,
    warnings: u32,
    no_warnings: bool,
    warnings_are_errors: bool,
    /// Nothing more is worth reporting.
    stopped: bool,
    /// The last error or warning was shown, so its notes are too.
    shown: bool,
}

impl Diagnostics {
    pub fn new(options: &Options) -> Self {
        Self {
            sources: Sources::default(),
            log: String::new(),
            errors: 0,
            warnings: 0,
            no_warnings: options.no_warnings,
            warnings_are_errors: options.warnings_are_errors,
            stopped: false,
            shown: false,
        }
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped
    }

    #[cold]
    pub fn error(&mut self, pos: Pos, message: impl Display) -> Reported {
        if self.errors == limits::DIAGNOSTICS && !self.stopped {
            self.log += "note: there are more errors, which are not shown\n";
            self.stopped = true;
        }
        self.errors = self.errors.saturating_add(1);
        self.shown = !self.stopped;
        self.show(pos, "error", &message);
        Reported
    }

    /// An error that ends the compilation.
    #[cold]
    pub fn fatal(&mut self, pos: Pos, message: impl Display) -> Reported {
        self.error(pos, message);
        self.stopped = true;
        Reported
    }

    #[cold]
    pub fn warning(&mut self, pos: Pos, message: impl Display) {
        if self.no_warnings || self.stopped {
            self.shown = false;
        } else if self.warnings_are_errors {
            self.error(pos, format_args!("{message} [-Werror]"));
        } else {
            if self.warnings == limits::DIAGNOSTICS {
                self.log += "note: there are more warnings, which are not shown\n";
            }
            self.shown = self.warnings < limits::DIAGNOSTICS;
            self.warnings = self.warnings.saturating_add(1);
            self.show(pos, "warning", &message);
        }
    }

    /// Adds a place to the last error or warning.
    pub fn note(&mut self, pos: Pos, message: impl Display) {
        self.show(pos, "note", &message);
    }

    /// Adds a remark that has no place of its own.
    pub fn hint(&mut self, message: impl Display) {
        if self.shown {
            let _ = writeln!(self.log, "note: {}", printable(&message.to_string()));
        }
    }

    fn show(&mut self, pos: Pos, severity: &str, message: &dyn Display) {
        const MACROS_SHOWN: usize = 3;
        if !self.shown {
            return;
        }
        self.show_line(pos, severity, message);
        let steps: Vec<Pos> = self.sources.through_macros(pos).take(MACROS_SHOWN).collect();
        for step in steps.into_iter().rev() {
            self.show_line(step, "note", &"it comes from this macro");
        }
    }

    fn show_line(&mut self, pos: Pos, severity: &str, message: &dyn Display) {
        let place = self.sources.place(pos);
        let (name, line, column) = (&self.sources.names[place.name], place.line, place.column);
        let heading = printable(&format!("{name}:{line}:{column}: {severity}: {message}"));
        let (text, indent) = excerpt(self.sources.line_text(pos), column as usize - 1);
        let width = line.to_string().len().max(5);
        let _ = writeln!(
            self.log,
            "{heading}\n{line:width$} | {text}\n{:width$} | {:indent$}^",
            "", ""
        );
    }
}

/// The part of a line around an offset, and how many characters precede the offset.
fn excerpt(line: &[u8], offset: usize) -> (String, usize) {
    const REACH: usize = 100;
    let (before, after) = line.split_at(offset.min(line.len()));
    let show = |bytes| printable(&String::from_utf8_lossy(bytes).replace('\t', "    "));
    let cut = |part: &[u8]| if part.len() > REACH { "..." } else { "" };
    let start = format!("{}{}", cut(before), show(&before[before.len().saturating_sub(REACH)..]));
    let text = format!("{start}{}{}", show(&after[..after.len().min(REACH)]), cut(after));
    (text, start.chars().count())
}

/// Logs reach terminals and C strings, so they hold no control characters and no endless lines.
fn printable(text: &str) -> String {
    text.chars().take(1000).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
