//! When zones are inspected. Nothing here calls the vendor.
//!
//! Damage stays until it is looked at, so one inspection can serve many launches. While the budget
//! lasts, each launch is followed by its own. After that a queue keeps one *due* for each object, with
//! the launches that it covers, and starts it before another kernel writes the object, when the
//! application waits, or when it lets go of the object. So every launch is covered, and the budget
//! only decides how soon a finding comes and how surely it names one launch.

use super::budget::{Budget, Purpose};
use super::kernels::{Suspect, Target};
use super::pinned::Pinned;
use super::zones::{Filling, Snapshot, Zones};
use crate::vendor;
use cloison_api::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Each holds a snapshot, and a queue may be held back for ever.
pub const MOST_STARTED: usize = 1024;
/// Each keeps its object's memory. They are started when a queue has more.
const MOST_DUE: usize = 256;
/// The latest are kept.
const MOST_SUSPECTS: usize = 8;

/// One of the application's queues. Its last release is made when this is dropped, so that no
/// thread is left with a dead queue to start inspections in.
pub struct Queue {
    pub handle: cl_command_queue,
    pub serial: u64,
    pub device: cl_device_id,
    pub is_in_order: bool,
    pub pinned: Option<Arc<Pinned>>,
    is_released: AtomicBool,
}

impl Drop for Queue {
    fn drop(&mut self) {
        if *self.is_released.get_mut() {
            vendor::release(self.handle);
        }
    }
}

/// What an inspection looks at, and whom it would blame.
#[derive(Clone)]
pub struct Case {
    pub zones: Arc<Zones>,
    pub filling: Arc<Filling>,
    pub suspects: SmallVec<[Suspect; 1]>,
    /// Of its last launch.
    pub turn: u64,
}

impl Case {
    fn absorb(&mut self, later: Self) -> Arc<Filling> {
        for suspect in later.suspects {
            self.suspects.retain(|earlier| *earlier != suspect);
            self.suspects.drain(..(self.suspects.len() + 1).saturating_sub(MOST_SUSPECTS));
            self.suspects.push(suspect);
        }
        self.turn = later.turn;
        std::mem::replace(&mut self.filling, later.filling)
    }
}

/// One whose copy of the zones has been enqueued.
pub struct Inspection {
    pub case: Case,
    pub snapshot: Snapshot,
    pub queue: u64,
    pub is_in_order: bool,
    /// The application's event for the command that it comes straight after. Once that has ended,
    /// nothing holds the inspection back. No reference is held, so it goes with the handle.
    after: AtomicUsize,
    /// The inspections that its launch was made to wait for.
    pub follows: SmallVec<[u64; 2]>,
    pub has_callback: AtomicBool,
}

impl Inspection {
    pub fn new(
        case: Case,
        snapshot: Snapshot,
        queue: &Queue,
        after: Option<cl_event>,
        follows: SmallVec<[u64; 2]>,
    ) -> Self {
        let (after, has_callback) = (after.unwrap_or_default().addr().into(), false.into());
        Self {
            case,
            snapshot,
            queue: queue.serial,
            is_in_order: queue.is_in_order,
            after,
            follows,
            has_callback,
        }
    }

    pub fn is_after(&self, event: cl_event) -> bool {
        !event.is_null() && self.after.load(Relaxed) == event.addr()
    }
}

struct Activity {
    queue: Arc<Queue>,
    references: u32,
    /// By the address of their zones.
    due: FxHashMap<usize, Case>,
    /// The calls that are enqueueing now, and how many have begun.
    callers: u32,
    turns: u64,
    last_event: Option<cl_event>,
}

/// One call's use of a queue.
pub struct Turn {
    pub queue: Arc<Queue>,
    pub number: u64,
    is_alone: bool,
}

/// Inspections to start.
pub struct Batch {
    pub queue: Arc<Queue>,
    pub cases: Vec<Case>,
}

#[derive(Default)]
pub struct Schedule {
    queues: FxHashMap<cl_command_queue, Activity>,
    /// By number, which is their order within a queue.
    pub started: BTreeMap<u64, Arc<Inspection>>,
    /// Numbers both queues and inspections.
    serials: u64,
    pub budget: Budget,
    /// How many have been started since all were last looked at.
    pub uncollected: usize,
    unset_user_events: isize,
    /// The application's references to events, beyond the first of each.
    retained_events: FxHashMap<cl_event, u32>,
}

fn key(zones: &Arc<Zones>) -> usize {
    Arc::as_ptr(zones) as usize
}

impl Activity {
    fn take(&mut self, is_wanted: impl Fn(&Case) -> bool) -> Batch {
        let cases = self.due.extract_if(|_, case| is_wanted(case)).map(|it| it.1).collect();
        Batch { queue: self.queue.clone(), cases }
    }
}

impl Schedule {
    /// In a forked child, whose parent makes the inspections so far and releases what they hold.
    pub fn leave_to_parent(&mut self) {
        std::mem::forget(std::mem::take(&mut self.started));
        self.queues.values_mut().for_each(|it| std::mem::forget(std::mem::take(&mut it.due)));
    }

    pub fn admit(
        &mut self,
        handle: cl_command_queue,
        device: cl_device_id,
        is_in_order: bool,
        pinned: Option<Arc<Pinned>>,
    ) {
        self.serials += 1;
        let is_released = AtomicBool::new(false);
        let queue = Arc::new(Queue {
            handle,
            serial: self.serials,
            device,
            is_in_order,
            pinned,
            is_released,
        });
        let (due, callers, turns, last_event) = Default::default();
        self.queues
            .insert(handle, Activity { queue, references: 1, due, callers, turns, last_event });
    }

    /// For a queue whose order is no longer known, or that is gone.
    pub fn ignore(&mut self, queue: cl_command_queue) {
        // To drop it would be to call the vendor.
        std::mem::forget(self.queues.remove(&queue));
    }

    pub fn retain(&mut self, queue: cl_command_queue) {
        self.queues.get_mut(&queue).into_iter().for_each(|it| it.references += 1);
    }

    /// Gives what is due if that was the last reference, which is then the batch's to release.
    pub fn release(&mut self, queue: cl_command_queue) -> Option<Batch> {
        let activity = self.queues.get_mut(&queue)?;
        activity.references -= 1;
        let Activity { queue, due, .. } =
            (activity.references == 0).then(|| self.queues.remove(&queue))??;
        queue.is_released.store(true, Relaxed);
        Some(Batch { queue, cases: due.into_values().collect() })
    }

    pub fn retain_event(&mut self, event: cl_event) {
        *self.retained_events.entry(event).or_default() += 1;
    }

    pub fn release_event(&mut self, event: cl_event) {
        match self.retained_events.remove(&event) {
            Some(count @ 2..) => _ = self.retained_events.insert(event, count - 1),
            Some(_) => {}
            None => self.forget_event(event),
        }
    }

    /// For a handle that is new, or that can now go to another event while its command is held back.
    pub fn forget_event(&mut self, event: cl_event) {
        self.started
            .values()
            .filter(|it| it.is_after(event))
            .for_each(|it| it.after.store(0, Relaxed));
        self.queues.values_mut().for_each(|it| _ = it.last_event.take_if(|last| *last == event));
    }

    pub fn count_user_events(&mut self, change: isize) {
        self.unset_user_events += change;
    }

    /// Then a new command may have to wait for the application.
    pub fn has_unset_user_events(&self) -> bool {
        self.unset_user_events > 0
    }

    /// A function that we do not know may have enqueued anything.
    pub fn forget_last_commands(&mut self) {
        self.queues.values_mut().for_each(|activity| activity.last_event = None);
    }

    pub fn begin(&mut self, queue: cl_command_queue) -> Option<Turn> {
        let activity = self.queues.get_mut(&queue)?;
        activity.callers += 1;
        activity.turns += 1;
        activity.last_event = None;
        let is_alone = activity.callers == 1;
        Some(Turn { queue: activity.queue.clone(), number: activity.turns, is_alone })
    }

    /// A turn in each queue whose last command has one of these events.
    pub fn begin_behind(&mut self, events: &[cl_event]) -> SmallVec<[(Turn, cl_event); 1]> {
        let behind = |(&queue, activity): (_, &Activity)| {
            let last = activity.last_event.filter(|last| events.contains(last))?;
            (!activity.due.is_empty()).then_some((queue, last))
        };
        let queues: SmallVec<[_; 1]> = self.queues.iter().filter_map(behind).collect();
        queues.into_iter().filter_map(|(queue, last)| Some((self.begin(queue)?, last))).collect()
    }

    /// Whether no other thread can have put a command among this turn's.
    pub fn is_undisturbed(&self, turn: &Turn) -> bool {
        let activity = self.queues.get(&turn.queue.handle);
        turn.is_alone && activity.is_some_and(|activity| activity.turns == turn.number)
    }

    pub fn end(&mut self, turn: &Turn, last_event: Option<cl_event>) {
        let last_event = last_event.filter(|_| self.is_undisturbed(turn));
        let activity = self.queues.get_mut(&turn.queue.handle);
        if let Some(activity) = activity.filter(|it| it.queue.serial == turn.queue.serial) {
            (activity.callers, activity.last_event) = (activity.callers - 1, last_event);
        }
    }

    /// Whether a launch gets inspections of its own, and which to start ahead of it.
    pub fn plan(&mut self, queue: &Queue, targets: &[Target]) -> (bool, Vec<Case>) {
        let Self { queues, started, budget, .. } = self;
        let Some(Activity { due, .. }) = queues.get_mut(&queue.handle) else {
            return Default::default();
        };
        budget.fill(Instant::now());
        let has_room = started.len() < MOST_STARTED;
        let is_special = |it: &Target| it.is_first_launch || it.zones.was_damaged.load(Relaxed);
        let is_prompt = has_room
            && (targets.iter().any(is_special)
                || budget.allows(Purpose::Promptness, targets.len()));
        let mut ahead = Vec::new();
        if due.len() >= MOST_DUE {
            ahead.extend(due.drain().map(|it| it.1));
        }
        // Only an in-order queue would keep the launch behind them.
        for Target { zones, suspect, .. } in
            targets.iter().filter(|_| queue.is_in_order && has_room)
        {
            let is_another = due.get(&key(zones)).is_some_and(|it| !it.suspects.contains(suspect));
            if is_another && (is_prompt || budget.allows(Purpose::Attribution, 1)) {
                ahead.extend(due.remove(&key(zones)));
            }
        }
        (is_prompt, ahead)
    }

    /// Takes in a launch's cases, and leaves those that are to be started or dropped.
    pub fn add(
        &mut self,
        queue: &Queue,
        cases: &mut Vec<Case>,
        is_prompt: bool,
    ) -> Vec<Arc<Filling>> {
        let (mut merged, mut replaced) = (FxHashMap::default(), Vec::new());
        let Some(Activity { due, .. }) = self.queues.get_mut(&queue.handle) else {
            return replaced;
        };
        for case in cases.drain(..) {
            let key = key(&case.zones);
            // In an out-of-order queue, an inspection behind this launch is behind no other.
            if is_prompt && queue.is_in_order {
                merged.extend(due.remove_entry(&key));
            }
            let all = if is_prompt { &mut merged } else { &mut *due };
            match all.get_mut(&key) {
                Some(earlier) => {
                    let old = earlier.absorb(case);
                    replaced.extend((!Arc::ptr_eq(&old, &earlier.filling)).then_some(old));
                }
                None => _ = all.insert(key, case),
            }
        }
        cases.extend(merged.into_values());
        replaced
    }

    pub fn take_due(&mut self, queue: &Queue, is_wanted: impl Fn(&Case) -> bool) -> Vec<Case> {
        self.queues.get_mut(&queue.handle).map(|it| it.take(is_wanted).cases).unwrap_or_default()
    }

    pub fn take_due_for(&mut self, zones: &Arc<Zones>) -> Vec<Batch> {
        let take = |activity: &mut Activity| {
            let cases = vec![activity.due.remove(&key(zones))?];
            Some(Batch { queue: activity.queue.clone(), cases })
        };
        self.queues.values_mut().filter_map(take).collect()
    }

    pub fn due(&self) -> impl Iterator<Item = &Case> {
        self.queues.values().flat_map(|activity| activity.due.values())
    }

    pub fn add_started(&mut self, inspection: Inspection) {
        self.serials += 1;
        self.uncollected += 1;
        self.started.insert(self.serials, Arc::new(inspection));
    }

    /// The inspections that come straight after one of these events.
    pub fn behind<'a>(
        &'a self,
        events: &'a [cl_event],
    ) -> impl Iterator<Item = (&'a u64, &'a Arc<Inspection>)> {
        let all = self.started.iter().take_while(|_| !events.is_empty());
        all.filter(|(_, it)| events.iter().any(|&event| it.is_after(event)))
    }

    /// Whether any other inspection of these zones is due or started.
    pub fn is_watching(&self, zones: &Arc<Zones>) -> bool {
        let started = self.started.values().map(|it| &it.case);
        started.chain(self.due()).any(|case| Arc::ptr_eq(&case.zones, zones))
    }

    /// The launches, other than its own, that may have run before an inspection. One without a
    /// number has looked at the zones just now.
    pub fn rivals(
        &self,
        zones: &Arc<Zones>,
        inspection: Option<(u64, &Inspection)>,
    ) -> Vec<Suspect> {
        let in_order = |it: &Inspection| it.is_in_order.then_some(it.queue);
        // It, and the inspections whose launches are known to run after it.
        let mut later = Vec::from_iter(inspection.map(|(number, it)| (number, in_order(it))));
        let mut cases = Vec::new();
        for (&number, it) in &self.started {
            let is_behind = |&(earlier, queue): &(u64, _)| {
                it.follows.contains(&earlier) || (earlier < number && queue == Some(it.queue))
            };
            match later.iter().any(is_behind) {
                true => later.push((number, in_order(it))),
                false => cases.push(&it.case),
            }
        }
        let is_later = |serial| later.iter().any(|it| it.1 == Some(serial));
        let others = self.queues.values().filter(|it| !is_later(it.queue.serial));
        cases.extend(others.flat_map(|activity| activity.due.values()));
        cases.retain(|case| Arc::ptr_eq(&case.zones, zones));
        cases.into_iter().flat_map(|case| case.suspects.clone()).collect()
    }
}
