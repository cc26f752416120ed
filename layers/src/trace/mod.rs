//! Tracing: a log of calls, a timeline, a summary of times, and programs' sources.

mod describe;
mod device;
mod dump;
mod summary;
mod timeline;

pub use describe::describe_call;

use crate::call::{Call, Outcome};
use crate::chassis::{forward, guarded};
use crate::findings::printable;
use crate::thread;
use cloison_config::{Settings, Trace};
use cloison_os::stderr;
use device::DeviceClock;
use dump::Dump;
use parking_lot::Mutex;
use std::time::{Duration, Instant};
use summary::Summary;
use timeline::{Slice, Timeline, Track};

pub struct Tracer {
    started: Instant,
    prints_calls: bool,
    timeline: Option<Mutex<Timeline>>,
    summary: Option<Mutex<Summary>>,
    device_clock: Option<DeviceClock>,
    dump: Option<Dump>,
}

impl Tracer {
    pub fn is_wanted(settings: &Settings) -> bool {
        settings.trace != Trace::Off
            || settings.trace_summary != Trace::Off
            || settings.dump.is_some()
    }

    pub fn new(settings: &Settings) -> Self {
        let timeline = match &settings.trace {
            Trace::File(path) => Timeline::create(path).map(Mutex::new),
            _ => None,
        };
        let summary = Summary::new(&settings.trace_summary).map(Mutex::new);
        Self {
            started: Instant::now(),
            prints_calls: settings.trace == Trace::Stderr,
            device_clock: (timeline.is_some() || summary.is_some()).then(DeviceClock::default),
            timeline,
            summary,
            dump: settings.dump.as_deref().and_then(Dump::new),
        }
    }

    pub fn is_locked(&self) -> bool {
        self.timeline.iter().any(Mutex::is_locked)
            || self.summary.iter().any(Mutex::is_locked)
            || self.device_clock.iter().any(DeviceClock::is_locked)
    }

    /// Records a call as the application sees it.
    pub fn log(&self, call: &Call, inner: &dyn Fn(&Call) -> Outcome) -> Outcome {
        let thread = thread::with(|thread| thread.id());
        let is_described = self.prints_calls || self.timeline.is_some();
        let inputs = if is_described { describe_call(call) } else { String::new() };
        // Shown before it is made, so that a log which ends in a crash or a hang names the call.
        let is_announced = self.prints_calls && (call.blocks() || describe::compiles(call));
        if is_announced {
            stderr::write(&format!("cloison: [{thread}] {} ...\n", printable(&inputs)));
        }
        self.dump.iter().for_each(|dump| dump.before(call));
        let start = self.started.elapsed();
        let outcome = inner(call);
        let duration = self.started.elapsed() - start;
        self.dump.iter().for_each(|dump| dump.after(call, outcome));

        let result =
            if is_described { describe::describe_result(call, outcome) } else { String::new() };
        if self.prints_calls {
            let shown = if is_announced { format!("... {}", call.name()) } else { inputs.clone() };
            let line = printable(&format!("{shown} = {result}"));
            stderr::write(&format!("cloison: [{thread}] {line} ({})\n", summary::time(duration)));
        }
        let details = [("call", &*inputs), ("result", &*result)];
        self.record(&Slice {
            name: call.name(),
            track: Track::Thread(thread),
            start,
            duration,
            details: &details,
        });
        outcome
    }

    /// Records a call of which only the name is known.
    pub fn log_extension(&self, name: &str, forward: impl FnOnce() -> usize) -> usize {
        let start = self.started.elapsed();
        let result = forward();
        guarded(|| {
            let (thread, duration) = (thread::with(|it| it.id()), self.started.elapsed() - start);
            if self.prints_calls {
                let (name, time) = (printable(name), summary::time(duration));
                stderr::write(&format!("cloison: [{thread}] {name}(...) ({time})\n"));
            }
            self.record(&Slice {
                name,
                track: Track::Thread(thread),
                start,
                duration,
                details: &[],
            });
        });
        result
    }

    /// Forwards a call, and arranges to learn when its command ran.
    #[inline]
    pub fn time_on_device(&self, call: &Call) -> Outcome {
        match &self.device_clock {
            Some(clock) => clock.forward(call, self),
            None => forward(call),
        }
    }

    fn record(&self, slice: &Slice) {
        self.timeline.iter().for_each(|timeline| timeline.lock().add(slice));
        self.summary.iter().for_each(|summary| summary.lock().add(slice));
    }

    pub fn finish(&self) {
        // Another thread may have been stopped in the middle of a call.
        let patience = Duration::from_secs(1);
        if let Some(mut timeline) = self.timeline.as_ref().and_then(|it| it.try_lock_for(patience))
        {
            timeline.flush();
        }
        if let Some(summary) = self.summary.as_ref().and_then(|it| it.try_lock_for(patience)) {
            summary.write();
        }
    }
}
