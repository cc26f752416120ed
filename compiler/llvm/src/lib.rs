//! The back end that drives the system's LLVM, version 15 or later, for its wide vectors.
//!
//! LLVM never enters the application: it is loaded by the `cloison-llvm` helper, which takes a
//! module as text and gives back an ELF object.
#![forbid(unsafe_code)]

mod elf;
mod helper;
pub mod protocol;
mod support;
mod text;

use cloison_ir::Unit;
use cloison_native::{Artefact, BackEnd, Error, Machine};
pub use helper::Llvm;
pub use support::{has_masked_gathers, has_masked_memory};

use protocol::Format;

impl BackEnd for Llvm {
    fn compile(&self, unit: Unit, machine: &Machine) -> Result<Artefact, Error> {
        self.compile_unit(unit, machine, false)
    }

    fn assembly(&self, unit: Unit, machine: &Machine) -> Result<String, Error> {
        let reply = self.ask(Format::Assembly, module(unit, machine)?)?;
        Ok(String::from_utf8_lossy(&reply.bytes).into_owned())
    }
}

impl Llvm {
    /// As [`Self::compile`], for output too large to stay in the cache: where it can, it bypasses that.
    pub fn compile_streaming(&self, unit: Unit, machine: &Machine) -> Result<Artefact, Error> {
        self.compile_unit(unit, machine, true)
    }

    fn compile_unit(
        &self,
        unit: Unit,
        machine: &Machine,
        streams: bool,
    ) -> Result<Artefact, Error> {
        let reply = self.ask(Format::Object, text::module(unit, machine, streams)?)?;
        elf::link(&reply, machine.architecture, unit)
    }
}

/// The text that LLVM is given.
pub fn module(unit: Unit, machine: &Machine) -> Result<String, Error> {
    text::module(unit, machine, false)
}
