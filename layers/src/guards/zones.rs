//! The two zones of one buffer or allocation: where they are, and what they should hold.

#![allow(unsafe_code)]

use super::pinned::{Pinned, Slot};
use super::schedule::Queue;
use crate::locks::{Leaf, Mutex};
use crate::memory;
use crate::vendor::zones::{Memory, Transfer};
use crate::vendor::{self, Event};
use cloison_api::*;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The size of each zone. A page keeps whatever alignment the vendor gives.
pub const ZONE: usize = 4096;

/// What both zones hold, the one before first.
pub type Contents = [[u8; ZONE]; 2];

/// A prime, so that a pattern that is shifted by whole elements differs everywhere.
const PERIOD: usize = 43;

/// Each object's pattern starts at another place in this, so that a kernel which copies one's zone
/// to another's is caught. Any `half`, `float` or `double` in it is small and finite, since a
/// kernel may read a little too far and multiply that by zero.
fn patterns() -> &'static [u8] {
    static PATTERNS: OnceLock<Vec<u8>> = OnceLock::new();
    let bytes = || (0..2 * ZONE + PERIOD).map(|index| 0x10 + (index % PERIOD) as u8).collect();
    PATTERNS.get_or_init(bytes)
}

/// A padded buffer or allocation. It is the vendor's again when this is dropped.
pub struct Zones {
    context: cl_context,
    pub memory: Memory,
    /// The application's bytes in it.
    pub inside: Range<usize>,
    pub pattern: &'static [u8],
    /// The host can reach it at any time, at no cost to the device.
    is_in_sight: bool,
    /// The vendor has freed it already, or is to.
    is_gone: AtomicBool,
    /// It is a buffer that no command of ours has used.
    is_unplaced: AtomicBool,
    /// A kernel has overrun it, so each launch is worth an inspection.
    pub was_damaged: AtomicBool,
    /// The device of its first launch, until another device has one.
    device: Mutex<Option<Option<cl_device_id>>, Leaf>,
    filling: Mutex<Option<Arc<Filling>>, Leaf>,
    /// Kept for a program that makes a queue for each launch, since it is slow to make.
    pinned: OnceLock<Option<Arc<Pinned>>>,
}

/// One writing of the pattern, against which inspections are judged.
#[derive(Default)]
pub struct Filling {
    /// Its queue's serial and its event, until that is seen to have completed.
    command: Mutex<Option<(u64, Arc<Event>)>, Leaf>,
    /// The zones with the damage that has been told; empty if there is none.
    told: Mutex<Vec<u8>, Leaf>,
}

/// The bytes that have changed in each zone, from the first to the last, as offsets in the memory.
pub type Damage = [Option<Range<usize>>; 2];

impl Zones {
    /// `memory` has room for a zone on either side of `inside`.
    pub fn new(
        context: cl_context,
        memory: Memory,
        inside: Range<usize>,
        is_in_sight: bool,
    ) -> Self {
        let pattern = Self::next_pattern();
        let (is_gone, was_damaged, device, filling, pinned) = Default::default();
        let zones = Self {
            context,
            memory,
            inside,
            pattern,
            is_in_sight,
            is_gone,
            is_unplaced: matches!(memory, Memory::Buffer(_)).into(),
            was_damaged,
            device,
            filling,
            pinned,
        };
        if let Some(addresses) = zones.addresses() {
            for (address, bytes) in addresses.into_iter().zip(pattern.chunks(ZONE)) {
                // SAFETY: the zones are ours, and no command has been given them.
                unsafe { memory::write(address, bytes) };
            }
            *zones.filling.lock() = Some(Arc::default());
        }
        zones
    }

    fn next_pattern() -> &'static [u8] {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        &patterns()[MADE.fetch_add(1, Relaxed) % PERIOD..][..2 * ZONE]
    }

    pub fn offsets(&self) -> [usize; 2] {
        [self.inside.start - ZONE, self.inside.end]
    }

    /// Where the host can look at them.
    pub fn addresses(&self) -> Option<[usize; 2]> {
        let (Memory::Svm(start) | Memory::Usm(start, _)) = self.memory else { return None };
        (self.is_in_sight && !self.is_gone()).then(|| self.offsets().map(|offset| start + offset))
    }

    pub fn look(&self) -> Option<Contents> {
        let [before, after] = self.addresses()?;
        Some([memory::read(before)?, memory::read(after)?])
    }

    pub fn is_gone(&self) -> bool {
        self.is_gone.load(Relaxed)
    }

    /// From now on they are neither touched nor freed.
    pub fn give_up(&self) {
        self.is_gone.store(true, Relaxed);
    }

    /// Whether a launch on this device can be inspected. Devices may work on different parts of a
    /// buffer at once, and a command on all of it would then have the driver move them about.
    pub fn admits(&self, device: cl_device_id) -> bool {
        let mut known = self.device.lock();
        let only = known.get_or_insert(Some(device));
        *only = only.filter(|&it| it == device);
        only.is_some() && !self.is_gone()
    }

    fn transfer(&self, host: *mut u8, is_read: bool) -> Transfer {
        Transfer { memory: self.memory, offsets: self.offsets(), size: ZONE, host, is_read }
    }

    pub fn is_unplaced(&self) -> bool {
        self.is_unplaced.load(Relaxed)
    }

    /// Enqueues the least that makes a driver allocate all of a padded buffer, unless that is done.
    pub fn place(&self, queue: cl_command_queue) -> Option<Event> {
        let Memory::Buffer(padded) = self.memory else { return None };
        self.is_unplaced().then_some(())?;
        let event = vendor::zones::write(queue, padded, self.offsets()[0], &self.pattern[..1])?;
        self.is_unplaced.store(false, Relaxed);
        Some(Event(event))
    }

    /// Enqueues the writing of the pattern, unless that is done or is under way in the same queue.
    /// To wait for it in another would be to wait for all that it is behind. Also gives the event
    /// that a launch has to follow.
    pub fn fill(
        &self,
        queue: cl_command_queue,
        serial: u64,
    ) -> Option<(Arc<Filling>, Option<Arc<Event>>)> {
        let latest = self.filling.lock().clone();
        if let Some(filling) = latest {
            let command = filling.command.lock().clone();
            match command {
                Some((own, event)) if own == serial => return Some((filling, Some(event))),
                _ if filling.is_complete() => return Some((filling, None)),
                _ => {}
            }
        }
        let transfer = self.transfer(self.pattern.as_ptr().cast_mut(), false);
        // SAFETY: the pattern is static and only read, and the launch's inspection keeps `self`.
        let (event, is_whole) = unsafe { transfer.enqueue(queue, None) }?;
        let event = Arc::new(Event(event));
        self.is_unplaced.store(false, Relaxed);
        is_whole.then_some(())?;
        let command = Mutex::new(Some((serial, event.clone())));
        let filling = Arc::new(Filling { command, told: Mutex::default() });
        let replaced = self.filling.lock().replace(filling.clone());
        drop(replaced);
        Some((filling, Some(event)))
    }

    /// Has the next launch write the pattern again, if that is still the latest filling.
    pub fn discard(&self, filling: &Arc<Filling>) {
        // The caller's reference is not the last to go.
        self.filling.lock().take_if(|latest| Arc::ptr_eq(latest, filling));
    }

    /// Enqueues a copy of both zones.
    pub fn copy(&self, queue: &Queue, after: Option<cl_event>) -> Option<Snapshot> {
        let is_on_several_devices = *self.device.lock() == Some(None);
        (!self.is_gone() && !is_on_several_devices).then_some(())?;
        self.pinned.get_or_init(|| queue.pinned.clone());
        let slot = queue.pinned.as_ref().and_then(Pinned::take);
        let mut bytes = vec![0; if slot.is_some() { 0 } else { self.pattern.len() }];
        let address = slot.as_ref().map_or(bytes.as_mut_ptr() as usize, |slot| slot.address);
        // SAFETY: the room is ours. The snapshot keeps it, and its inspection keeps `self`, until the
        // command has ended.
        let (event, _) = unsafe {
            (address as *mut u8).copy_from(self.pattern.as_ptr(), self.pattern.len());
            self.transfer(address as *mut u8, true).enqueue(queue.handle, after)
        }?;
        let (event, room) = (Arc::new(Event(event)), (slot, bytes));
        Some(Snapshot { event, address, room, is_over: false.into() })
    }
}

impl Drop for Zones {
    fn drop(&mut self) {
        match self.memory {
            _ if self.is_gone() => {}
            Memory::Buffer(buffer) => vendor::release(buffer),
            Memory::Svm(start) => vendor::free_svm(self.context, start),
            Memory::Usm(start, _) => _ = vendor::free_usm(self.context, start),
        }
    }
}

/// A copy of both zones. It starts as the pattern, so one that has not been made, or only in part,
/// shows no damage that is not there.
pub struct Snapshot {
    pub event: Arc<Event>,
    /// The vendor writes the bytes, so they are reached only through this.
    address: usize,
    /// Pinned if that can be had.
    room: (Option<Slot>, Vec<u8>),
    is_over: AtomicBool,
}

impl Snapshot {
    pub fn note_end(&self) {
        self.is_over.store(true, Relaxed);
    }

    /// Asks the vendor.
    pub fn has_ended(&self) -> bool {
        vendor::has_ended(self.event.0).then(|| self.note_end()).is_some()
    }

    /// A vendor's exit handler may take its pinned memory away.
    pub fn is_mapped(&self) -> bool {
        memory::is_readable(self.address, size_of::<Contents>())
    }

    pub fn contents(&self) -> Contents {
        // SAFETY: the bytes are ours, and any bits are a value.
        unsafe { (self.address as *const Contents).read() }
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if !*self.is_over.get_mut() {
            // The vendor may yet write them.
            std::mem::forget(std::mem::take(&mut self.room));
        }
    }
}

impl Filling {
    pub fn is_known_complete(&self) -> bool {
        self.command.lock().is_none()
    }

    /// Asks the vendor, if need be.
    pub fn is_complete(&self) -> bool {
        let Some((_, event)) = self.command.lock().clone() else { return true };
        let is_complete = vendor::event_status(event.0) == Some(CL_COMPLETE);
        // `event` is the last reference to go.
        self.command.lock().take_if(|_| is_complete);
        is_complete
    }

    pub fn is_damaged(&self) -> bool {
        !self.told.lock().is_empty()
    }

    /// The damage in `contents` that has not been told, which it now counts as.
    pub fn compare(&self, zones: &Zones, contents: &Contents) -> Damage {
        let (contents, pattern) = (contents.as_flattened(), zones.pattern);
        let mut damage = Damage::default();
        if contents == pattern {
            return damage;
        }
        let mut told = self.told.lock();
        if told.is_empty() {
            told.extend_from_slice(pattern);
        }
        for (index, &byte) in contents.iter().enumerate() {
            if byte != pattern[index] && byte != std::mem::replace(&mut told[index], byte) {
                let offset = zones.offsets()[index / ZONE] + index % ZONE;
                damage[index / ZONE].get_or_insert(offset..offset).end = offset + 1;
            }
        }
        damage
    }
}
