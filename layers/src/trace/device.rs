//! When commands ran: every queue gets profiling, and every command an event.

use super::Tracer;
use super::timeline::{Slice, Track};
use crate::call::{Call, Outcome};
use crate::chassis::forward;
use crate::memory;
use crate::vendor::{self, Info};
use cloison_api::*;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::time::Duration;

#[derive(Default)]
pub struct DeviceClock {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queues: FxHashMap<usize, Queue>,
    queues_made: u32,
    /// Commands that have not been seen to end, by the number of their queue.
    pending: FxHashMap<u32, VecDeque<Pending>>,
    /// What turns each queue's clock into ours, in nanoseconds.
    offsets: FxHashMap<u32, i128>,
}

struct Queue {
    number: u32,
    /// The application did not ask for profiling, and is not told of it.
    hides_profiling: bool,
    /// The application's own list, with its terminator.
    properties: Vec<u8>,
}

struct Pending {
    event: usize,
    name: String,
    enqueued: Duration,
}

impl DeviceClock {
    pub fn is_locked(&self) -> bool {
        self.state.is_locked()
    }

    pub fn forward(&self, call: &Call, tracer: &Tracer) -> Outcome {
        use Function::*;
        let outcome = match (call.function, call.signature().event_out) {
            (clCreateCommandQueue | clCreateCommandQueueWithProperties, _) => {
                self.create_queue(call)
            }
            (clGetCommandQueueInfo, _) => self.get_queue_info(call),
            (_, Some(index)) => self.enqueue(call, index, tracer),
            (clReleaseCommandQueue | clReleaseContext, _) => {
                self.collect(tracer);
                forward(call)
            }
            _ => forward(call),
        };
        if call.blocks() || call.enqueues() || call.function == clGetEventInfo {
            self.collect(tracer);
        }
        outcome
    }

    fn create_queue(&self, call: &Call) -> Outcome {
        let mut profiled = call.clone();
        let mut properties = call.properties();
        let flags = if call.function == Function::clCreateCommandQueue {
            profiled.arguments[2] |= CL_QUEUE_PROFILING_ENABLE;
            call.arguments[2]
        } else {
            let given =
                properties.extract_if(.., |it| it.0 == u64::from(CL_QUEUE_PROPERTIES)).last();
            given.map_or(0, |it| it.1)
        };
        properties.push((CL_QUEUE_PROPERTIES.into(), flags | CL_QUEUE_PROFILING_ENABLE));
        let list: Vec<u64> = properties.into_iter().flat_map(<[u64; 2]>::from).chain([0]).collect();
        if call.function != Function::clCreateCommandQueue {
            profiled.arguments[2] = list.as_ptr() as u64;
        }
        let outcome = forward(&profiled);
        if !outcome.succeeded() {
            return forward(call);
        }
        let mut state = self.state.lock();
        state.queues_made += 1;
        let queue = Queue {
            number: state.queues_made,
            hides_profiling: flags & CL_QUEUE_PROFILING_ENABLE == 0,
            properties: given_properties(call),
        };
        state.queues.insert(outcome.value, queue);
        outcome
    }

    fn get_queue_info(&self, call: &Call) -> Outcome {
        let [queue, name, _, value] = call.words();
        if name == CL_QUEUE_PROPERTIES_ARRAY as usize
            && let Some(given) = self.own_properties(queue)
            && vendor::call(call.function, [queue, name]).succeeded()
        {
            return call.answer_with(&given);
        }
        let outcome = forward(call);
        let hides = self.state.lock().queues.get(&queue).is_some_and(|it| it.hides_profiling);
        if hides
            && outcome.succeeded()
            && name == CL_QUEUE_PROPERTIES as usize
            && let Some(flags) = memory::read::<cl_command_queue_properties>(value)
        {
            memory::write_output(value, &[flags & !CL_QUEUE_PROFILING_ENABLE]);
        }
        outcome
    }

    fn own_properties(&self, queue: usize) -> Option<Vec<u8>> {
        self.state.lock().queues.get(&queue).map(|it| it.properties.clone())
    }

    fn enqueue(&self, call: &Call, event_out: usize, tracer: &Tracer) -> Outcome {
        let queue = self.state.lock().queues.get(&call.word(0)).map(|it| it.number);
        let wanted = call.word(event_out);
        // `clEnqueueMarker` without an event is an error, which must stay one.
        let Some(queue) =
            queue.filter(|_| wanted != 0 || call.function != Function::clEnqueueMarker)
        else {
            return forward(call);
        };
        let (mut event, mut with_event) = (0usize, call.clone());
        with_event.arguments[event_out] = &raw mut event as u64;
        let enqueued = tracer.started.elapsed();
        let outcome = forward(&with_event);
        if !outcome.succeeded() || event == 0 {
            return outcome;
        }
        if wanted != 0 {
            vendor::call(Function::clRetainEvent, [event]);
            memory::write_output(wanted, &[event]);
        }
        let name = match call.function {
            Function::clEnqueueNDRangeKernel | Function::clEnqueueTask => {
                vendor::kernel_name(call.word(1))
            }
            _ => format!("({})", call.name().trim_start_matches("clEnqueue")),
        };
        self.state.lock().pending.entry(queue).or_default().push_back(Pending {
            event,
            name,
            enqueued,
        });
        outcome
    }

    /// Records the commands that have ended, up to the first of each queue that has not.
    fn collect(&self, tracer: &Tracer) {
        let queues: Vec<u32> = self.state.lock().pending.keys().copied().collect();
        for queue in queues {
            // Taken out while the vendor is asked, since a callback may bring us here again.
            while let Some(command) = self.take_oldest(queue) {
                if vendor::event_status(command.event).is_some_and(|status| status > CL_COMPLETE) {
                    self.state.lock().pending.entry(queue).or_default().push_front(command);
                    break;
                }
                self.record(queue, &command, tracer);
                vendor::release(HandleKind::Event, command.event);
            }
        }
    }

    fn take_oldest(&self, queue: u32) -> Option<Pending> {
        let pending = &mut self.state.lock().pending;
        let oldest = pending.get_mut(&queue)?.pop_front();
        if oldest.is_none() {
            pending.remove(&queue);
        }
        oldest
    }

    fn record(&self, queue: u32, command: &Pending, tracer: &Tracer) -> Option<()> {
        let time =
            |name| Info(Function::clGetEventProfilingInfo, [command.event]).value::<cl_ulong>(name);
        let (queued, start) =
            (time(CL_PROFILING_COMMAND_QUEUED)?, time(CL_PROFILING_COMMAND_START)?);
        let end = time(CL_PROFILING_COMMAND_END).filter(|_| start != 0)?;
        // A command is queued a little after its call begins, so the largest offset is the truest.
        let offset = command.enqueued.as_nanos() as i128 - i128::from(queued);
        let offset = *self
            .state
            .lock()
            .offsets
            .entry(queue)
            .and_modify(|it| *it = offset.max(*it))
            .or_insert(offset);
        tracer.record(&Slice {
            name: &command.name,
            track: Track::Queue(queue),
            start: Duration::from_nanos((i128::from(start) + offset).try_into().ok()?),
            duration: Duration::from_nanos(end.saturating_sub(start)),
            details: &[],
        });
        Some(())
    }
}

/// What `CL_QUEUE_PROPERTIES_ARRAY` gives for the queue that a call creates.
fn given_properties(call: &Call) -> Vec<u8> {
    if call.function == Function::clCreateCommandQueue || call.word(2) == 0 {
        return Vec::new();
    }
    let items = call.properties().into_iter().flat_map(<[u64; 2]>::from).chain([0]);
    items.flat_map(u64::to_ne_bytes).collect()
}
