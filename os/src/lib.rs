//! What Cloison needs from the operating system.
//!
//! No other crate calls the system directly. Only Linux is implemented; the interfaces avoid its
//! types wherever another system could not follow.

pub mod dirs;
pub mod env;
pub mod fork;
pub mod helper;
pub mod layout;
pub mod panic;
pub mod stderr;
