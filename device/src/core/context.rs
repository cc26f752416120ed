//! Contexts, and the shared virtual memory that they own.

use std::collections::BTreeMap;

use cloison_api::*;
use parking_lot::Mutex;

use super::{Destructors, Device, Kind, Object, Shared, limits, require};
use crate::raw::allocation::{self, Allocation};

pub type Listener = Box<dyn Fn(&str) + Send + Sync>;

pub struct Context {
    pub devices: Vec<Shared<Device>>,
    pub properties: Vec<cl_context_properties>,
    listener: Option<Listener>,
    svm: Mutex<BTreeMap<usize, Allocation>>,
    pub destructors: Destructors,
}

impl Kind for Context {
    type Handle = cl_context;
}

impl Context {
    pub fn create(
        devices: Vec<Shared<Device>>,
        properties: Vec<cl_context_properties>,
        listener: Option<Listener>,
    ) -> Shared<Self> {
        let (svm, destructors) = Default::default();
        Object::new(Self { devices, properties, listener, svm, destructors })
    }

    /// Tells the application what an error code cannot.
    pub fn report(&self, message: &str) {
        tracing::warn!("{message}");
        if let Some(listener) = &self.listener {
            listener(message);
        }
    }

    /// Fails unless `other` is this context.
    #[inline]
    pub fn require_same(&self, other: &Context) -> ClResult {
        require(std::ptr::eq(self, other), CL_INVALID_CONTEXT)
    }

    pub fn allocate_svm(
        &self,
        flags: cl_svm_mem_flags,
        size: usize,
        align: usize,
    ) -> Option<usize> {
        let sharing = flags & !super::KERNEL_ACCESS;
        let fine = CL_MEM_SVM_FINE_GRAIN_BUFFER;
        let valid = (flags & super::KERNEL_ACCESS).count_ones() <= 1
            && [0, fine, fine | CL_MEM_SVM_ATOMICS].contains(&sharing)
            && (align == 0 || align.is_power_of_two())
            && limits::allows_allocation(size);
        let allocation = valid.then(|| Allocation::aligned(size, align))??;
        let address = allocation.address();
        self.svm.lock().insert(address, allocation);
        Some(address)
    }

    pub fn free_svm(&self, address: usize) {
        let _freed_after_unlocking = { self.svm.lock().remove(&address) };
    }

    /// The start and size of the SVM allocation that `address` is in, or at the end of.
    pub fn svm_allocation(&self, address: usize) -> Option<(usize, usize)> {
        let svm = self.svm.lock();
        let (&start, allocation) = svm.range(..=address).next_back()?;
        (address - start <= allocation.size()).then_some((start, allocation.size()))
    }

    /// Every SVM allocation, in order of address.
    pub fn svm_ranges(&self) -> Vec<std::ops::Range<u64>> {
        self.svm
            .lock()
            .iter()
            .map(|(&start, it)| start as u64..(start + it.size()) as u64)
            .collect()
    }

    /// The bytes from `address` to the end of the SVM allocation that holds it, if one does.
    pub fn svm_room(&self, address: usize) -> Option<usize> {
        let svm = self.svm.lock();
        let (start, allocation) = svm.range(..=address).next_back()?;
        (start + allocation.size()).checked_sub(address).filter(|&room| room > 0)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.svm.get_mut().clear();
        allocation::release_spare();
    }
}
