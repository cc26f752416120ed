//! The standard error handle.

use super::stdout::write_to;

/// Writes text in one piece, with no lock that a killed thread could leave held. Failure is ignored.
pub fn write(text: &str) {
    write_to(std::io::stderr(), text.as_bytes());
}
