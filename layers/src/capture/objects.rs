//! The application's live objects, by handle or by address.

use super::Recorder;
use super::command_buffers::CommandBuffer;
use super::programs::Program;
use cloison_api::{AnyHandle, CL_MEM_READ_ONLY};
use cloison_capture::{Launch, Record, Serial};
use cloison_rules::image::Image;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub enum Kind {
    Queue,
    Event,
    Sampler,
    Memory(Option<Image>),
    Program(Program),
    /// A launch without a range.
    Kernel(Launch),
    CommandBuffer(CommandBuffer),
}

pub struct Object {
    pub serial: Serial,
    pub kind: Kind,
    pub references: u32,
    /// It is kept alive by this one, and the application can ask for it again.
    pub parent: Option<AnyHandle>,
}

#[derive(Default)]
pub struct Objects {
    by_handle: FxHashMap<AnyHandle, Object>,
    /// For each buffer and image: the object that owns its bytes, and whether kernels only read it.
    storage: FxHashMap<Serial, (Serial, bool)>,
    /// How many command buffers keep an object alive.
    pub holds: FxHashMap<Serial, u32>,
    /// SVM and USM: each start's serial and size.
    pub allocations: BTreeMap<usize, (Serial, usize)>,
    /// For each buffer with a device address, the allocation that stands for its bytes.
    pub addressed: FxHashMap<Serial, Serial>,
}

impl Objects {
    pub fn is_empty(&self) -> bool {
        self.by_handle.is_empty() && self.allocations.is_empty()
    }

    pub fn get(&self, handle: impl Into<AnyHandle>) -> Option<&Object> {
        self.by_handle.get(&handle.into())
    }

    pub fn serial(&self, handle: impl Into<AnyHandle>) -> Option<Serial> {
        self.get(handle).map(|object| object.serial)
    }

    pub fn kind_mut(&mut self, handle: impl Into<AnyHandle>) -> Option<&mut Kind> {
        self.by_handle.get_mut(&handle.into()).map(|object| &mut object.kind)
    }

    pub fn retain(&mut self, handle: AnyHandle) {
        if let Some(object) = self.by_handle.get_mut(&handle) {
            object.references = object.references.saturating_add(1);
        }
    }

    pub fn describe(&mut self, memory: Serial, parent: Option<Serial>, flags: u64) {
        let root = parent.map_or(memory, |parent| self.root(parent));
        self.storage.insert(memory, (root, flags & CL_MEM_READ_ONLY != 0));
    }

    pub fn root(&self, memory: Serial) -> Serial {
        self.storage.get(&memory).map_or(memory, |it| it.0)
    }

    pub fn is_read_only(&self, memory: Serial) -> bool {
        self.storage.get(&memory).is_some_and(|it| it.1)
    }

    /// The allocation that holds an address, and the offset in it.
    pub fn locate(&self, address: usize) -> Option<(Serial, usize)> {
        let (start, &(serial, size)) = self.allocations.range(..=address).next_back()?;
        (address - start < size).then_some((serial, address - start))
    }
}

impl Recorder {
    pub(super) fn admit(
        &mut self,
        handle: AnyHandle,
        serial: Serial,
        parent: Option<AnyHandle>,
        kind: Kind,
    ) {
        parent.into_iter().for_each(|parent| self.objects.retain(parent));
        let object = Object { serial, kind, references: 1, parent };
        // Its last release came from a destructor's callback, or from another layer.
        if let Some(stale) = self.objects.by_handle.insert(handle, object) {
            self.destroy(&stale);
        }
    }

    pub(super) fn release(&mut self, handle: AnyHandle) {
        let Some(object) = self.objects.by_handle.get_mut(&handle) else { return };
        object.references -= 1;
        if object.references == 0
            && let Some(object) = self.objects.by_handle.remove(&handle)
        {
            self.destroy(&object);
            object.parent.into_iter().for_each(|parent| self.release(parent));
        }
    }

    pub(super) fn free(&mut self, start: usize) {
        if let Some((serial, _)) = self.objects.allocations.remove(&start) {
            self.shared.remove(serial);
            self.writer.record(&Record::Destroyed(serial));
        }
    }

    fn destroy(&mut self, object: &Object) {
        self.gates.forget(object.serial);
        match &object.kind {
            Kind::Queue | Kind::Sampler | Kind::Memory(_) => self.retire(object.serial),
            Kind::Program(program) => program.built.iter().for_each(|it| self.retire(it.0)),
            Kind::CommandBuffer(buffer) => buffer.held.iter().for_each(|&it| self.retire(it)),
            Kind::Event | Kind::Kernel(_) => {}
        }
    }

    /// Lets go of an object for the application or for a command buffer. The last to do so ends it.
    fn retire(&mut self, serial: Serial) {
        match self.objects.holds.remove(&serial) {
            Some(holds @ 2..) => _ = self.objects.holds.insert(serial, holds - 1),
            Some(_) => {}
            None => {
                self.objects.storage.remove(&serial);
                self.shared.remove(serial);
                for serial in [serial].into_iter().chain(self.objects.addressed.remove(&serial)) {
                    self.writer.record(&Record::Destroyed(serial));
                }
            }
        }
    }
}
