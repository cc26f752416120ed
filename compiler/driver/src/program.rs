//! A built program.

use crate::{Binary, Kernel};

/// An executable with its variables. Cloning is cheap, and clones share the variables.
#[derive(Clone)]
pub struct Program {
    binary: Binary,
    kernels: Vec<Kernel>,
}

impl Program {
    pub fn binary(&self) -> &Binary {
        &self.binary
    }

    /// In the order of the source.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels().iter().find(|kernel| kernel.signature().name == name)
    }

    /// `CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE`
    pub fn global_variable_size(&self) -> u64 {
        self.binary.module.globals.len() as u64
    }
}
