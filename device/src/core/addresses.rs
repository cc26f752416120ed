//! The memory that the application knows by address: shared virtual memory, unified shared memory,
//! and buffers that have been mapped or have a device address. A command that is given a pointer
//! finds its owner here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use cloison_api::*;
use cloison_os::lock::Mutex;

use super::held::Reach;
use super::ownership::Owner;
use super::{Device, Event, Held, Mem, Shared};
use crate::rank;
use crate::raw::allocation::Allocation;

#[derive(Default)]
pub struct Addresses {
    tables: Mutex<Tables, rank::Addresses>,
    /// Until there has been unified shared memory, no command is listed as its user.
    has_unified: AtomicBool,
}

/// What makes an allocation unified shared memory. In all else it is SVM.
#[derive(Clone)]
pub struct Unified {
    pub kind: cl_unified_shared_memory_type_intel,
    pub device: Option<Shared<Device>>,
    pub flags: cl_mem_alloc_flags_intel,
}

type Svm = (Arc<Allocation>, Option<Unified>);

/// Memory is by the address of its first byte.
#[derive(Default)]
struct Tables {
    svm: BTreeMap<usize, Svm>,
    /// Each with its size.
    buffers: BTreeMap<usize, (usize, Weak<Owner>)>,
    /// The unfinished commands that may use unified shared memory, by the handles of their events.
    users: BTreeMap<cl_event, (Shared<Event>, Reach)>,
}

impl Tables {
    /// The allocation that `address` is in, or at the end of.
    fn svm_at(&self, address: usize) -> Option<&Svm> {
        let (start, svm) = self.svm.range(..=address).next_back()?;
        (address - start <= svm.0.size()).then_some(svm)
    }
}

impl Addresses {
    /// What keeps `address` valid, if that is memory of ours.
    pub(super) fn owner(&self, address: usize) -> Option<Weak<Owner>> {
        let tables = self.tables.lock();
        let buffer = tables.buffers.range(..=address).next_back();
        match buffer.filter(|(start, (size, _))| address - *start <= *size) {
            Some((_, (_, buffer))) => Some(buffer.clone()),
            None => tables.svm_at(address).map(|it| Arc::downgrade(&it.0) as Weak<Owner>),
        }
    }

    pub(super) fn add_buffer(&self, buffer: &Shared<Mem>) {
        let entry = (buffer.size(), Arc::downgrade(buffer) as Weak<Owner>);
        self.tables.lock().buffers.insert(buffer.address(), entry);
    }

    /// For a buffer's drop. Another on the same memory of the application's may have its entry.
    pub(super) fn forget_buffer(&self, address: usize) {
        let buffers = &mut self.tables.lock().buffers;
        if buffers.get(&address).is_some_and(|(_, buffer)| buffer.strong_count() == 0) {
            buffers.remove(&address);
        }
    }

    /// Gives its address.
    pub(super) fn add_svm(&self, allocation: Arc<Allocation>, unified: Option<Unified>) -> usize {
        let address = allocation.address();
        self.has_unified.fetch_or(unified.is_some(), Relaxed);
        self.tables.lock().svm.insert(address, (allocation, unified));
        address
    }

    /// The memory goes when the commands and buffers that were given a pointer into it have gone.
    fn take(&self, address: usize, is_unified: bool) -> Option<Svm> {
        let svm = &mut self.tables.lock().svm;
        (svm.get(&address)?.1.is_some() == is_unified).then(|| svm.remove(&address))?
    }

    pub fn free_svm(&self, address: usize) {
        self.take(address, false);
    }

    /// Says whether such an allocation starts there.
    pub fn free_unified(&self, address: usize) -> bool {
        self.take(address, true).is_some()
    }

    /// The unified shared memory that `address` is in.
    pub fn unified(&self, address: usize) -> Option<(Range<usize>, Unified)> {
        let tables = self.tables.lock();
        let (allocation, unified) = tables.svm_at(address)?;
        let bytes = allocation.address()..allocation.address() + allocation.size();
        bytes.contains(&address).then_some(bytes).zip(unified.clone())
    }

    /// Lists a command if it may use unified shared memory, and says whether it did.
    pub(super) fn add_user(&self, event: &Shared<Event>, held: &Held) -> bool {
        let reach = self.has_unified.load(Relaxed).then(|| held.reach());
        let Some(reach) = reach.filter(|it| !it.is_empty()) else { return false };
        self.tables.lock().users.insert(event.handle(), (event.clone(), reach));
        true
    }

    pub(super) fn forget_user(&self, event: &Shared<Event>) {
        self.tables.lock().users.remove(&event.handle());
    }

    /// The commands that may use the unified shared memory which starts at `address`.
    pub(super) fn users_of(&self, address: usize) -> Vec<Shared<Event>> {
        let tables = self.tables.lock();
        let Some((owner, Some(unified))) = tables.svm.get(&address) else { return Vec::new() };
        let users = tables.users.values().filter(|(_, reach)| reach.includes(owner, unified.kind));
        users.map(|(event, _)| event.clone()).collect()
    }

    /// The start and size of the SVM allocation that `address` is in, or at the end of.
    pub fn svm_allocation(&self, address: usize) -> Option<(usize, usize)> {
        self.tables.lock().svm_at(address).map(|it| (it.0.address(), it.0.size()))
    }

    /// Every SVM allocation, in order of address.
    pub fn svm_ranges(&self) -> Vec<Range<u64>> {
        let range = |(it, _): &Svm| it.address() as u64..(it.address() + it.size()) as u64;
        self.tables.lock().svm.values().map(range).collect()
    }

    /// The bytes from `address` to the end of the SVM allocation that holds it, if one does.
    pub fn svm_room(&self, address: usize) -> Option<usize> {
        let (start, size) = self.svm_allocation(address)?;
        Some(start + size - address).filter(|&room| room > 0)
    }
}
