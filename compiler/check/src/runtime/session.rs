//! The checking of one launch.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cloison_ir::Space;

use super::report::Reports;
use super::shadow::Shadow;
use super::{State, Worker, Written};
use crate::legend::{Kind, Legend, UNKNOWN_SIZE, UNKNOWN_START};
use crate::{Finding, Memory};

/// An object, as this launch has it.
pub struct Extent {
    /// `None` if the pointer is to nothing that is known.
    pub size: Option<u64>,
    /// The sizes that may be read and written.
    pub limits: [u64; 2],
    pub is_local: bool,
    /// Which of the session's shadows covers it, and from what offset.
    pub shadow: Option<(usize, u64)>,
    pub written: Option<(Arc<Written>, u64)>,
}

pub static UNKNOWN_EXTENT: Extent =
    Extent { size: None, limits: [UNKNOWN_SIZE; 2], is_local: false, shadow: None, written: None };

pub struct Session {
    pub(super) legend: Arc<Legend>,
    /// For each argument. Local memory has only a size.
    pub(super) memory: Vec<Option<Memory>>,
    pub(super) extents: Vec<Extent>,
    pub(super) shadows: Vec<Shadow>,
    /// Of the threads that are between work-groups.
    #[allow(clippy::vec_box, reason = "workers take them away")]
    states: Mutex<Vec<Box<State>>>,
}

impl Session {
    /// `memory` is what [`Legend::suits`].
    pub fn new(legend: Arc<Legend>, memory: Vec<Option<Memory>>) -> Self {
        let extent = |index: usize| {
            let (object, own) =
                (&legend.objects[index], memory.get(index).and_then(Option::as_ref));
            let (size, allowed) = match (object.kind, own) {
                (Kind::Sized(size), _) => (Some(size), [true, object.space != Space::Constant]),
                (_, Some(own)) if legend.checks.bounds => {
                    (Some(own.size), [own.readable, own.writable])
                }
                _ => (own.map(|it| it.size), [true; 2]),
            };
            let limits =
                allowed.map(|is_allowed| if is_allowed { size.unwrap_or(UNKNOWN_SIZE) } else { 0 });
            let written = own.and_then(|it| it.written.clone());
            if let Some(((written, start), size)) =
                written.as_ref().zip(size).filter(|_| object.escapes)
            {
                written.mark(*start..start + size);
            }
            Extent { size, limits, is_local: object.space == Space::Local, shadow: None, written }
        };
        let extents = (0..legend.objects.len()).map(extent).collect();
        let mut session =
            Self { legend, memory, extents, shadows: Vec::new(), states: Mutex::default() };
        if session.legend.checks.races {
            session.make_shadows();
        }
        session
    }

    /// Arguments that overlap share one.
    fn make_shadows(&mut self) {
        let mut arguments = Vec::new();
        for (index, (object, treatment)) in
            self.legend.objects.iter().zip(&self.legend.treatments).enumerate()
        {
            match (object.kind, self.memory.get(index).and_then(Option::as_ref)) {
                _ if object.space == Space::Local
                    || !treatment.reads_may_race && !treatment.watches_writes => {}
                (Kind::Sized(size), _) => {
                    self.extents[index].shadow = Some((self.shadows.len(), 0));
                    self.shadows.push(Shadow::new(size));
                }
                (_, own) => {
                    arguments.extend(own.map(|it| (it.address, it.address + it.size, index)))
                }
            }
        }
        arguments.sort_unstable();
        let mut arguments = arguments.into_iter().peekable();
        while let Some(&(start, mut end, _)) = arguments.peek() {
            while let Some((own_start, own_end, index)) = arguments.next_if(|it| it.0 <= end) {
                self.extents[index].shadow = Some((self.shadows.len(), own_start - start));
                end = end.max(own_end);
            }
            self.shadows.push(Shadow::new(end - start));
        }
    }

    /// The values of the kernel's hidden arguments, which follow its own.
    pub fn arguments(&self) -> impl Iterator<Item = u64> {
        let objects = self.legend.objects.iter().zip(&self.memory).zip(&self.extents);
        objects.filter(|((object, _), _)| object.kind == Kind::Pointer).flat_map(
            |((_, memory), extent)| {
                let [readable, writable] = extent.limits;
                [memory.as_ref().map_or(UNKNOWN_START, |it| it.address), readable, writable]
            },
        )
    }

    /// The argument whose buffer holds these bytes, and their offset in it.
    pub(super) fn find(&self, address: u64, length: u64) -> Option<(usize, u64)> {
        self.memory.iter().enumerate().find_map(|(index, memory)| {
            let memory = memory.as_ref().filter(|_| !self.extents[index].is_local)?;
            let offset = address.checked_sub(memory.address)?;
            (offset.checked_add(length)? <= memory.size).then_some((index, offset))
        })
    }

    /// For one thread, over whole work-groups.
    pub fn worker(&self) -> Worker<'_> {
        Worker { session: self, state: None }
    }

    #[allow(clippy::vec_box, reason = "as the field")]
    fn states(&self) -> MutexGuard<'_, Vec<Box<State>>> {
        self.states.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take_state(&self) -> Box<State> {
        self.states().pop().unwrap_or_default()
    }

    pub(super) fn return_state(&self, state: Box<State>) {
        self.states().push(state);
    }

    /// In the order of the source. Call this once, when every work-group has run.
    pub fn findings(&self) -> Vec<Finding> {
        Reports::merge(self.states().drain(..).map(|state| state.reports))
    }
}
