//! What an instrumented kernel calls.

mod report;
mod shadow;
mod written;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cloison_ir::Space;
use cloison_ir::abi::{Launch, SUB_GROUP_SIZE};
use shadow::{Record, Shadow, Visit};
pub use written::Written;

use crate::*;

/// The arguments of `HostFn::Check`.
#[derive(Clone, Copy)]
pub struct Call {
    pub site: u64,
    /// The group's linear id, and below it the work-item's.
    pub item: u64,
    /// For an access: the object, the offset, and the length or a summary of what is stored.
    pub details: [u64; 3],
}

impl Call {
    fn group(&self) -> u64 {
        self.item >> ITEM_BITS
    }

    fn member(&self) -> u64 {
        self.item % (1 << ITEM_BITS)
    }
}

/// The checking of one launch.
pub struct Session {
    legend: Arc<Legend>,
    /// For each argument. Local memory has only a size.
    memory: Vec<Option<Memory>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By line, column, file and rule.
    findings: BTreeMap<(u32, u16, u16, Rule), Finding>,
    shadow: Shadow,
    /// The first stretch and the linear id of each group so far.
    groups: Vec<(u32, u64)>,
    stretch: u32,
    /// How far the group in hand has synchronised with others through atomics.
    acquired: Reach,
    /// For each work-item of the group, the barrier that it came to last, and in which stretch.
    arrivals: Vec<(u64, u32)>,
    /// Some work-items wait at a barrier that none has passed yet.
    is_waiting: bool,
}

impl Session {
    pub fn new(legend: Arc<Legend>, memory: Vec<Option<Memory>>) -> Self {
        Self { legend, memory, state: Mutex::default() }
    }

    fn memory(&self, object: usize) -> Option<&Memory> {
        self.memory.get(object)?.as_ref()
    }

    /// The values of the kernel's hidden arguments, which follow its own.
    pub fn arguments(&self) -> impl Iterator<Item = u64> {
        let pointers =
            self.legend.objects.iter().enumerate().filter(|(_, it)| it.is_pointer_argument);
        pointers.flat_map(|(index, object)| {
            let Some(memory) = self.memory(index) else {
                return [
                    UNKNOWN_START,
                    UNKNOWN_SIZE,
                    UNKNOWN_SIZE,
                    (index as u32 | UNWATCHED).into(),
                ];
            };
            let allowed = |is_allowed: bool| {
                if is_allowed || !self.legend.checks.bounds { memory.size } else { 0 }
            };
            let is_watched = object.space == Space::Local || self.is_worth_watching(memory);
            let number = index as u32 | if is_watched { 0 } else { UNWATCHED };
            [memory.address, allowed(memory.readable), allowed(memory.writable), number.into()]
        })
    }

    /// What is wholly initialised and never written holds no fault, and is often most of what is read.
    fn is_worth_watching(&self, memory: &Memory) -> bool {
        let is_written = |(other, object): (&Option<Memory>, &Object)| {
            let overlaps = |it: &Memory| {
                it.address < memory.address + memory.size && memory.address < it.address + it.size
            };
            object.may_be_written && other.as_ref().is_some_and(overlaps)
        };
        memory.written.as_ref().is_some_and(|(written, _)| !written.is_complete())
            || (self.legend.checks.races
                && self.memory.iter().zip(&self.legend.objects).any(is_written))
    }

    /// For one thread, over whole work-groups.
    pub fn worker(&self) -> Worker<'_> {
        Worker { session: self, state: None }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// In the order of the source. Call this once every work-group has run.
    pub fn findings(&self) -> Vec<Finding> {
        self.lock().findings.values().cloned().collect()
    }
}

/// From its first call until it is dropped it has the session to itself, so that the runtime sees
/// one work-group at a time.
pub struct Worker<'a> {
    session: &'a Session,
    state: Option<MutexGuard<'a, State>>,
}

impl Worker<'_> {
    pub fn call(&mut self, launch: &Launch, call: Call) -> bool {
        let state = self.state.get_or_insert_with(|| self.session.lock());
        Handler { session: self.session, legend: &self.session.legend, state, launch, call }
            .handle()
    }
}

struct Handler<'a> {
    session: &'a Session,
    legend: &'a Legend,
    state: &'a mut State,
    launch: &'a Launch,
    call: Call,
}

impl Handler<'_> {
    fn handle(&mut self) -> bool {
        let Some(site) = self.legend.sites.get(self.call.site as usize) else { return false };
        match site.event {
            Event::Access(touch) => return self.access(touch),
            Event::Resume => return self.resume(),
            Event::Arrive => self.arrive(),
            Event::Fault(touch) => self.report_fault(touch),
            Event::Use(how) => self.report_use(how),
            Event::Image { writes } => self.report_image(writes),
            Event::Division => {
                self.report(Rule::DivisionByZero, None, |_| "divides by zero".into())
            }
            Event::Origin => {}
        }
        false
    }

    /// Gives the first stretch of the calling work-item's group.
    fn enter_group(&mut self) -> u32 {
        let state = &mut *self.state;
        match state.groups.last() {
            Some(&(start, group)) if group == self.call.group() => start,
            _ => {
                if state.stretch > u32::MAX / 2 {
                    // Forgetting is safe, and numbers that wrap are not.
                    *state =
                        State { findings: std::mem::take(&mut state.findings), ..State::default() };
                }
                state.stretch += 1;
                state.groups.push((state.stretch, self.call.group()));
                (state.acquired, state.is_waiting) = (Reach::Nothing, false);
                state.stretch
            }
        }
    }

    fn arrive(&mut self) {
        self.enter_group();
        self.state.arrivals.resize(1 << ITEM_BITS, (0, 0));
        self.state.arrivals[self.call.member() as usize] = (self.call.site, self.state.stretch);
        self.state.is_waiting = true;
    }

    fn resume(&mut self) -> bool {
        let (barrier, member) = (self.call.site - 1, self.call.member() as usize);
        let arrival = self.state.arrivals.get(member).copied().unwrap_or_default();
        if self.state.is_waiting && arrival.1 == self.state.stretch {
            let members = self.launch.local_size.iter().product::<u64>() as usize;
            let here = (barrier, self.state.stretch);
            let arrived =
                self.state.arrivals.iter().take(members).filter(|&&it| it == here).count();
            if arrived < members && self.legend.checks.barriers {
                let absent = self.state.arrivals.iter().position(|&it| it != here).unwrap_or(0);
                self.report_divergence(arrived, members, absent as u64);
            }
            self.state.stretch = self.state.stretch.wrapping_add(1);
            self.state.is_waiting = false;
        }
        if let Some(spent) = self.state.arrivals.get_mut(member) {
            *spent = Default::default();
        }
        arrival == (barrier, self.state.stretch.wrapping_sub(1))
    }

    /// The object and the offset of the call, by its address if the pointer had no provenance.
    fn target(&self) -> Option<(usize, u64)> {
        let [object, offset, _] = self.call.details;
        if object != UNKNOWN.into() {
            return Some(((object as u32 & !UNWATCHED) as usize, offset));
        }
        self.session.memory.iter().enumerate().find_map(|(index, memory)| {
            let offset = offset.wrapping_add(UNKNOWN_START).wrapping_sub(memory.as_ref()?.address);
            (offset < memory.as_ref()?.size).then_some((index, offset))
        })
    }

    /// Whether all the bytes were uninitialised.
    fn access(&mut self, touch: Touch) -> bool {
        let Some((index, offset)) = self.target() else { return false };
        let Some(object) = self.legend.objects.get(index) else { return false };
        let (group_start, detail) = (self.enter_group(), self.call.details[2]);
        let length = touch.size.map_or(detail, u64::from);
        let is_local = object.space == Space::Local;
        let memory = self.session.memory(index).filter(|_| !is_local);
        let mut is_uninitialised = false;
        if let Some((written, start)) = memory.and_then(|memory| memory.written.as_ref()) {
            let bytes = start + offset..(start + offset).saturating_add(length);
            is_uninitialised = written.has_none_of(bytes.clone());
            if touch.writes {
                written.mark(bytes);
            }
        }
        if !is_local && !self.legend.checks.races {
            return is_uninitialised;
        }

        let is_store = touch.writes && !touch.is_atomic && touch.size.is_some();
        let member = match self.call.member() {
            member if self.legend.has_sub_group_barriers => {
                member - member % u64::from(SUB_GROUP_SIZE)
            }
            member => member,
        };
        let is_poison = is_store && detail & 1 != 0;
        let visit = Visit {
            record: Record::new(
                self.state.stretch,
                self.call.site,
                member,
                touch.is_atomic,
                is_poison,
            ),
            written: touch.writes.then_some(if is_store { (detail >> 32) as u32 | 1 } else { 0 }),
            group_start,
            is_local,
        };
        // Buffers may overlap, so they go by their addresses; the rest get addresses that none has.
        let start = memory.map_or(1 << 63 | (index as u64) << 40, |memory| memory.address);
        let outcome = self.state.shadow.visit(start.wrapping_add(offset), length, &visit);
        if let Some((rival, wrote)) = outcome.rival.filter(|_| self.legend.checks.races) {
            let needed =
                if rival.stretch < group_start { Reach::OtherGroups } else { Reach::Everything };
            if self.state.acquired < needed {
                self.report_race(touch, length, rival, wrote);
            }
        }
        if touch.is_atomic {
            self.state.acquired = self.legend.synchronises;
        }
        is_uninitialised || (is_local && !outcome.was_written && !object.escapes)
    }
}
