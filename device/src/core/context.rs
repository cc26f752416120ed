//! Contexts.

use std::sync::Arc;

use cloison_api::*;
use cloison_rules::flags::{self, MemFlags};

use super::addresses::Addresses;
use super::checked::Checking;
use super::{Destructors, Device, Kind, Platform, Shared, Unified, like, limits, require};
use crate::callbacks::{self, Callback, Strand};
use crate::raw::allocation::Allocation;
use crate::raw::reclaim;

/// Makes the callback that gives the application a message.
pub type Listener = Box<dyn Fn(&str) -> Callback + Send + Sync>;

pub struct Context {
    pub devices: Vec<Shared<Device>>,
    pub properties: Vec<cl_context_properties>,
    listener: Option<Listener>,
    /// Set if its kernels are checked.
    pub(super) checking: Option<&'static Checking>,
    pub addresses: Addresses,
    pub destructors: Destructors,
}

impl Kind for Context {
    type Handle = cl_context;
}

impl Context {
    pub fn create(
        platform: &'static Shared<Platform>,
        devices: Vec<Shared<Device>>,
        properties: Vec<cl_context_properties>,
        listener: Option<Listener>,
    ) -> Shared<Self> {
        let (addresses, destructors) = Default::default();
        let checking = platform.checking.get();
        platform.child(Self { devices, properties, listener, checking, addresses, destructors })
    }

    /// Tells the application what the error code of a call cannot.
    pub fn report(&self, message: &str) {
        if let Some(notice) = self.notice(message) {
            callbacks::call(Strand::Notices, notice);
        }
    }

    /// Logs a message, and gives the callback that takes it to the application, if it listens.
    pub(super) fn notice(&self, message: &str) -> Option<Callback> {
        tracing::warn!("{message}");
        self.listener.as_ref().map(|listener| listener(message))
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
        align: cl_uint,
    ) -> Option<usize> {
        let sharing = CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS;
        let known = MemFlags::KERNEL_ACCESS.bits() | sharing;
        flags::check_known(MEM_FLAGS, "flags", flags, known).ok()?;
        flags::check_svm_allocation(flags, align).ok()?;
        let needs = [
            (true, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER),
            (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0, CL_DEVICE_SVM_FINE_GRAIN_BUFFER),
            (flags & CL_MEM_SVM_ATOMICS != 0, CL_DEVICE_SVM_ATOMICS),
        ];
        let is_offered =
            |it: &(bool, _)| !it.0 || like::answer(CL_DEVICE_SVM_CAPABILITIES, it.1) != 0;
        needs.iter().all(is_offered).then(|| self.allocate(size, align, None).ok())?
    }

    /// Shared virtual memory, or with `unified` unified shared memory. `align` is 0 or a power of two.
    pub fn allocate(
        &self,
        size: usize,
        align: cl_uint,
        unified: Option<Unified>,
    ) -> ClResult<usize> {
        require(limits::allows_allocation(size), CL_INVALID_BUFFER_SIZE)?;
        let memory =
            Allocation::zeroed(size, align as usize).ok_or(ClError(CL_OUT_OF_RESOURCES))?;
        Ok(self.addresses.add_svm(Arc::new(memory), unified))
    }

    /// Waits for the commands that may use the unified shared memory which starts at `address`.
    pub fn wait_for_users(&self, address: usize) {
        for event in self.addresses.users_of(address) {
            event.wait_within(event.scope());
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.addresses = Addresses::default();
        reclaim::empty_cache();
        self.destructors.run_before_dropping(|| ());
    }
}
