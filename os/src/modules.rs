//! The executable and shared libraries that make up this process.

use std::ops::Range;
use std::path::PathBuf;

pub use crate::system::modules::{Library, is_readable, loaded, stay_loaded};

/// A loaded file.
#[derive(Clone, Debug)]
pub struct Module {
    pub path: PathBuf,
    /// What has been added to the addresses in the file.
    pub bias: usize,
    /// All of its addresses.
    pub extent: Range<usize>,
    /// Those that can be executed.
    pub code: Range<usize>,
}

/// The module that an address belongs to.
pub fn containing(modules: &[Module], address: usize) -> Option<&Module> {
    modules.iter().find(|module| module.extent.contains(&address))
}
