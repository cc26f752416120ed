//! Guard zones: bytes of a known pattern before and after each buffer, SVM and USM allocation. A
//! kernel that changes them has written out of bounds, whatever device ran it and however it was built.
//!
//! This is the layer next to the vendor, so the others see only what the application sees.
//! `buffers` and `allocations` add the `zones` and hide them, `placement` keeps them beside their
//! buffer, and `kernels` knows which a launch can reach. `commands` puts inspections of those among the
//! application's commands, as the `schedule` says. They copy to `pinned` memory, and
//! `verdict` tells of what they find.
//!
//! Nothing that calls the vendor when it is dropped is dropped under a lock: a release can run the
//! application's callbacks.
//!
//! An object that kernels on two devices write is no longer inspected, nor are launches that the
//! application never waits for. Damage that the host does is put down to the next kernel.

mod allocations;
mod budget;
mod buffers;
mod commands;
mod kernels;
mod pinned;
mod placement;
mod schedule;
mod verdict;
mod zones;

pub use verdict::hear_of;

use crate::Rule;
use crate::call::{Args, Call, Outcome, Returns};
use crate::chassis::{Layer, Next};
use crate::locks::{Leaf, Mutex};
use crate::validator::Validator;
use cloison_api::*;
use cloison_layers_interface::CpuDevice;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{OnceLock, Weak};

pub struct Guards {
    validator: &'static Validator,
    /// It has checks of its own, which see more.
    built_in: Option<&'static dyn CpuDevice>,
    objects: Mutex<Objects, Leaf>,
    schedule: Mutex<schedule::Schedule, Leaf>,
    /// The threads that have taken an inspection and have yet to tell of it.
    judges: AtomicUsize,
}

#[derive(Default)]
struct Objects {
    contexts: FxHashMap<cl_context, buffers::Context>,
    memory: FxHashMap<cl_mem, buffers::Memory>,
    /// By the address that the application has.
    allocations: BTreeMap<usize, allocations::Allocation>,
    /// And command buffers.
    kernels: FxHashMap<AnyHandle, kernels::Kernel>,
    pinned: FxHashMap<(cl_context, cl_device_id), Weak<pinned::Pinned>>,
}

/// The vendor's callbacks have no other way to find it.
static GUARDS: OnceLock<Guards> = OnceLock::new();

impl Guards {
    /// `None` unless validation looks for accesses out of bounds.
    pub fn start(
        validator: &'static Validator,
        built_in: Option<&'static dyn CpuDevice>,
    ) -> Option<&'static Self> {
        validator.is_checking(Rule::KernelOutOfBounds).then(|| {
            let (objects, schedule, judges) = Default::default();
            GUARDS.get_or_init(|| Self { validator, built_in, objects, schedule, judges })
        })
    }

    /// Takes in a call that has succeeded.
    fn follow(&self, call: &Call, outcome: Outcome) {
        match call.returns() {
            Returns::New(HandleKind::Context) => self.admit_context(outcome.handle().cast()),
            Returns::New(HandleKind::Queue) => self.admit_queue(outcome.handle().cast()),
            Returns::New(HandleKind::Mem) => self.admit_memory(call, outcome.handle().cast()),
            _ => match call.args() {
                Args::clRetainMemObject { mem } => self.retain_memory(mem),
                Args::clRetainCommandQueue { queue } => self.schedule.lock().retain(queue),
                Args::clSetCommandQueueProperty { queue, .. } => self.schedule.lock().ignore(queue),
                Args::clRetainEvent { event } => self.schedule.lock().retain_event(event),
                Args::clCreateUserEvent { .. } => self.schedule.lock().count_user_events(1),
                Args::clSetUserEventStatus { .. } => self.schedule.lock().count_user_events(-1),
                args => self.follow_kernels(call, args, outcome.handle()),
            },
        }
    }
}

impl Layer for Guards {
    fn call(&self, call: &Call, next: Next) -> Outcome {
        use Args::*;
        // As soon as the vendor destroys something, it can give its handle to another thread.
        let answer = match call.args() {
            clCreateBuffer { .. } | clCreateBufferWithProperties { .. } => self.create_buffer(call),
            clCreateSubBuffer { .. } => self.create_sub_buffer(call),
            clGetMemObjectInfo { mem, param_name, .. } => {
                self.describe(call, mem, param_name, next)
            }
            clReleaseMemObject { mem } => {
                self.release_memory(mem);
                None
            }
            clSVMAlloc { size, alignment, .. }
            | clHostMemAllocINTEL { size, alignment, .. }
            | clDeviceMemAllocINTEL { size, alignment, .. }
            | clSharedMemAllocINTEL { size, alignment, .. } => {
                Some(self.allocate(call, size, alignment as usize, next))
            }
            clSVMFree { svm_ptr: ptr, .. }
            | clMemFreeINTEL { ptr, .. }
            | clMemBlockingFreeINTEL { ptr, .. } => self.free(call, ptr, next),
            clEnqueueSVMFree { pointers, notify: None, .. } => {
                self.free_later(call, pointers, next)
            }
            clGetMemAllocInfoINTEL { ptr, param_name, .. } => {
                self.describe_allocation(call, ptr, param_name, next)
            }
            clReleaseKernel { .. } | clReleaseCommandBufferKHR { .. } => {
                self.release_kernel(call.subject());
                None
            }
            clReleaseEvent { event } => {
                self.schedule.lock().release_event(event);
                None
            }
            clReleaseCommandQueue { queue } => self.release_queue(queue),
            clFinish { queue } => Some(self.finish_queue(call, queue, next)),
            clWaitForEvents { .. } => Some(self.wait_for_events(call, next)),
            clGetEventInfo { event, param_name: CL_EVENT_COMMAND_EXECUTION_STATUS, .. } => {
                Some(self.tell_status(call, event, next))
            }
            clSetEventCallback { event, .. } => {
                self.prepare_for_callback(event);
                None
            }
            clEnqueueMigrateMemObjects { flags, .. } => Some(self.migrate(call, flags, next)),
            _ if call.attributes().enqueues => Some(self.enqueue(call, next)),
            _ => None,
        };
        answer.unwrap_or_else(|| {
            let outcome = next.call(call);
            if outcome.succeeded() {
                self.follow(call, outcome);
            }
            outcome
        })
    }

    fn unknown_call(&self, _name: &str, next: &dyn Fn()) {
        self.schedule.lock().forget_last_commands();
        next();
    }

    fn is_locked(&self) -> bool {
        self.objects.is_locked() || self.schedule.is_locked() || self.is_judging()
    }

    fn after_fork(&self) -> bool {
        self.schedule.lock().leave_to_parent();
        true
    }

    fn wind_up(&self) {
        self.judge_what_is_left();
    }
}
