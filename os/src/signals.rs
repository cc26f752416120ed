//! Keeping drivers from changing how the application handles faults, and reporting a helper's crash.

use crate::modules::Module;
pub use crate::system::signals::*;

/// What a helper is dying of.
pub struct Crash {
    /// A signal, or on Windows an exception's code.
    pub signal: i32,
    /// Those that were loaded at the time.
    pub modules: Vec<Module>,
    /// The addresses of the calls, innermost first. `None` if the report is being made on the thread
    /// that crashed, on top of those calls.
    pub stack: Option<Vec<usize>>,
}
