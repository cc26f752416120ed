//! The layer that records a run, for `cloison replay`.
//!
//! What the host gives to a command is copied when the command is enqueued, or when a user event
//! lets it go. A command that writes the host's memory is waited for, so that later commands and
//! the host's own writes start from what it has left.

mod callbacks;
mod command_buffers;
mod commands;
mod effects;
pub mod includes;
mod memory_objects;
mod objects;
mod programs;
mod shared;

use crate::call::{Args, Call, Outcome};
use crate::chassis::{Layer, Next};
use crate::locks::{self, Mutex};
use crate::output::{Claim, Output};
use crate::vendor::{self, Info};
use cloison_api::*;
use cloison_capture::{Action, Gates, Recipe, Record, Serial, Writer};
use cloison_config::Settings;
use cloison_os::stderr;
use commands::{Mapping, Pending};
use objects::{Kind, Objects};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub struct Capture {
    /// The vendor is not called under this lock, since it may be waiting for a callback that wants it.
    recorder: Mutex<Recorder, locks::Recorder>,
}

struct Recorder {
    writer: Writer<Output>,
    path: PathBuf,
    calls: Serial,
    objects: Objects,
    shared: shared::SharedMemory,
    /// The commands that write the host's memory or read it later: those held back, and the others.
    gates: Gates<Pending>,
    running: BTreeMap<Serial, Pending>,
    /// By their object and their address, the latest last.
    mappings: FxHashMap<(Serial, usize), Vec<Mapping>>,
    /// How the binaries that the application has fetched were built, by their digest.
    origins: FxHashMap<u64, Recipe>,
}

/// What only the vendor knows of a call's results.
enum Answer {
    None,
    Queue {
        device: String,
        is_in_order: bool,
    },
    Kernels(Vec<(cl_kernel, String)>),
    BinarySizes(Vec<usize>),
    /// A new buffer's address on each device.
    DeviceAddresses(Vec<u64>),
}

static CAPTURE: OnceLock<Capture> = OnceLock::new();
/// Writing has failed, and calls go straight through.
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);

impl Recorder {
    fn new(settings: &Settings) -> Option<Self> {
        let wanted = settings.capture.as_deref()?;
        let (path, file) = Output::create(wanted, Claim::Private);
        let (asked, got) = (wanted.display(), path.display());
        let complain = |error: &_| stderr::warn(format_args!("cannot capture to {got}: {error}"));
        let mut writer = Writer::new(file.inspect_err(complain).ok()?);
        if path.file_name() != wanted.file_name() {
            stderr::warn(format_args!("{asked} exists, so this process is captured to {got}"));
        }
        settings.sub_group_size.into_iter().for_each(|it| writer.record(&Record::SubGroupSize(it)));
        let (objects, shared, gates, running, mappings, origins) = Default::default();
        Some(Self { writer, path, calls: 0, objects, shared, gates, running, mappings, origins })
    }
}

impl Capture {
    /// `None` unless the settings ask for a capture, and its file can be made.
    pub fn start(settings: &Settings) -> Option<&'static Self> {
        let recorder = Recorder::new(settings)?;
        Some(CAPTURE.get_or_init(|| Self { recorder: Mutex::new(recorder) }))
    }

    /// For a call that may end the process, or that other threads may see before it returns.
    fn record_before(&self, call: &Call, next: Next) -> Outcome {
        let (serial, linked, released) = {
            let recorder = &mut *self.recorder.lock();
            let (mut linked, mut released) = (None, Vec::new());
            let serial = recorder.next_serial();
            let action = match call.args() {
                Args::clSetUserEventStatus { event, status } => {
                    recorder.set_user_event(event, status, &mut released)
                }
                args => recorder.build(serial, args, &mut linked),
            };
            recorder.write_call(serial, call.name(), None, action);
            (serial, linked, released)
        };
        let outcome = next.call(call);
        let mut recorder = self.recorder.lock();
        recorder.writer.record(&Record::Returned { serial, status: outcome.status });
        if let Some(program) = linked.filter(|_| outcome.value != 0) {
            recorder.admit(outcome.handle(), serial, None, Kind::Program(program));
        }
        drop(recorder);
        self.wait_for(&released);
        outcome
    }

    fn record_after(&self, call: &Call, next: Next) -> Outcome {
        // As soon as the vendor frees something, it can give its address to another thread.
        match call.args() {
            Args::clSVMFree { svm_ptr: ptr, .. }
            | Args::clMemFreeINTEL { ptr, .. }
            | Args::clMemBlockingFreeINTEL { ptr, .. } => self.recorder.lock().free(ptr),
            _ if call.attributes().releases => self.recorder.lock().release(call.subject()),
            _ => {}
        }
        let outcome = next.call(call);
        let answer = if outcome.succeeded() { ask_vendor(call, outcome) } else { Answer::None };
        let recorder = &mut *self.recorder.lock();
        let mut serial = recorder.next_serial();
        let action = match answer {
            Answer::DeviceAddresses(addresses) => {
                let allocation = std::mem::replace(&mut serial, recorder.next_serial());
                recorder.addressed_buffer([allocation, serial], call, outcome, &addresses)
            }
            _ => outcome.succeeded().then(|| recorder.follow(serial, call, outcome, answer)),
        };
        recorder.write_call(
            serial,
            call.name(),
            Some(outcome.status),
            action.unwrap_or(Action::None),
        );
        outcome
    }
}

fn ask_vendor(call: &Call, outcome: Outcome) -> Answer {
    let named = |kernel| (kernel, vendor::kernel_name(kernel));
    match call.args() {
        Args::clCreateCommandQueue { device, .. }
        | Args::clCreateCommandQueueWithProperties { device, .. } => {
            let flags = outcome.handle().cast::<cl_command_queue>().value(CL_QUEUE_PROPERTIES);
            Answer::Queue {
                device: device.text(CL_DEVICE_NAME).unwrap_or_default(),
                is_in_order: flags.unwrap_or(0u64) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
            }
        }
        Args::clCreateKernel { .. } => Answer::Kernels(vec![named(outcome.handle().cast())]),
        Args::clCreateKernelsInProgram { program, .. } => {
            let count = program.value(CL_PROGRAM_NUM_KERNELS).unwrap_or(0);
            let kernels = call.handles_out().map(|(list, _)| list.items().take(count).read());
            Answer::Kernels(kernels.into_iter().flatten().map(named).collect())
        }
        Args::clGetProgramInfo { program, param_name: CL_PROGRAM_BINARIES, .. } => {
            Answer::BinarySizes(program.list(CL_PROGRAM_BINARY_SIZES))
        }
        Args::clCreateBufferWithProperties { .. }
            if call.property(CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT).is_some_and(|it| it != 0) =>
        {
            Answer::DeviceAddresses(
                outcome.handle().cast::<cl_mem>().list(CL_MEM_DEVICE_ADDRESS_EXT),
            )
        }
        _ => Answer::None,
    }
}

impl Recorder {
    fn next_serial(&mut self) -> Serial {
        self.calls += 1;
        self.calls
    }

    fn write_call(&mut self, serial: Serial, name: &str, status: Option<cl_int>, action: Action) {
        let (thread, function) = (crate::thread::with(|it| it.id()), name.to_owned());
        self.writer.record(&Record::Call { serial, thread, function, status, action });
        self.stop_if_failed();
    }

    fn stop_if_failed(&self) {
        if let Some(error) = self.writer.failure().filter(|_| !HAS_STOPPED.swap(true, Relaxed)) {
            let path = self.path.display();
            stderr::warn(format_args!(
                "the capture stops here, and {path} has the calls so far: {error}"
            ));
        }
    }

    /// Takes in a call that has succeeded.
    fn follow(&mut self, serial: Serial, call: &Call, outcome: Outcome, answer: Answer) -> Action {
        let (subject, result) = (call.subject(), outcome.handle());
        match (answer, call.args()) {
            (Answer::Queue { device, is_in_order }, _) => {
                self.admit(result, serial, None, Kind::Queue);
                self.gates.add_queue(serial, is_in_order);
                return Action::Queue { device, is_in_order };
            }
            (Answer::Kernels(kernels), _) => self.admit_kernels(subject, kernels),
            (Answer::BinarySizes(sizes), _) => self.remember_binaries(call, &sizes),
            (_, Args::clCreateUserEvent { .. }) => {
                self.admit(result, serial, None, Kind::Event);
                self.gates.add_user_event(serial);
                return Action::UserEvent;
            }
            _ if call.attributes().retains => self.objects.retain(subject),
            _ if call.attributes().command_buffer => {
                _ = self.follow_command_buffer(serial, call, result)
            }
            _ => {
                let action = self.follow_memory(serial, call, outcome);
                return action
                    .or_else(|| self.follow_program(serial, call, result))
                    .unwrap_or(Action::None);
            }
        }
        Action::None
    }
}

impl Layer for Capture {
    fn call(&self, call: &Call, next: Next) -> Outcome {
        let (mut call, attributes) = (call.clone(), call.attributes());
        callbacks::wrap(&mut call);
        let outcome = if HAS_STOPPED.load(Relaxed) {
            return next.call(&call);
        } else if attributes.enqueues {
            self.enqueue(&call, next)
        } else if attributes.compiles || call.function() == Function::clSetUserEventStatus {
            self.record_before(&call, next)
        } else {
            self.record_after(&call, next)
        };
        if call.blocks() || matches!(call.args(), Args::clGetEventInfo { .. }) {
            self.synchronise();
        }
        outcome
    }

    fn unknown_call(&self, name: &str, next: &dyn Fn()) {
        next();
        let has_effect =
            ["clEnqueue", "clSetKernelArg", "clCreateBuffer"].iter().any(|it| name.starts_with(it));
        let recorder = &mut *self.recorder.lock();
        let serial = recorder.next_serial();
        recorder.write_call(
            serial,
            name,
            None,
            if has_effect { Action::Foreign } else { Action::None },
        );
    }

    fn is_locked(&self) -> bool {
        self.recorder.is_locked()
    }

    fn after_fork(&self) -> bool {
        let recorder = &mut *self.recorder.lock();
        if !recorder.objects.is_empty() {
            stderr::warn("this process is not captured: it was forked with its parent's objects");
            return false;
        }
        // The parent's writer must write nothing more from here.
        let own = Recorder::new(cloison_config::settings());
        own.map(|own| std::mem::forget(std::mem::replace(recorder, own))).is_some()
    }

    fn wind_up(&self) {
        // Another thread may have been stopped in the middle of a call.
        if let Some(mut recorder) = self.recorder.try_lock_for(Duration::from_secs(1)) {
            recorder.writer.record(&Record::Exit);
            recorder.stop_if_failed();
        }
    }
}
