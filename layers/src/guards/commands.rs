//! Inspections among the application's commands.
//!
//! They go into the launch's own queue, and never make a command wait for anything that it did not
//! wait for already: only for the placing and filling of its zones, which wait for nothing, and for
//! inspections that are straight behind the events in its own list.

use super::kernels::Target;
use super::schedule::{Batch, Case, Inspection, Queue, Turn};
use super::zones::Zones;
use super::{GUARDS, Guards};
use crate::call::{Call, Outcome};
use crate::chassis::{self, Next};
use crate::vendor::{self, Event, Info};
use cloison_api::*;
use smallvec::SmallVec;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The device may be busy with a kernel that waits for the host.
const PATIENCE: Duration = Duration::from_secs(1);
/// How many inspections a program that never waits has started before they are looked at.
const UNCOLLECTED: usize = 16;

/// What inspections are behind.
#[derive(Default)]
struct Behind<'a> {
    /// Their launch's, for an out-of-order queue. Without it they follow all that the queue has.
    launch: Option<cl_event>,
    /// The application's event for the command just before.
    own: Option<(&'a Turn, cl_event)>,
    follows: SmallVec<[u64; 2]>,
}

/// All that a queue had at one time, which a wait is to see the end of.
struct Backlog {
    queue: Arc<Queue>,
    turn: u64,
}

/// Whether an in-order queue is empty when the call returns. A write may return once its source is
/// copied.
fn drains(call: &Call) -> bool {
    use Function::*;
    let writes = [clEnqueueWriteBuffer, clEnqueueWriteBufferRect, clEnqueueWriteImage];
    call.blocks() && !writes.contains(&call.function())
}

impl Guards {
    pub(super) fn admit_queue(&self, queue: cl_command_queue) {
        self.schedule.lock().ignore(queue);
        let context = queue.value(CL_QUEUE_CONTEXT).unwrap_or_default();
        if self.objects.lock().contexts.contains_key(&context)
            && let Some(device) = queue.value(CL_QUEUE_DEVICE)
            && let Some(flags) = queue.value::<cl_command_queue_properties>(CL_QUEUE_PROPERTIES)
            && flags & CL_QUEUE_ON_DEVICE == 0
        {
            let is_in_order = flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
            let pinned = self.pinned(context, device);
            self.schedule.lock().admit(queue, device, is_in_order, pinned);
        }
    }

    pub(super) fn release_queue(&self, queue: cl_command_queue) -> Option<Outcome> {
        let Batch { queue, cases } = self.schedule.lock().release(queue)?;
        self.start_all(&queue, cases, Behind::default());
        self.collect_unasked(|inspection| inspection.queue == queue.serial);
        Some(Outcome::status(CL_SUCCESS))
    }

    pub(super) fn enqueue(&self, call: &Call, next: Next) -> Outcome {
        let (queue, mut targets) = self.targets(call, next.thread.launch_site.get());
        let Some(turn) = self.schedule.lock().begin(queue) else { return next.call(call) };
        targets.retain(|target| target.zones.admits(turn.queue.device));
        let is_draining = turn.queue.is_in_order && drains(call);
        let backlog = is_draining.then(|| self.start_before_wait(&turn, None));
        let ahead = self.place(call, &turn.queue, &targets);
        let (outcome, event) = match targets.is_empty() {
            true => self.with_event(call, &ahead, false, next),
            false => self.launch(call, &turn, targets, ahead, next),
        };
        self.schedule.lock().end(&turn, event);
        if call.blocks() && outcome.succeeded() {
            self.after_wait(backlog, &call.awaited_events());
        }
        outcome
    }

    /// Also gives the application's event.
    fn launch(
        &self,
        call: &Call,
        turn: &Turn,
        targets: SmallVec<[Target; 4]>,
        mut ahead: Vec<Arc<Event>>,
        next: Next,
    ) -> (Outcome, Option<cl_event>) {
        let (queue, wait_list, mut follows) =
            (&*turn.queue, call.awaited_events(), SmallVec::new());
        let (is_prompt, earlier) = {
            let mut schedule = self.schedule.lock();
            // Otherwise this launch's damage could be taken for theirs.
            for (&number, inspection) in schedule.behind(&wait_list) {
                if !(queue.is_in_order && inspection.queue == queue.serial) {
                    ahead.push(inspection.snapshot.event.clone());
                    follows.push(number);
                }
            }
            schedule.plan(queue, &targets)
        };
        self.start_early(queue, earlier, Behind::default());
        let mut cases = Vec::with_capacity(targets.len());
        for Target { zones, suspect, .. } in targets {
            let Some((filling, event)) = zones.fill(queue.handle, queue.serial) else { continue };
            ahead.extend(event.filter(|_| !queue.is_in_order));
            cases.push(Case { zones, filling, suspects: [suspect].into(), turn: turn.number });
        }

        let needs_event = is_prompt && !queue.is_in_order;
        let (outcome, event) = self.with_event(call, &ahead, needs_event, next);
        let own = event.filter(|_| call.wants_event() == Some(true));

        // A launch that is refused has done no harm, but its filling must be seen to end.
        let is_prompt = is_prompt && outcome.succeeded();
        cases.iter_mut().filter(|_| !outcome.succeeded()).for_each(|case| case.suspects.clear());
        let replaced = self.schedule.lock().add(queue, &mut cases, is_prompt);
        drop(replaced);
        let launch = event.filter(|_| needs_event);
        self.start_early(queue, cases, Behind { launch, own: own.map(|own| (turn, own)), follows });
        launch.filter(|_| own.is_none()).into_iter().for_each(vendor::release);
        (outcome, own)
    }

    /// For inspections that could have been put off, and so count against the budget.
    fn start_early(&self, queue: &Queue, cases: Vec<Case>, behind: Behind) {
        if cases.is_empty() {
            return;
        }
        let began = Instant::now();
        self.start_all(queue, cases, behind);
        if self.schedule.lock().uncollected >= UNCOLLECTED {
            self.collect();
        }
        self.schedule.lock().budget.charge(began.elapsed());
    }

    fn start_all(&self, queue: &Queue, cases: Vec<Case>, behind: Behind) {
        if cases.is_empty() {
            return;
        }
        let needs_marker = !queue.is_in_order && behind.launch.is_none();
        let marker = needs_marker.then(|| vendor::enqueue_marker(queue.handle, &[])).flatten();
        let marker = marker.map(Event);
        let before = behind.launch.or(marker.as_ref().map(|marker| marker.0));
        for case in cases {
            let Some(snapshot) = case.zones.copy(queue, before) else { continue };
            let mut schedule = self.schedule.lock();
            let own = behind.own.filter(|(turn, _)| !needs_marker && schedule.is_undisturbed(turn));
            let (after, follows) = (own.map(|(_, event)| event), behind.follows.clone());
            schedule.add_started(Inspection::new(case, snapshot, queue, after, follows));
        }
    }

    /// Starts what is due, but for the zones that the host can look at when the wait is over.
    fn start_before_wait(&self, turn: &Turn, last: Option<cl_event>) -> Backlog {
        let is_wanted = |case: &Case| {
            !turn.queue.is_in_order && last.is_some() || case.zones.addresses().is_none()
        };
        let cases = self.schedule.lock().take_due(&turn.queue, is_wanted);
        let own = last.map(|event| (turn, event));
        self.start_all(&turn.queue, cases, Behind { own, ..Behind::default() });
        Backlog { queue: turn.queue.clone(), turn: turn.number }
    }

    /// The application has seen these backlogs and these events end. It may act on a finding, or exit,
    /// as soon as this returns.
    fn after_wait(&self, backlogs: impl IntoIterator<Item = Backlog>, events: &[cl_event]) {
        let mut copies: Vec<_> = self.schedule.lock().behind(events).map(numbered).collect();
        // A callback may be running on the thread that would make the copies.
        let is_in_callback = crate::thread::with(|thread| thread.strict_callback.get().is_some());
        vendor::poll_until(if is_in_callback { Duration::ZERO } else { PATIENCE }, || {
            let ended = copies.extract_if(.., |(_, it)| it.snapshot.has_ended());
            ended.for_each(|(number, _)| self.conclude(number));
            copies.is_empty() && !self.is_judging()
        });
        self.collect();
        for Backlog { queue, turn } in backlogs {
            let is_over = |case: &Case| case.turn < turn && case.zones.addresses().is_some();
            let cases = self.schedule.lock().take_due(&queue, is_over);
            cases.iter().for_each(|case| self.judge(case, None));
        }
    }

    pub(super) fn finish_queue(&self, call: &Call, queue: cl_command_queue, next: Next) -> Outcome {
        let Some(turn) = self.schedule.lock().begin(queue) else { return next.call(call) };
        let backlog = self.start_before_wait(&turn, None);
        self.schedule.lock().end(&turn, None);
        let outcome = next.call(call);
        self.after_wait(outcome.succeeded().then_some(backlog), &[]);
        outcome
    }

    /// Starts what is due behind the events that are their queues' last, and gives the backlogs
    /// that end with those events.
    fn start_behind(&self, events: &[cl_event]) -> SmallVec<[Backlog; 1]> {
        let turns = self.schedule.lock().begin_behind(events);
        let start = |(turn, last): (Turn, _)| {
            let backlog = self.start_before_wait(&turn, Some(last));
            self.schedule.lock().end(&turn, Some(last));
            vendor::flush(turn.queue.handle);
            turn.queue.is_in_order.then_some(backlog)
        };
        turns.into_iter().filter_map(start).collect()
    }

    pub(super) fn wait_for_events(&self, call: &Call, next: Next) -> Outcome {
        let events = call.awaited_events();
        let backlogs = self.start_behind(&events);
        let outcome = next.call(call);
        if outcome.succeeded() {
            self.after_wait(backlogs, &events);
        }
        outcome
    }

    pub(super) fn tell_status(&self, call: &Call, event: cl_event, next: Next) -> Outcome {
        let outcome = next.call(call);
        let room = call.query().map_or(0, |query| query.room.address());
        if outcome.succeeded() && crate::memory::In::at(room).read() == Some(CL_COMPLETE) {
            self.after_wait(self.start_behind(&[event]), &[event]);
        }
        outcome
    }

    /// The callback may be all that the application waits for.
    pub(super) fn prepare_for_callback(&self, event: cl_event) {
        self.start_behind(&[event]);
        self.collect_unasked(|inspection| inspection.is_after(event));
    }

    /// For zones that the application has done with. They go when their inspections have ended.
    pub(super) fn let_go(&self, zones: &Arc<Zones>) {
        let batches = self.schedule.lock().take_due_for(zones);
        for Batch { queue, cases } in batches {
            self.start_all(&queue, cases, Behind::default());
            vendor::flush(queue.handle);
        }
        self.collect_unasked(|inspection| Arc::ptr_eq(&inspection.case.zones, zones));
    }

    /// Starts what is due of some zones, unless it could be held back. Then it is dropped.
    pub(super) fn inspect_if_unhindered(&self, zones: &Arc<Zones>) {
        let (batches, is_hindered) = {
            let mut schedule = self.schedule.lock();
            (schedule.take_due_for(zones), schedule.has_unset_user_events())
        };
        for Batch { queue, cases } in batches.into_iter().filter(|_| !is_hindered) {
            self.start_all(&queue, cases, Behind::default());
            vendor::flush(queue.handle);
        }
    }

    /// Has some inspections collected as soon as they end, since no further call may come.
    fn collect_unasked(&self, is_wanted: impl Fn(&Inspection) -> bool) {
        extern "system" fn on_end(_: cl_event, _: cl_int, number: *mut c_void) {
            let guards = GUARDS.get().filter(|&guards| chassis::has(guards));
            guards.and_then(|guards| chassis::guarded(|| guards.hear_of_end(number as u64)));
        }
        let is_new =
            |it: &(_, &Arc<Inspection>)| is_wanted(it.1) && !it.1.has_callback.swap(true, Relaxed);
        let chosen: Vec<_> =
            self.schedule.lock().started.iter().filter(is_new).map(numbered).collect();
        for (number, inspection) in chosen {
            if inspection.snapshot.has_ended() {
                self.conclude(number);
            } else {
                vendor::call_when_ended(inspection.snapshot.event.0, on_end, number as *mut c_void);
            }
        }
    }

    /// In its callback, an event may not show its status yet.
    fn hear_of_end(&self, number: u64) {
        self.schedule.lock().started.get(&number).inspect(|it| it.snapshot.note_end());
        self.conclude(number);
    }

    /// Judges the inspections that have ended, up to the first of each queue that has not.
    pub(super) fn collect(&self) {
        let (mut from, mut held) = (0, SmallVec::<[u64; 4]>::new());
        loop {
            let mut schedule = self.schedule.lock();
            schedule.uncollected = 0;
            let mut left = schedule.started.range(from..);
            let Some((number, it)) = left.find(|it| !held.contains(&it.1.queue)).map(numbered)
            else {
                return;
            };
            drop(schedule);
            from = number + 1;
            match it.snapshot.has_ended() {
                true => self.conclude(number),
                false => held.push(it.queue),
            }
        }
    }

    /// Passes a call on, to wait for `ahead` too, and gives its command's event: the application's if
    /// it wants one, and otherwise one for the caller to release if it `is_needed`.
    fn with_event(
        &self,
        call: &Call,
        ahead: &[Arc<Event>],
        is_needed: bool,
        next: Next,
    ) -> (Outcome, Option<cl_event>) {
        let (event, mut wait_list) = (Cell::new(cl_event::NULL), Vec::new());
        let mut altered = call.clone();
        if !ahead.is_empty() {
            wait_list.extend(call.awaited_events().into_iter().chain(ahead.iter().map(|it| it.0)));
            altered.set_wait_list(&wait_list);
        }
        if !is_needed && call.wants_event() != Some(true) {
            return (next.call(&altered), None);
        }
        altered.set_event_out(&event);
        let outcome = next.call(&altered);
        let event = Some(event.get()).filter(|event| !event.is_null());
        if let Some(event) = event {
            self.schedule.lock().forget_event(event);
            call.give_event(event);
        }
        (outcome, event.filter(|_| outcome.succeeded()))
    }
}

fn numbered((&number, inspection): (&u64, &Arc<Inspection>)) -> (u64, Arc<Inspection>) {
    (number, inspection.clone())
}
