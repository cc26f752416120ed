//! Host memory that a device copies zones to, without the help of its driver's threads.
//!
//! While non-blocking reads into ordinary memory are pending, NVIDIA's driver can deadlock: a call of the
//! application's waits for the GPU, and the driver's threads wait for a lock.

use super::Guards;
use super::schedule::MOST_STARTED;
use super::zones::Contents;
use crate::locks::{Leaf, Mutex};
use crate::vendor::Info;
use crate::vendor::zones::Mapping;
use cloison_api::*;
use std::sync::Arc;

/// For the inspections that may be started early, and as many that are due.
const SLOTS: usize = 2 * MOST_STARTED;

/// A mapped `CL_MEM_ALLOC_HOST_PTR` buffer, which is how OpenCL gives page-locked memory.
pub struct Pinned {
    _mapping: Mapping,
    /// The addresses of the slots that are not in use.
    free: Mutex<Vec<usize>, Leaf>,
}

/// Room for one copy of both zones, which is free again when this is dropped.
pub struct Slot {
    pinned: Arc<Pinned>,
    pub address: usize,
}

impl Pinned {
    pub fn take(self: &Arc<Self>) -> Option<Slot> {
        Some(Slot { address: self.free.lock().pop()?, pinned: self.clone() })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.pinned.free.lock().push(self.address);
    }
}

impl Guards {
    /// For a new queue. It is shared while it lasts, and a processor needs none.
    pub(super) fn pinned(&self, context: cl_context, device: cl_device_id) -> Option<Arc<Pinned>> {
        device.value::<cl_device_type>(CL_DEVICE_TYPE).filter(|it| it & CL_DEVICE_TYPE_CPU == 0)?;
        let known = self.objects.lock().pinned.get(&(context, device)).and_then(|it| it.upgrade());
        known.or_else(|| {
            let mapping = Mapping::new(context, device, SLOTS * size_of::<Contents>())?;
            let slots = (0..SLOTS).map(|slot| mapping.address + slot * size_of::<Contents>());
            let pinned = Arc::new(Pinned { free: Mutex::new(slots.collect()), _mapping: mapping });
            let all = &mut self.objects.lock().pinned;
            all.retain(|_, it| it.strong_count() > 0);
            all.insert((context, device), Arc::downgrade(&pinned));
            Some(pinned)
        })
    }
}
