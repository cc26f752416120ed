//! The objects of the API and their rules, in safe code.

pub mod checked;
mod context;
mod device;
mod event;
pub mod geometry;
mod image;
mod kernel;
pub mod limits;
mod memory;
mod object;
pub mod pixel;
mod program;
mod queue;
mod sampler;

pub use context::{Context, Listener};
pub use device::{Device, Platform};
pub use event::Event;
pub use image::{Image, supported_formats};
pub use kernel::{Kernel, Value};
pub use memory::{HostAccess, KERNEL_ACCESS, Mem, check_flags};
pub use object::{Destructors, Kind, Object, Shared};
pub use program::{Origin, Program};
pub use queue::{Command, Held, Queue};
pub use sampler::Sampler;

use cloison_api::{ClError, ClResult, cl_int};

/// Fails with `code` unless `condition` holds.
#[inline]
pub fn require(condition: bool, code: cl_int) -> ClResult {
    if condition { Ok(()) } else { Err(ClError(code)) }
}

/// A copy of data whose size the application chose.
pub fn try_copy(parts: &[&[u8]]) -> ClResult<Vec<u8>> {
    let size = parts.iter().fold(0usize, |size, part| size.saturating_add(part.len()));
    let mut copy = Vec::new();
    copy.try_reserve_exact(size).map_err(|_| ClError(cloison_api::CL_OUT_OF_HOST_MEMORY))?;
    parts.iter().for_each(|part| copy.extend_from_slice(part));
    Ok(copy)
}
