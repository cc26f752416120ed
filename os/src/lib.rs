//! What Cloison needs from the operating system.
//!
//! No other crate calls the system directly. Only Linux is implemented; the interfaces avoid its
//! types wherever another system could not follow.

pub mod conditions;
pub mod dirs;
pub mod env;
pub mod executable;
pub mod files;
pub mod fork;
pub mod helper;
pub mod inspect;
pub mod launch;
pub mod layout;
pub mod machine;
pub mod modules;
pub mod pages;
pub mod panic;
pub mod process;
pub mod search;
pub mod shared_memory;
pub mod signals;
pub mod stderr;
pub mod stdout;
pub mod threads;
