//! The checking of one launch, and each thread's share in it.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cloison_ir::abi::Launch;
use cloison_ir::hook::{Layout, Payload};

use super::gang::Gang;
use super::handler::{Handler, ThreadState};
use super::object_table::ObjectTable;
use super::report::{Key, Reports};
use super::spans::Spans;
use super::verdict::judge;
use crate::{Allocation, Finding, Memory, Rule, SiteTable, Suspicion};

pub struct Session {
    objects: ObjectTable,
    /// Of the threads that are between work-groups.
    states: Mutex<Vec<ThreadState>>,
    is_halted: AtomicBool,
    halted_threads: AtomicUsize,
    suspicions: Mutex<Vec<Suspicion>>,
}

impl Session {
    /// `memory` is what [`SiteTable::suits`]. `allocations` lists the context's SVM, in order of address.
    pub fn new(
        site_table: Arc<SiteTable>,
        memory: &[Option<Memory>],
        allocations: impl FnOnce() -> Vec<Allocation>,
    ) -> Self {
        Self {
            objects: ObjectTable::new(site_table, memory, allocations),
            states: Mutex::default(),
            is_halted: AtomicBool::new(false),
            halted_threads: AtomicUsize::new(0),
            suspicions: Mutex::default(),
        }
    }

    /// Keeps the launch from all memory but its objects, the program's `variables` and each
    /// [`Worker::own`]. Call this before [`Self::arguments`].
    pub fn confine(&mut self, variables: Range<u64>) {
        self.objects.confine(variables);
    }

    /// Whether a confined launch tried to follow a pointer out of its memory. What it found after
    /// that means nothing.
    pub fn has_strayed(&self) -> bool {
        self.objects.has_strayed()
    }

    /// Stops each thread for good at its next hook, since generated code has no way to return early.
    pub fn halt(&self) {
        self.is_halted.store(true, Relaxed);
    }

    /// The threads that have stopped so, and have left their findings.
    pub fn halted_threads(&self) -> usize {
        self.halted_threads.load(Acquire)
    }

    /// The values of the kernel's hidden arguments, which follow its own.
    pub fn arguments(&self) -> impl Iterator<Item = u64> {
        self.objects.arguments()
    }

    /// For one thread, over whole work-groups.
    pub fn worker(&self) -> Worker<'_> {
        let (spans, values, own) = Default::default();
        Worker { session: self, state: None, spans, values, own }
    }

    /// In the order of the source. Call this once, when every work-group has run.
    pub fn findings(&self) -> Vec<Finding> {
        let reports = Reports::merge(self.states().drain(..).map(|state| state.reports));
        let (findings, suspicions) = judge(&self.objects, reports);
        *self.suspicions.lock().unwrap_or_else(PoisonError::into_inner) = suspicions;
        findings
    }

    /// What [`Self::findings`] has held back.
    pub fn suspicions(&self) -> Vec<Suspicion> {
        std::mem::take(&mut self.suspicions.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn states(&self) -> MutexGuard<'_, Vec<ThreadState>> {
        self.states.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The arguments of `RuntimeFn::Check` that follow the payload.
#[derive(Clone, Copy)]
pub struct HookCall {
    pub site: u64,
    pub layout: u64,
    pub forms: u64,
}

/// Answers the calls of one thread, over whole work-groups.
pub struct Worker<'a> {
    session: &'a Session,
    state: Option<ThreadState>,
    /// Buffers that each call reuses.
    spans: Spans,
    values: Vec<u8>,
    /// The thread's scratch memory and arguments, which a confined launch may reach.
    pub own: [Range<u64>; 2],
}

impl Worker<'_> {
    #[cold]
    fn halt(&mut self) -> ! {
        self.session.states().extend(self.state.take());
        self.session.halted_threads.fetch_add(1, Release);
        loop {
            std::thread::park();
        }
    }

    /// Call this when memory is about to run out: the launch's shadows then grow no further.
    pub fn stop_shadowing(&self) {
        self.session.objects.stop_shadowing();
    }

    /// What this thread has found since the last call of this. The session does not get it again.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        // What may be padding has to wait for the launch's end.
        let is_ready = |key: &Key, _: &mut _| key.3 != Rule::PossiblyUninitialised;
        let ready =
            self.state.iter_mut().flat_map(|it| it.reports.findings.extract_if(.., is_ready));
        ready.map(|(_, (finding, _))| finding).collect()
    }

    /// # Safety
    /// The payload and the call come from the code that the session's site table describes, in a launch
    /// with the session's arguments.
    #[allow(unsafe_code, reason = "the payload holds addresses")]
    pub unsafe fn call(&mut self, launch: &Launch, payload: &mut Payload, call: HookCall) {
        if self.session.is_halted.load(Relaxed) {
            self.halt();
        }
        let Payload { group, first, masks, operands, answers, data } = payload;
        let (layout, forms) = (Layout::unpack(call.layout), call.forms);
        let gang = Gang { launch, layout, forms, group: *group, first: *first, masks, operands };
        let (session, site) = (self.session, call.site as u32);
        let state = self.state.get_or_insert_with(|| session.states().pop().unwrap_or_default());
        let (objects, own) = (&session.objects, &self.own);
        Handler { objects, state, gang: &gang, answers, data, site, own }
            .handle(&mut self.spans, &mut self.values);
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        if let Some(mut state) = self.state.take() {
            state.check_arrivals(&self.session.objects);
            self.session.states().push(state);
        }
    }
}
