//! The text form, described in `docs/ir.md`. `{}` prints it, and `{:#}` adds source locations.

mod parse;
mod print;
mod tokens;

pub use parse::{parse_function, parse_module};
pub use print::instruction;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    pub line: usize,
    pub message: String,
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.+-".contains(c)
}
