//! Looking at this process from the inside: its memory, modules and threads, and its end.

pub mod memory;
pub mod modules;
pub mod process;
pub mod threads;
