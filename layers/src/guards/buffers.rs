//! Buffers with zones round them, and the answers that hide those.
//!
//! The application gets a sub-buffer of a padded buffer, so the vendor itself applies the offset and
//! the bounds in every command, even one that we do not know. Where no image can be made from a
//! sub-buffer, as on PoCL, it gets a buffer on the middle of a padded SVM allocation.

#![allow(unsafe_code)]

use super::Guards;
use super::kernels::View;
use super::zones::{ZONE, Zones};
use crate::call::{Args, Call, Outcome};
use crate::chassis::Next;
use crate::memory::{self, In, read_in_pieces};
use crate::vendor::{self, Info, zones};
use cloison_api::*;
use cloison_os::stderr;
use cloison_rules::PitchedBox;
use cloison_rules::flags::MemFlags;
use std::sync::Arc;

/// How much of an application's data is copied at a time.
const PIECE: usize = 64 << 10;

/// A context whose memory gets zones.
#[derive(Clone, Copy)]
pub struct Context {
    /// The padding before a buffer, which keeps it aligned.
    front: usize,
    largest: usize,
    padding: Option<Padding>,
}

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    /// With whether the vendor counts sub-buffers among their parent's references.
    Parent { counts_parts: bool },
    /// With the flags that the vendor shows for a buffer that is given none.
    Svm { usual_flags: cl_mem_flags },
}

/// A guarded buffer, or a sub-buffer or an image that has its bytes.
pub struct Memory {
    zones: Arc<Zones>,
    /// `None` for an image, which cannot be overrun.
    pub view: Option<View>,
    /// `None` for a buffer that the application has put on an allocation, which hides nothing.
    padding: Option<Padding>,
    /// As the application has given them to the buffer.
    flags: MemFlags,
    has_empty_properties: bool,
    parent: Option<cl_mem>,
    /// The application's, and one for each object that is made from this.
    references: u32,
    sub_buffers: u32,
}

/// A reference to the buffer that the application takes for a sub-buffer's parent.
struct Parent(cl_mem);

impl Drop for Parent {
    fn drop(&mut self) {
        vendor::release(self.0);
    }
}

fn created(mem: cl_mem) -> Outcome {
    Outcome { status: CL_SUCCESS, value: mem.addr() }
}

/// Tries what the vendor can do with a padded buffer.
fn choose_padding(context: cl_context, devices: &[cl_device_id], front: usize) -> Option<Padding> {
    let (mark, mut contents) = (*b"zone", vec![0; front + ZONE]);
    contents[front..][..mark.len()].copy_from_slice(&mark);
    contents[..mark.len()].fill(1);
    let padded =
        zones::create_buffer(context, CL_MEM_COPY_HOST_PTR, front + ZONE, Some(&contents))?;
    let has_images = devices.iter().any(|it| it.value(CL_DEVICE_IMAGE_SUPPORT) == Some(CL_TRUE));
    let has_fine_grained_svm = devices.iter().all(|device| {
        let capabilities = device.value(CL_DEVICE_SVM_CAPABILITIES).unwrap_or(0u64);
        capabilities & CL_DEVICE_SVM_FINE_GRAIN_BUFFER != 0
    });
    let by_parent = zones::create_sub_buffer(padded, 0, front, ZONE).ok().and_then(|part| {
        let counts_parts = padded.value(CL_MEM_REFERENCE_COUNT) == Some(2u32);
        // Nothing is lost where such images do not work anyway. That is tried only as a last resort,
        // since PoCL 3 never frees a context that has had one.
        let is_sound = !has_images
            || zones::read_through_image(context, part) == Some(mark)
            || !has_fine_grained_svm && zones::read_through_image(context, padded) != Some([1; 4]);
        vendor::release(part);
        is_sound.then_some(Padding::Parent { counts_parts })
    });
    vendor::release(padded);
    by_parent.or_else(|| {
        has_fine_grained_svm.then_some(())?;
        let plain = vendor::create_buffer(context, 1)?;
        let usual_flags = plain.value(CL_MEM_FLAGS);
        vendor::release(plain);
        Some(Padding::Svm { usual_flags: usual_flags? })
    })
}

impl Context {
    /// The size of `size` bytes with their padding, if the devices can have that.
    pub fn padded(&self, front: usize, size: usize) -> Option<usize> {
        size.checked_add(front + ZONE).filter(|&padded| size != 0 && padded <= self.largest)
    }

    fn in_parent(
        &self,
        context: cl_context,
        flags: MemFlags,
        data: PitchedBox,
    ) -> Option<(cl_mem, Arc<Zones>)> {
        let (front, size) = (self.front, data.size());
        let (padded_size, mut contents) = (self.padded(front, size)?, None);
        if flags.contains(MemFlags::COPY_HOST_PTR) {
            let bytes: &mut Vec<u8> = contents.insert(Vec::new());
            bytes.try_reserve_exact(padded_size).ok()?;
            bytes.resize(front, 0);
            read_in_pieces(data, PIECE, |piece| bytes.extend_from_slice(piece))?;
            // A command writes the pattern later. NVIDIA uploads only the sub-buffer for a launch, and
            // would then cover the damage with these bytes when the zones are read.
            bytes.resize(padded_size, 0);
        }
        let (storage, access) = (flags & MemFlags::STORAGE, flags - MemFlags::STORAGE);
        let padded =
            zones::create_buffer(context, storage.bits(), padded_size, contents.as_deref())?;
        let zones = Zones::new(context, zones::Memory::Buffer(padded), front..front + size, false);
        let buffer = zones::create_sub_buffer(padded, access.bits(), front, size).ok()?;
        Some((buffer, Arc::new(zones)))
    }

    fn on_svm(
        &self,
        context: cl_context,
        flags: MemFlags,
        data: PitchedBox,
    ) -> Option<(cl_mem, Arc<Zones>)> {
        let (front, size) = (self.front, data.size());
        let base = zones::allocate_fine_grained(context, self.padded(front, size)?)?;
        let zones = Zones::new(context, zones::Memory::Svm(base), front..front + size, true);
        let (zones, mut end) = (Arc::new(zones), base + front);
        if flags.contains(MemFlags::COPY_HOST_PTR) {
            read_in_pieces(data, PIECE, |piece| {
                // SAFETY: the allocation is ours, and has room for all the pieces.
                unsafe { memory::write(end, piece) };
                end += piece.len();
            })?;
        }
        let access = (flags - MemFlags::STORAGE).bits();
        // SAFETY: the buffer keeps the allocation from here on, or is released before it.
        let buffer = unsafe { zones::create_buffer_on(context, access, base + front, size) }?;
        let is_kept = zones::keep_until_destroyed(buffer, zones.clone());
        is_kept.inspect_err(|_| vendor::release(buffer)).ok()?;
        Some((buffer, zones))
    }
}

impl Guards {
    pub(super) fn admit_context(&self, context: cl_context) {
        self.objects.lock().contexts.remove(&context);
        let devices: Vec<cl_device_id> = context.list(CL_CONTEXT_DEVICES);
        let Some(first) = devices.first() else { return };
        if self.built_in.is_some_and(|it| first.value(CL_DEVICE_PLATFORM) == Some(it.platform())) {
            return;
        }
        let (mut front, mut largest) = (ZONE, usize::MAX);
        for device in &devices {
            let bits: cl_uint = device.value(CL_DEVICE_MEM_BASE_ADDR_ALIGN).unwrap_or(0);
            let most: cl_ulong = device.value(CL_DEVICE_MAX_MEM_ALLOC_SIZE).unwrap_or(0);
            front = front.max(bits as usize / 8);
            largest = largest.min(most.try_into().unwrap_or(usize::MAX));
        }
        let padding = choose_padding(context, &devices, front);
        if padding.is_none() {
            static TOLD: std::sync::Once = std::sync::Once::new();
            let name = first.text(CL_DEVICE_NAME).unwrap_or_default();
            TOLD.call_once(|| {
                stderr::warn(format_args!(
                    "buffers on {name} get no guard zones: its driver has no way to hide them"
                ))
            });
        }
        self.objects.lock().contexts.insert(context, Context { front, largest, padding });
    }

    /// `None` leaves the call to the vendor, who also knows best what is wrong with it.
    pub(super) fn create_buffer(&self, call: &Call) -> Option<Outcome> {
        let (context, flags, size, host_ptr, has_list) = match call.args() {
            Args::clCreateBuffer { context, flags, size, host_ptr, .. } => {
                (context, flags, size, host_ptr, false)
            }
            Args::clCreateBufferWithProperties {
                context,
                properties,
                flags,
                size,
                host_ptr,
                ..
            } if properties == 0 || memory::read(properties) == Some(0u64) => {
                (context, flags, size, host_ptr, properties != 0)
            }
            _ => return None,
        };
        let facts = *self.objects.lock().contexts.get(&context)?;
        let flags = MemFlags::from(flags).check_core().ok()?;
        flags.check_host_ptr(host_ptr != 0).ok()?;
        // The first is the application's own memory, and kernels are not to write the second at all.
        if flags.intersects(MemFlags::USE_HOST_PTR | MemFlags::READ_ONLY) {
            return None;
        }
        facts.padded(facts.front, size)?;
        let data = PitchedBox::linear(host_ptr, size);
        let (buffer, zones) = match facts.padding? {
            Padding::Parent { .. } => facts.in_parent(context, flags, data)?,
            Padding::Svm { usual_flags } if flags.is_empty() => {
                facts.on_svm(context, usual_flags.into(), data)?
            }
            Padding::Svm { .. } => facts.on_svm(context, flags, data)?,
        };
        let view = Some(View::of(&zones, zones.inside.clone()));
        let memory = Memory::new(zones, view, facts.padding, flags);
        self.remember(buffer, Some(Memory { has_empty_properties: has_list, ..memory }));
        Some(created(buffer))
    }

    /// A sub-buffer cannot have sub-buffers, so this makes them of the padded buffer.
    pub(super) fn create_sub_buffer(&self, call: &Call) -> Option<Outcome> {
        let Args::clCreateSubBuffer { buffer, flags, create_type, create_info, .. } = call.args()
        else {
            return None;
        };
        let (padded, inside, parent_flags) = {
            let objects = self.objects.lock();
            let parent = objects.memory.get(&buffer).filter(|it| it.parent.is_none())?;
            let zones::Memory::Buffer(padded) = parent.zones.memory else { return None };
            (padded, parent.zones.inside.clone(), parent.flags)
        };
        let region = In::<[usize; 2]>::at(create_info).read().filter(|&[origin, size]| {
            create_type == CL_BUFFER_CREATE_TYPE_REGION
                && origin.checked_add(size).is_some_and(|end| end <= inside.len())
        });
        let flags = MemFlags::from(flags).inherit(parent_flags).ok();
        let part = region.zip(flags).ok_or(CL_INVALID_VALUE).and_then(|([origin, size], flags)| {
            let flags = (flags - MemFlags::STORAGE).bits();
            zones::create_sub_buffer(padded, flags, inside.start + origin, size)
        });
        Some(part.map_or_else(Outcome::status, |part| {
            zones::retain_memory(buffer);
            _ = zones::keep_until_destroyed(part, Parent(buffer));
            self.admit_memory(call, part);
            created(part)
        }))
    }

    /// Takes in a new object that may have the bytes of a guarded one.
    pub(super) fn admit_memory(&self, call: &Call, mem: cl_mem) {
        let memory = match call.args() {
            Args::clCreateSubBuffer { buffer, create_info, .. } => {
                self.derive(buffer, memory::read(create_info))
            }
            Args::clCreateImage { desc, .. } | Args::clCreateImageWithProperties { desc, .. } => {
                desc.read_description().and_then(|desc| self.derive(desc.mem_object, None))
            }
            Args::clCreateBuffer { flags, size, host_ptr, .. }
            | Args::clCreateBufferWithProperties { flags, size, host_ptr, .. }
                if flags & CL_MEM_USE_HOST_PTR != 0 =>
            {
                let whole = self.objects.lock().view_at(host_ptr);
                whole.and_then(|whole| {
                    let view = Some(whole.part(0, size));
                    Some(Memory::new(whole.zones.upgrade()?, view, None, flags.into()))
                })
            }
            _ => None,
        };
        self.remember(mem, memory);
    }

    fn derive(&self, parent: cl_mem, region: Option<[usize; 2]>) -> Option<Memory> {
        let mut objects = self.objects.lock();
        let known = objects.memory.get_mut(&parent)?;
        known.references += 1;
        known.sub_buffers += u32::from(region.is_some());
        let view =
            known.view.as_ref().zip(region).map(|(it, [origin, size])| it.part(origin, size));
        let memory = Memory::new(known.zones.clone(), view, known.padding, known.flags);
        Some(Memory { parent: Some(parent), ..memory })
    }

    /// Also forgets an object with the same handle, whose last release has not come through the layers.
    fn remember(&self, mem: cl_mem, memory: Option<Memory>) {
        let mut objects = self.objects.lock();
        let stale = objects.memory.remove(&mem);
        objects.memory.extend(memory.map(|memory| (mem, memory)));
        drop((objects, stale));
    }

    pub(super) fn retain_memory(&self, mem: cl_mem) {
        self.objects.lock().memory.get_mut(&mem).into_iter().for_each(|it| it.references += 1);
    }

    pub(super) fn release_memory(&self, mem: cl_mem) -> Option<()> {
        let Memory { zones, view, padding, parent, .. } = {
            let all = &mut self.objects.lock().memory;
            let memory = all.get_mut(&mem)?;
            memory.references -= 1;
            (memory.references == 0).then(|| all.remove(&mem))??
        };
        if let Some(parent) = parent {
            let was_part = u32::from(view.is_some());
            self.objects.lock().memory.get_mut(&parent)?.sub_buffers -= was_part;
            return self.release_memory(parent);
        }
        padding.map(|_| self.let_go(&zones))
    }

    /// Answers a query about a memory object, where the vendor's answer would show the zones.
    pub(super) fn describe(
        &self,
        call: &Call,
        mem: cl_mem,
        name: cl_mem_info,
        next: Next,
    ) -> Option<Outcome> {
        let objects = self.objects.lock();
        let memory = objects.memory.get(&mem)?;
        let &Memory { flags, has_empty_properties, parent, sub_buffers, .. } = memory;
        let (padding, storage) = (memory.padding?, memory.zones.memory);
        let offset = memory.view.as_ref().map(|it| it.bytes.start - memory.zones.inside.start);
        drop(objects);
        let word = |word: usize| Some(call.answer_with(bytes_of(&[word])));
        match (name, padding) {
            (CL_MEM_PROPERTIES, _) if has_empty_properties => Some(call.answer_with(&[0; 8])),
            (CL_MEM_OFFSET, Padding::Parent { .. }) => word(offset.unwrap_or(0)),
            (CL_MEM_ASSOCIATED_MEMOBJECT, Padding::Parent { .. }) => {
                word(parent.unwrap_or_default().addr())
            }
            (CL_MEM_REFERENCE_COUNT, Padding::Parent { counts_parts: false }) => {
                Some(amend(call, next, |count: cl_uint| count.saturating_sub(sub_buffers)))
            }
            (CL_MEM_HOST_PTR, Padding::Svm { .. }) => word(0),
            (CL_MEM_USES_SVM_POINTER, Padding::Svm { .. }) => Some(amend(call, next, |_| CL_FALSE)),
            (CL_MEM_FLAGS, Padding::Svm { .. }) => Some(amend(call, next, |told: cl_mem_flags| {
                told & !CL_MEM_USE_HOST_PTR | (flags & MemFlags::STORAGE).bits()
            })),
            (CL_MEM_FLAGS, Padding::Parent { .. }) if parent.is_none() => {
                // Some vendors show the default access, as they then do for the padded buffer.
                let zones::Memory::Buffer(padded) = storage else { return None };
                let shown = padded.value::<cl_mem_flags>(CL_MEM_FLAGS);
                let shown = shown.filter(|_| !flags.intersects(MemFlags::KERNEL_ACCESS));
                let flags = flags.bits() | (shown.unwrap_or(0) & CL_MEM_READ_WRITE);
                Some(amend(call, next, |_| flags))
            }
            _ => None,
        }
    }
}

impl Memory {
    fn new(
        zones: Arc<Zones>,
        view: Option<View>,
        padding: Option<Padding>,
        flags: MemFlags,
    ) -> Self {
        let (has_empty_properties, parent) = (false, None);
        Self {
            zones,
            view,
            padding,
            flags,
            has_empty_properties,
            parent,
            references: 1,
            sub_buffers: 0,
        }
    }

    pub fn is_in_parent(&self) -> bool {
        matches!(self.padding, Some(Padding::Parent { .. }))
    }

    pub fn unplaced(&self) -> Option<&Arc<Zones>> {
        Some(&self.zones).filter(|it| it.is_unplaced())
    }
}

/// Passes a query on, and changes the vendor's answer.
fn amend<T: Plain>(call: &Call, next: Next, change: impl FnOnce(T) -> T) -> Outcome {
    let outcome = next.call(call);
    let room = call.query().map(|query| query.room).filter(|room| room.len() >= size_of::<T>());
    match room.and_then(|room| In::at(room.address()).read()) {
        Some(told) if outcome.succeeded() => call.answer_with(bytes_of(&[change(told)])),
        _ => outcome,
    }
}
