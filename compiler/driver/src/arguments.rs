//! The values of a kernel's arguments.

use std::sync::Arc;

use cloison_ir::abi::ArgLayout;
use smallvec::SmallVec;

/// An argument block that needs no allocation for most kernels.
pub(crate) type Words = SmallVec<[u64; 24]>;

/// A value for each argument of one kernel, all zero at first. The caller checks kinds and sizes
/// against [`crate::Kernel::signature`]; a launch takes a copy.
#[derive(Clone, Debug)]
pub struct Arguments {
    layout: Arc<ArgLayout>,
    /// A local pointer holds its size until the launch gives it a place.
    pub(crate) words: Words,
    /// What code is specialised on: image formats and sampler bits.
    pub(crate) bindings: Vec<Option<u32>>,
}

impl Arguments {
    pub(crate) fn new(layout: Arc<ArgLayout>) -> Self {
        let words = SmallVec::from_elem(0, layout.size.div_ceil(8) as usize);
        Self { words, bindings: vec![None; layout.offsets.len()], layout }
    }

    /// A scalar, a vector or a structure.
    pub fn set_bytes(&mut self, index: usize, bytes: &[u8]) {
        let offset = self.layout.offsets[index] as usize;
        bytemuck::cast_slice_mut(&mut self.words)[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    /// A pointer to global or constant memory.
    pub fn set_address(&mut self, index: usize, address: u64) {
        self.set_bytes(index, &address.to_ne_bytes());
    }

    /// A pointer to this many bytes of local memory.
    pub fn set_local(&mut self, index: usize, size: u64) {
        self.set_bytes(index, &size.to_ne_bytes());
    }

    /// The address of an [`crate::abi::Image`], and the format that it holds.
    pub fn set_image(&mut self, index: usize, address: u64, format: u32) {
        self.set_address(index, address);
        self.bindings[index] = Some(format);
    }

    /// The bits in [`crate::abi::sampler`].
    pub fn set_sampler(&mut self, index: usize, bits: u32) {
        self.set_bytes(index, &bits.to_ne_bytes());
        self.bindings[index] = Some(bits);
    }
}
