//! A command's way through the capture: its data, its place in the order, and its end.

use super::effects::{Effect, Effects};
use super::objects::Kind;
use super::{Capture, Recorder, callbacks};
use crate::call::{Args, Call, Outcome};
use crate::chassis::Next;
use crate::memory::{self, read_in_pieces};
use crate::vendor::{self, Event, Info};
use cloison_api::*;
use cloison_capture::{
    Action, Argument, CHUNK_SIZE, Command, Digest, Order, Record, Region, Serial, Work,
};
use cloison_os::stderr;
use cloison_rules::PitchedBox;
use std::cell::Cell;
use std::sync::{Arc, Once};
use std::time::Duration;

/// A kernel may be waiting for the host. A command that takes longer is looked at again whenever the
/// application could learn of its end.
const PATIENCE: Duration = Duration::from_secs(1);

/// How long a command is kept waiting for one that may be writing its fine-grained memory.
const LONG_PATIENCE: Duration = Duration::from_secs(30);

/// A command that has yet to end.
#[derive(Default)]
pub struct Pending {
    event: Option<Arc<Event>>,
    effects: Effects,
    /// The shared memory that it uses, and whether it may write that.
    shared: Vec<(Serial, bool)>,
    is_map: bool,
    /// It has outlasted [`LONG_PATIENCE`], and is not waited for again.
    is_endless: bool,
}

impl Pending {
    fn writes_host(&self) -> bool {
        self.is_map || self.effects.destination.is_some() || self.shared.iter().any(|it| it.1)
    }
}

pub struct Mapping {
    command: Serial,
    region: Region,
    flags: cl_map_flags,
    host: PitchedBox,
}

impl Capture {
    pub(super) fn enqueue(&self, call: &Call, next: Next) -> Outcome {
        let (effects, shared, sources, writers) = {
            let recorder = &mut *self.recorder.lock();
            let effects = recorder.command_effects(call);
            let shared = recorder.shared_in(&effects);
            let (sources, writers) = (recorder.reads_into(&effects), recorder.writers_of(&shared));
            (effects, shared, sources, writers)
        };
        self.wait_until(&sources, Duration::MAX);
        if !writers.is_empty() {
            self.wait_until(&writers, LONG_PATIENCE);
            self.recorder.lock().give_up_on(&writers);
        }
        if effects.destination.is_some() {
            self.synchronise();
        }
        let (serial, is_followed) = self.recorder.lock().enter(call, effects, shared);

        let (mut altered, own) = (call.clone(), Cell::new(cl_event::NULL));
        let needs_event = is_followed && !call.blocks();
        if needs_event || call.wants_event() == Some(true) {
            altered.set_event_out(&own);
        }
        let outcome = next.call(&altered);
        let event = Some(own.get()).filter(|event| outcome.succeeded() && !event.is_null());
        let given = event.filter(|_| call.wants_event() == Some(true));
        let kept = event.filter(|_| needs_event).map(|event| {
            given.into_iter().for_each(vendor::retain_event);
            event.value(CL_EVENT_COMMAND_QUEUE).into_iter().for_each(vendor::flush);
            Arc::new(Event(event))
        });
        self.recorder.lock().leave(serial, call, outcome, given, kept);
        given.into_iter().for_each(|event| call.give_event(event));
        if needs_event {
            self.wait_for(&[serial]);
        }
        outcome
    }

    pub(super) fn wait_for(&self, commands: &[Serial]) {
        self.wait_until(commands, PATIENCE);
        let Recorder { running, shared, .. } = &mut *self.recorder.lock();
        let overtaken = commands.iter().filter_map(|command| running.get(command));
        overtaken.flat_map(|it| &it.shared).filter(|it| it.1).for_each(|it| shared.overtake(it.0));
    }

    fn wait_until(&self, commands: &[Serial], patience: Duration) {
        if !commands.is_empty() && !callbacks::is_inside() {
            vendor::poll_until(patience, || {
                self.poll();
                let recorder = self.recorder.lock();
                !commands.iter().any(|command| recorder.running.contains_key(command))
            });
        }
    }

    /// For wherever the application may learn that commands have ended, before it can act on that.
    pub(super) fn synchronise(&self) {
        self.poll();
        self.recorder.lock().shared.begin_epoch();
    }

    fn poll(&self) {
        let event_of = |(&serial, pending): (_, &Pending)| Some((serial, pending.event.clone()?));
        let events: Vec<_> = self.recorder.lock().running.iter().filter_map(event_of).collect();
        for (serial, event) in events {
            let status = vendor::event_status(event.0).unwrap_or(CL_INVALID_EVENT);
            if status <= CL_COMPLETE {
                self.recorder.lock().end(serial, status == CL_COMPLETE);
            }
        }
    }
}

impl Recorder {
    /// What a call maps, with its flags.
    fn mapped(&self, call: &Call) -> Option<(Region, cl_map_flags)> {
        Some(match call.args() {
            Args::clEnqueueMapBuffer { buffer, map_flags, offset, size, .. } => {
                (Region::linear(self.memory(buffer)?.0, offset, size), map_flags)
            }
            Args::clEnqueueMapImage { image, map_flags, origin, region, .. } => {
                let (object, origin, extent) =
                    (self.memory(image)?.0, origin.read()?, region.read()?);
                (Region { object, origin, extent, pitches: [0; 2] }, map_flags)
            }
            Args::clEnqueueSVMMap { map_flags, svm_ptr, size, .. } => {
                let (object, offset) = self.objects.locate(svm_ptr)?;
                (Region::linear(object, offset, size), map_flags)
            }
            _ => return None,
        })
    }

    fn command_effects(&mut self, call: &Call) -> Effects {
        let (object, address) = match call.args() {
            Args::clEnqueueUnmapMemObject { mem, mapped_ptr, .. } => {
                (self.objects.serial(mem), mapped_ptr)
            }
            Args::clEnqueueSVMUnmap { svm_ptr, .. } => {
                (self.objects.locate(svm_ptr).map(|it| it.0), svm_ptr)
            }
            _ => match self.mapped(call) {
                Some((from, flags)) if flags & CL_MAP_READ != 0 => {
                    return Effects::of([Work::Read { from }]);
                }
                _ => return self.effects(call),
            },
        };
        let mapping = object.and_then(|object| self.mappings.get(&(object, address))?.last());
        // Drivers take no flags for all of them. A map that has not run has shown the host nothing.
        let written =
            mapping.filter(|it| it.flags != CL_MAP_READ).map(|it| (it.command, it.host, it.region));
        let written = written.filter(|(map, ..)| self.gates.held_mut(*map).is_none());
        Effects::of(
            written.and_then(|(_, host, to)| Some(Work::Write { to, data: self.snapshot(host)? })),
        )
    }

    /// The running commands that write what these effects upload.
    fn reads_into(&self, effects: &Effects) -> Vec<Serial> {
        let is_uploaded = |bytes: PitchedBox| {
            effects
                .list
                .iter()
                .any(|it| matches!(it, Effect::Upload(from, _) if from.overlaps(&bytes)))
        };
        let running = self.running.iter().filter(|(_, it)| it.event.is_some());
        running
            .filter(|(_, it)| it.effects.destination.is_some_and(is_uploaded))
            .map(|it| *it.0)
            .collect()
    }

    /// The running commands that keep us from telling what the host has written to these objects.
    fn writers_of(&self, used: &[(Serial, bool)]) -> Vec<Serial> {
        let is_hidden = |&(object, is_written): &(Serial, bool)| {
            is_written
                && self.shared.is_fine_grained(object)
                && used.iter().any(|it| it.0 == object)
        };
        let awaitable = self.running.iter().filter(|(_, it)| it.event.is_some() && !it.is_endless);
        awaitable.filter(|(_, it)| it.shared.iter().any(is_hidden)).map(|it| *it.0).collect()
    }

    fn give_up_on(&mut self, writers: &[Serial]) {
        static WARNED: Once = Once::new();
        for writer in writers {
            let Some(pending) = self.running.get_mut(writer) else { continue };
            pending.is_endless |= !callbacks::is_inside();
            WARNED.call_once(|| {
                stderr::warn("a command uses shared memory that a running one may be writing, so the capture may lack what the host has written there")
            });
        }
    }

    fn work_of(&mut self, effects: &Effects) -> Vec<Work> {
        let work = |effect: &Effect| match effect {
            Effect::Work(work) => Some(work.clone()),
            &Effect::Upload(from, to) => Some(Work::Write { to, data: self.snapshot(from)? }),
        };
        effects.list.iter().filter_map(work).collect()
    }

    fn shared_in(&self, effects: &Effects) -> Vec<(Serial, bool)> {
        let mut used = Vec::new();
        for effect in &effects.list {
            let Effect::Work(Work::Launch(launch)) = effect else {
                used.extend(effect.operands());
                continue;
            };
            let operands = effect.operands().into_iter();
            used.extend(operands.map(|(it, _)| (it, !self.objects.is_read_only(it))));
            let pointed = launch.arguments.iter().filter_map(|argument| match *argument {
                Argument::Pointer(address) => self.objects.locate(address as usize),
                _ => None,
            });
            let reachable = self.objects.allocations.values().take_while(|_| launch.is_indirect);
            used.extend(
                pointed.chain(reachable.copied()).map(|(allocation, _)| (allocation, true)),
            );
            if launch.is_indirect
                || launch.arguments.iter().any(|it| matches!(it, Argument::Pointer(_)))
            {
                used.extend(self.objects.addressed.keys().map(|&buffer| (buffer, true)));
            }
        }
        used.iter_mut().for_each(|(object, _)| *object = self.objects.root(*object));
        used.retain(|&(root, _)| self.shared.contains(root));
        used.sort_unstable_by_key(|&(root, is_written)| (root, !is_written));
        used.dedup_by_key(|(root, _)| *root);
        used
    }

    fn order_of(&self, call: &Call) -> Order {
        let queue = match call.args() {
            Args::clEnqueueCommandBufferKHR { queues, command_buffer, .. } => {
                match (queues.read().first(), self.objects.get(command_buffer).map(|it| &it.kind)) {
                    (None, Some(Kind::CommandBuffer(buffer))) => Some(buffer.queue),
                    (queue, _) => queue.and_then(|&queue| self.objects.serial(queue)),
                }
            }
            _ => self.objects.serial(call.subject()),
        };
        let (events, attributes) = (call.awaited_events(), call.attributes());
        Order {
            queue: queue.unwrap_or(0),
            after: events.iter().filter_map(|&event| self.objects.serial(event)).collect(),
            follows_all: (attributes.marker || attributes.barrier) && events.is_empty(),
            precedes_all: attributes.barrier,
        }
    }

    /// Records a command that the vendor is about to get. Says whether its end matters.
    fn enter(
        &mut self,
        call: &Call,
        effects: Effects,
        shared: Vec<(Serial, bool)>,
    ) -> (Serial, bool) {
        let (serial, order, work) =
            (self.next_serial(), self.order_of(call), self.work_of(&effects));
        let (is_foreign, is_map) = (effects.is_foreign, self.mapped(call).is_some());
        self.shared.note_caller(crate::thread::with(|thread| thread.id()));
        shared.iter().for_each(|&(object, _)| self.record_changes(object));
        let pending = Pending { effects, shared, is_map, ..Pending::default() };
        let is_followed = pending.writes_host();
        if let Some(pending) = self.gates.submit(serial, &order, pending) {
            self.begin(serial, pending);
        }
        let action =
            if is_foreign { Action::Foreign } else { Action::Command(Command { order, work }) };
        self.write_call(serial, call.name(), None, action);
        if let Args::clEnqueueSVMFree { pointers, .. } = call.args() {
            pointers.read().into_iter().for_each(|pointer| self.free(pointer));
        }
        (serial, is_followed)
    }

    fn begin(&mut self, serial: Serial, pending: Pending) {
        if pending.writes_host() {
            pending.shared.iter().filter(|it| it.1).for_each(|it| self.shared.begin_writing(it.0));
            self.running.insert(serial, pending);
        }
    }

    fn leave(
        &mut self,
        serial: Serial,
        call: &Call,
        outcome: Outcome,
        given: Option<cl_event>,
        kept: Option<Arc<Event>>,
    ) {
        let status = if outcome.succeeded() { CL_SUCCESS } else { outcome.status };
        self.writer.record(&Record::Returned { serial, status });
        given.into_iter().for_each(|event| self.admit(event.into(), serial, None, Kind::Event));
        let mapped =
            outcome.succeeded().then(|| self.follow_mapping(serial, call, outcome)).flatten();
        let is_over = kept.is_none();
        if let Some(pending) = self.running.get_mut(&serial).or(self.gates.held_mut(serial)) {
            (pending.event, pending.effects.destination) =
                (kept, mapped.or(pending.effects.destination));
        }
        if let Some(refused) = self.gates.held_mut(serial).filter(|_| !outcome.succeeded()) {
            *refused = Pending::default();
        } else if is_over {
            self.end(serial, outcome.succeeded());
        }
    }

    /// Gives the host's side of a new mapping.
    fn follow_mapping(
        &mut self,
        command: Serial,
        call: &Call,
        outcome: Outcome,
    ) -> Option<PitchedBox> {
        let host = match call.args() {
            Args::clEnqueueMapBuffer { size, .. } => PitchedBox::linear(outcome.value, size),
            Args::clEnqueueSVMMap { svm_ptr, size, .. } => PitchedBox::linear(svm_ptr, size),
            Args::clEnqueueMapImage { image, region, row_pitch, slice_pitch, .. } => {
                let pitches =
                    [row_pitch, slice_pitch].map(|it| memory::In::at(it).read().unwrap_or(0));
                self.host_pixels(image, region, pitches)?.at(outcome.value)
            }
            Args::clEnqueueUnmapMemObject { mem, mapped_ptr, .. } => {
                return self.unmap(self.objects.serial(mem)?, mapped_ptr);
            }
            Args::clEnqueueSVMUnmap { svm_ptr, .. } => {
                return self.unmap(self.objects.locate(svm_ptr)?.0, svm_ptr);
            }
            _ => return None,
        };
        let (region, flags) = self.mapped(call)?;
        let mapping = Mapping { command, region, flags, host };
        self.mappings.entry((region.object, host.start())).or_default().push(mapping);
        Some(host)
    }

    fn unmap(&mut self, object: Serial, address: usize) -> Option<PitchedBox> {
        let mut stack = self.mappings.remove(&(object, address))?;
        stack.pop();
        self.mappings.extend((!stack.is_empty()).then_some(((object, address), stack)));
        None
    }

    fn end(&mut self, command: Serial, has_succeeded: bool) {
        let Some(Pending { effects, shared, .. }) = self.running.remove(&command) else { return };
        shared.iter().filter(|it| it.1).for_each(|it| self.shared.end_writing(it.0));
        let is_read = matches!(effects.list[..], [Effect::Work(Work::Read { .. })]);
        let mut digest = Digest::default();
        if let Some(host) = effects.destination.filter(|_| has_succeeded && is_read)
            && read_in_pieces(host, CHUNK_SIZE, |piece| digest.add(piece)).is_some()
        {
            self.writer.record(&Record::Observed { command, digest: digest.finish() });
        }
    }

    /// Takes anew what the host has for the commands that the event lets go.
    pub(super) fn set_user_event(
        &mut self,
        event: cl_event,
        status: cl_int,
        released: &mut Vec<Serial>,
    ) -> Action {
        let Some(event) = self.objects.serial(event).filter(|_| status <= CL_COMPLETE) else {
            return Action::None;
        };
        let has_failed = status < CL_COMPLETE;
        self.shared.begin_epoch();
        for (command, pending) in self.gates.open(event, has_failed) {
            pending.shared.iter().for_each(|&(object, _)| self.record_changes(object));
            if pending.effects.list.iter().any(|effect| matches!(effect, Effect::Upload(..))) {
                let work = self.work_of(&pending.effects);
                self.writer.record(&Record::Amended { command, work });
            }
            released.extend(pending.event.as_ref().map(|_| command));
            self.begin(command, pending);
        }
        Action::SetUserEvent { event, has_failed }
    }
}
