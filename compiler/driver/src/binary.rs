//! Program binaries.

use std::sync::Arc;

use cloison_ir::Module;

/// What `CL_PROGRAM_BINARY_TYPE` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryKind {
    Object,
    Library,
    Executable,
}

/// Why bytes are not a program binary.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BinaryError(pub(crate) String);

/// A compiled object, a library or an executable, in the portable form. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Binary {
    pub(crate) kind: BinaryKind,
    pub(crate) module: Arc<Module>,
}

impl Binary {
    pub fn kind(&self) -> BinaryKind {
        self.kind
    }

    /// For `CL_PROGRAM_BINARIES`.
    pub fn bytes(&self) -> &[u8] {
        &[]
    }

    pub fn from_bytes(_bytes: &[u8]) -> Result<Self, BinaryError> {
        Err(BinaryError("not a program binary".into()))
    }
}
