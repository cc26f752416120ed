//! Windows 10 and later.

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
pub mod process;
pub mod search;
pub mod shared_memory;
pub mod signals;
pub mod stderr;
pub mod stdout;
pub mod threads;
