//! Compiling and linking.

use crate::{Binary, Program};

/// What a program is made from.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// OpenCL C, as the application gave it.
    Source(&'a [u8]),
    /// A module, and values for its specialisation constants by id.
    Spirv { module: &'a [u8], constants: &'a [(u32, u64)] },
    Binary(&'a Binary),
}

/// A header embedded by `clCompileProgram`.
#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    pub name: &'a str,
    pub text: &'a [u8],
}

/// Why there is no result; the log says more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildError {
    InvalidOptions,
    Failed,
    OutOfMemory,
}

/// A result and the build log, which may hold warnings even on success.
#[derive(Debug)]
pub struct Outcome<T> {
    pub log: String,
    pub result: Result<T, BuildError>,
}

fn unavailable<T>() -> Outcome<T> {
    Outcome { log: "error: no front end".into(), result: Err(BuildError::Failed) }
}

/// `clBuildProgram`
pub fn build(_input: Input, _options: &str) -> Outcome<Program> {
    unavailable()
}

/// `clCompileProgram`
pub fn compile(_input: Input, _options: &str, _headers: &[Header]) -> Outcome<Binary> {
    unavailable()
}

/// `clLinkProgram`: a library under `-create-library`, else an executable for [`build`].
pub fn link(_inputs: &[Binary], _options: &str) -> Outcome<Binary> {
    unavailable()
}

/// Checks that this is a SPIR-V module, and gives each specialisation constant's id and size.
pub fn inspect_spirv(_module: &[u8]) -> Result<Vec<(u32, usize)>, String> {
    Err("no SPIR-V reader".into())
}
