//! The Linux side of [`crate::inspect`].

pub mod memory;
pub mod modules;
pub mod process;
pub mod threads;
