//! New buffers, images, samplers and allocations.

use super::Recorder;
use super::objects::Kind;
use crate::call::{Args, Call, Outcome, Returns};
use crate::memory::{self, read_in_pieces};
use cloison_api::*;
use cloison_capture::{Action, CHUNK_SIZE, Data, ImageShape, Object, Region, Serial, Shape};
use cloison_rules::PitchedBox;
use cloison_rules::image::Image;

impl Recorder {
    /// `None` if the host's memory is unreadable.
    pub(super) fn snapshot(&mut self, host: PitchedBox) -> Option<Data> {
        let mut data = self.writer.begin_data();
        read_in_pieces(host, CHUNK_SIZE, |piece| data.add(piece))?;
        Some(data.finish())
    }

    /// `None` for a call that makes none of these.
    pub(super) fn follow_memory(
        &mut self,
        serial: Serial,
        call: &Call,
        outcome: Outcome,
    ) -> Option<Action> {
        use Args::*;
        let new = outcome.handle();
        let flat = |image_type,
                    [image_width, image_height, image_depth]: [usize; 3],
                    [row, slice]: [usize; 2]| {
            let (image_row_pitch, image_slice_pitch) = (row, slice);
            cl_image_desc {
                image_type,
                image_width,
                image_height,
                image_depth,
                image_row_pitch,
                image_slice_pitch,
                ..Default::default()
            }
        };
        let object = match call.args() {
            clCreateBuffer { flags, size, host_ptr, .. }
            | clCreateBufferWithProperties { flags, size, host_ptr, .. } => {
                self.buffer(serial, new, flags, PitchedBox::linear(host_ptr, size))
            }
            clCreateSubBuffer { buffer, flags, create_info, .. } => memory::read(create_info)
                .and_then(|part| self.sub_buffer(serial, new, buffer, flags, part)),
            clCreateImage { flags, format, desc, host_ptr, .. }
            | clCreateImageWithProperties { flags, format, desc, host_ptr, .. } => {
                self.image(serial, new, flags, format.read()?, desc.read_description()?, host_ptr)
            }
            clCreateImage2D { flags, format, width, height, row_pitch, host_ptr, .. } => {
                let desc = flat(CL_MEM_OBJECT_IMAGE2D, [width, height, 0], [row_pitch, 0]);
                self.image(serial, new, flags, format.read()?, desc, host_ptr)
            }
            clCreateImage3D {
                flags,
                format,
                width,
                height,
                depth,
                row_pitch,
                slice_pitch,
                host_ptr,
                ..
            } => {
                let desc =
                    flat(CL_MEM_OBJECT_IMAGE3D, [width, height, depth], [row_pitch, slice_pitch]);
                self.image(serial, new, flags, format.read()?, desc, host_ptr)
            }
            clCreateSampler { normalized_coords, addressing_mode, filter_mode, .. } => {
                self.sampler(serial, new, [normalized_coords, addressing_mode, filter_mode])
            }
            clCreateSamplerWithProperties { .. } => {
                let given =
                    |key: cl_uint, usual| call.property(key).map_or(usual, |it| it as cl_uint);
                let modes = [
                    given(CL_SAMPLER_NORMALIZED_COORDS, CL_TRUE),
                    given(CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP),
                    given(CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST),
                ];
                self.sampler(serial, new, modes)
            }
            clSVMAlloc { flags, size, alignment, .. } if outcome.value != 0 => {
                let is_shared = flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0;
                self.allocation(
                    serial,
                    PitchedBox::linear(outcome.value, size),
                    alignment,
                    is_shared,
                )
            }
            clHostMemAllocINTEL { size, alignment, .. }
            | clSharedMemAllocINTEL { size, alignment, .. }
            | clDeviceMemAllocINTEL { size, alignment, .. } => {
                let is_shared = call.function() != Function::clDeviceMemAllocINTEL;
                self.allocation(
                    serial,
                    PitchedBox::linear(outcome.value, size),
                    alignment,
                    is_shared,
                )
            }
            _ if call.returns() == Returns::New(HandleKind::Mem) => None,
            _ => return None,
        };
        Some(object.map_or(Action::Foreign, Action::Create))
    }

    /// A buffer of `cl_ext_buffer_device_address` is recorded as an allocation and a buffer over it,
    /// so that a replay moves the pointers into it, and needs no such extension.
    pub(super) fn addressed_buffer(
        &mut self,
        [parent, serial]: [Serial; 2],
        call: &Call,
        outcome: Outcome,
        addresses: &[u64],
    ) -> Option<Action> {
        let action = self.follow_memory(serial, call, outcome)?;
        let Some(&address) =
            addresses.first().filter(|first| addresses.iter().all(|it| it == *first))
        else {
            return Some(Action::Foreign);
        };
        let Action::Create(Object::Memory { shape: Shape::Buffer { size }, flags, contents }) =
            action
        else {
            return Some(action);
        };
        let shape = Shape::Allocation { address, size, alignment: 0 };
        let allocation = Action::Create(Object::Memory { shape, flags: 0, contents });
        self.write_call(parent, call.name(), Some(outcome.status), allocation);
        self.objects.addressed.insert(serial, parent);
        let shape = Shape::Part { parent, offset: 0, size };
        Some(Action::Create(Object::Memory { shape, flags, contents: None }))
    }

    /// The serial of a memory object, and its shape if it is an image.
    pub(super) fn memory(&self, mem: cl_mem) -> Option<(Serial, Option<Image>)> {
        let object = self.objects.get(mem)?;
        let Kind::Memory(image) = object.kind else { return None };
        Some((object.serial, image))
    }

    /// The contents of an object that owns its bytes.
    fn take_host_ptr(
        &mut self,
        serial: Serial,
        flags: u64,
        host: PitchedBox,
        pixels: Option<Region>,
    ) -> Option<Data> {
        if flags & CL_MEM_USE_HOST_PTR != 0 {
            self.shared.add(serial, host, pixels, false);
        }
        (flags & CL_MEM_COPY_HOST_PTR != 0).then(|| self.snapshot(host))?
    }

    fn buffer(
        &mut self,
        serial: Serial,
        new: AnyHandle,
        flags: u64,
        host: PitchedBox,
    ) -> Option<Object> {
        let size = host.size();
        let allocation =
            self.objects.locate(host.start()).filter(|_| flags & CL_MEM_USE_HOST_PTR != 0);
        self.admit(new, serial, None, Kind::Memory(None));
        self.objects.describe(serial, allocation.map(|it| it.0), flags);
        let (shape, contents) = match allocation {
            Some((parent, offset)) => (Shape::Part { parent, offset, size }, None),
            None => (Shape::Buffer { size }, self.take_host_ptr(serial, flags, host, None)),
        };
        Some(Object::Memory { shape, flags, contents })
    }

    fn sub_buffer(
        &mut self,
        serial: Serial,
        new: AnyHandle,
        buffer: cl_mem,
        flags: u64,
        [offset, size]: [usize; 2],
    ) -> Option<Object> {
        let (parent, _) = self.memory(buffer)?;
        self.admit(new, serial, Some(buffer.into()), Kind::Memory(None));
        self.objects.describe(serial, Some(parent), flags);
        Some(Object::Memory { shape: Shape::Part { parent, offset, size }, flags, contents: None })
    }

    fn image(
        &mut self,
        serial: Serial,
        new: AnyHandle,
        flags: u64,
        format: cl_image_format,
        desc: cl_image_desc,
        host_ptr: usize,
    ) -> Option<Object> {
        (desc.num_mip_levels <= 1 && desc.num_samples == 0).then_some(())?;
        let image = Image::new(format, format.element_size()?, &desc).ok()?;
        let parent = self.memory(desc.mem_object).map(|(parent, _)| parent);
        self.admit(new, serial, parent.map(|_| desc.mem_object.into()), Kind::Memory(Some(image)));
        self.objects.describe(serial, parent, flags);
        let host =
            image.host_layout(image.extent, [desc.image_row_pitch, desc.image_slice_pitch]).ok()?;
        let pixels =
            Region { object: serial, origin: [0; 3], extent: image.extent, pitches: [0; 2] };
        let contents = self.take_host_ptr(serial, flags, host.at(host_ptr), Some(pixels));
        let shape = Shape::Image(ImageShape {
            image_type: image.image_type,
            order: format.image_channel_order,
            data_type: format.image_channel_data_type,
            extent: image.extent,
            parent: parent.map(|parent| (parent, desc.image_row_pitch)),
        });
        Some(Object::Memory { shape, flags, contents })
    }

    fn sampler(
        &mut self,
        serial: Serial,
        new: AnyHandle,
        [normalized, addressing, filter]: [cl_uint; 3],
    ) -> Option<Object> {
        self.admit(new, serial, None, Kind::Sampler);
        Some(Object::Sampler { is_normalized: normalized != CL_FALSE, addressing, filter })
    }

    fn allocation(
        &mut self,
        serial: Serial,
        host: PitchedBox,
        alignment: u32,
        is_shared: bool,
    ) -> Option<Object> {
        // Those in its place were freed in a callback.
        while let Some((&start, &(_, size))) =
            self.objects.allocations.range(..host.end()).next_back()
            && start + size > host.start()
        {
            self.free(start);
        }
        self.objects.allocations.insert(host.start(), (serial, host.size()));
        if is_shared {
            self.shared.add(serial, host, None, true);
        }
        let shape =
            Shape::Allocation { address: host.start() as u64, size: host.size(), alignment };
        Some(Object::Memory { shape, flags: 0, contents: None })
    }
}
