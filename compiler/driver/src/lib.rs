//! From source to runnable kernels.
//!
//! [`build`] gives a [`Program`], and that its [`Kernel`]s. [`Kernel::launch`] turns [`Arguments`]
//! and an [`NdRange`] into a [`Launch`], whose work-groups any threads then run. Machine code is
//! generated at the first launch that needs it.
#![deny(unsafe_code)]

mod arguments;
mod binary;
mod build;
mod kernel;
#[allow(unsafe_code)]
mod launch;
#[allow(unsafe_code)]
mod memory;
mod program;

pub use arguments::Arguments;
pub use binary::{Binary, BinaryError, BinaryKind};
pub use build::{BuildError, Header, Input, Outcome, build, compile, inspect_spirv, link};
pub use cloison_ir::abi;
pub use cloison_ir::{ArgKind, ImageAccess, ImageKind, Kernel as Signature, KernelArg, Space};
pub use kernel::{Kernel, LaunchError, NdRange, Timing};
pub use launch::Launch;
pub use memory::{OutOfMemory, Scratch};
pub use program::Program;

/// The most work-items in a work-group.
pub const MAX_WORK_GROUP_SIZE: u64 = 4096;
