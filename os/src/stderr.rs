//! Writing to the application's standard error.

use std::fmt::Display;

pub use crate::system::stderr::write;

/// Writes `cloison: MESSAGE` as one line, whatever characters the message holds.
pub fn warn(message: impl Display) {
    let mut line = String::from("cloison: ");
    for character in message.to_string().chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line.push('\n');
    write(&line);
}
