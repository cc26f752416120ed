//! A kernel.

use std::sync::Arc;

use cloison_ir::abi::ArgLayout;

use crate::{Arguments, Launch, Signature};

/// The work-items of a launch, already checked against the API's rules. Sizes past `dimensions` are
/// 1 and offsets 0. A global size may be 0, and need not be a multiple of the local size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NdRange {
    pub dimensions: u32,
    pub offset: [u64; 3],
    pub global: [u64; 3],
    /// `None` takes the kernel's required size, or else a good divisor of the global size.
    pub local: Option<[u64; 3]>,
}

/// Whether the application measures a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Unobserved,
    /// On a profiling queue: wait for the fastest code, so that autotuners measure what they get.
    Profiled,
}

/// Why a launch cannot be set up.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("out of memory")]
    OutOfMemory,
    #[error("the range has too many work-groups")]
    TooLarge,
    /// A limit or a compiler bug, with the text for the user.
    #[error("{0}")]
    Compiler(Arc<str>),
}

/// A kernel of a built program, which it keeps alive. Cloning is cheap.
#[derive(Clone)]
pub struct Kernel(Arc<(Signature, Arc<ArgLayout>)>);

impl Kernel {
    pub fn signature(&self) -> &Signature {
        &self.0.0
    }

    /// A fresh set of arguments.
    pub fn arguments(&self) -> Arguments {
        Arguments::new(self.0.1.clone())
    }

    /// `CL_KERNEL_LOCAL_MEM_SIZE`: its own variables and the local arguments set so far.
    pub fn local_memory_size(&self, arguments: &Arguments) -> u64 {
        (arguments.words.len() + arguments.bindings.len()) as u64
    }

    /// `CL_KERNEL_PRIVATE_MEM_SIZE`
    pub fn private_memory_size(&self) -> u64 {
        0
    }

    /// The local size that a launch of `range` gets.
    pub fn local_size(&self, _arguments: &Arguments, _range: &NdRange) -> Result<[u64; 3], LaunchError> {
        Err(LaunchError::TooLarge)
    }

    /// Sets up a launch, and generates code if this is the first that needs it.
    pub fn launch(&self, _arguments: &Arguments, _range: &NdRange, _timing: Timing) -> Result<Launch, LaunchError> {
        Err(LaunchError::TooLarge)
    }
}
