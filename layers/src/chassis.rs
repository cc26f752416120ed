//! The dispatch table that leads into the layers, and the way on to the next table.
//!
//! A call passes through the log, validation and device timing, in that order. So the log shows
//! what the application sees, and validation never sees the events that timing adds.

#![allow(unsafe_code)]

use crate::call::{Call, Outcome};
use crate::extensions::{self, Arguments, Extension};
use crate::signature::{Returns, Word};
use crate::trace::Tracer;
use crate::validator::Validator;
use crate::watcher::Mode;
use crate::{memory, thread};
use cloison_api::*;
use cloison_config::Settings;
use cloison_os::inspect::process;
use cloison_os::{fork, panic, stderr};
use once_cell::sync::OnceCell;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

struct Layers {
    next: cl_icd_dispatch,
    table: cl_icd_dispatch,
    validator: Option<Validator>,
    tracer: Option<Tracer>,
    /// A forked child inherits locks and files that are not its own, and is left alone.
    fork_generation: u32,
}

static LAYERS: OnceCell<Layers> = OnceCell::new();
/// Set by a bug of ours, after which calls go straight through.
static BROKEN: AtomicBool = AtomicBool::new(false);

/// Puts the layers that `settings` ask for in front of `next`, and returns the table to call
/// instead. Returns `None`, having done nothing, if they are all off or are in front of another.
///
/// # Safety
/// Each slot of `next` is empty or holds its OpenCL function for the rest of the process's life.
pub unsafe fn install(
    next: &cl_icd_dispatch,
    settings: &Settings,
) -> Option<&'static cl_icd_dispatch> {
    if let Some(layers) = LAYERS.get() {
        return (layers.next.addresses() == next.addresses()).then_some(&layers.table);
    } else if settings.validate.is_none() && !Tracer::is_wanted(settings) {
        return None;
    }
    let layers = LAYERS.get_or_init(|| Layers {
        next: *next,
        table: table_over(next),
        validator: settings.validate.as_deref().map(|kinds| Validator::new(settings, kinds)),
        tracer: Tracer::is_wanted(settings).then(|| Tracer::new(settings)),
        fork_generation: fork::generation(),
    });
    process::after_exit_handlers(finish);
    layers.validator.iter().for_each(Validator::listen_to_watcher);
    Some(&layers.table)
}

#[inline]
fn active() -> Option<&'static Layers> {
    let is_own =
        |it: &Layers| it.fork_generation == fork::generation() || it.outlive_other_threads();
    LAYERS.get().filter(|it| is_own(it) && !BROKEN.load(Relaxed))
}

pub fn validator() -> Option<&'static Validator> {
    active()?.validator.as_ref()
}

fn finish() {
    let Some(layers) = active() else { return };
    layers.tracer.iter().for_each(Tracer::finish);
    layers.validator.iter().for_each(Validator::finish);
}

/// Runs our code where C has called us. A panic turns the layers off.
#[inline]
pub fn guarded<R>(work: impl FnOnce() -> R) -> Option<R> {
    let give_up = |panic: &panic::Panic| {
        BROKEN.store(true, Relaxed);
        stderr::warn(format_args!(
            "validation and tracing stop here, for a bug of theirs: {panic}"
        ));
    };
    panic::catch(work).inspect_err(give_up).ok()
}

#[inline(never)]
pub fn enter(call: &Call) -> usize {
    let errcode = call.signature().errcode.map(|index| call.word(index));
    let outcome = thread::with(|thread| {
        // What a vendor calls from inside a call is its own business.
        let Some(layers) = active().filter(|_| thread.mode() != Mode::Vendor) else {
            return forward(call);
        };
        let mode = thread.switch_to(Mode::Vendor);
        let forwarded = Cell::new(None);
        let outcome = guarded(|| {
            layers.shortcut(call, thread).unwrap_or_else(|| layers.run(call, &forwarded))
        });
        let outcome = outcome.or(forwarded.get()).unwrap_or_else(|| forward(call));
        thread.switch_to(if mode == Mode::Unknown { Mode::Application } else { mode });
        outcome
    });
    if let Some(errcode) = errcode.filter(|_| outcome.status != Outcome::UNSET) {
        memory::write_output(errcode, &[outcome.status]);
    }
    match call.signature().returns {
        Returns::Status => outcome.status as usize,
        _ => outcome.value,
    }
}

/// A call of which only the name is known.
pub fn enter_extension(extension: &Extension, arguments: &Arguments) -> usize {
    let forward = || extension.forward(arguments);
    let Some(layers) = active().filter(|_| thread::with(|it| it.mode() != Mode::Vendor)) else {
        return forward();
    };
    if let Some(validator) = &layers.validator {
        guarded(|| validator.allow_for(&extension.name));
    }
    match &layers.tracer {
        Some(tracer) => tracer.log_extension(&extension.name, forward),
        None => forward(),
    }
}

impl Layers {
    /// Windows ends the other threads before the last calls and our summary, perhaps under a lock.
    #[cold]
    fn outlive_other_threads(&self) -> bool {
        static IS_UNLOCKED: OnceCell<bool> = OnceCell::new();
        let is_unlocked = || {
            !self.validator.iter().any(Validator::is_locked)
                && !self.tracer.iter().any(Tracer::is_locked)
        };
        fork::is_exiting() && *IS_UNLOCKED.get_or_init(is_unlocked)
    }

    #[inline]
    fn shortcut(&self, call: &Call, thread: &thread::Thread) -> Option<Outcome> {
        let applies = call.function == Function::clSetKernelArg && self.tracer.is_none();
        self.validator.as_ref().filter(|_| applies)?.set_argument_quickly(call, thread)
    }

    #[inline(never)]
    fn run(&self, call: &Call, forwarded: &Cell<Option<Outcome>>) -> Outcome {
        let vendor = |call: &Call| {
            let outcome = match &self.tracer {
                Some(tracer) => tracer.time_on_device(call),
                None => forward(call),
            };
            forwarded.set(Some(outcome));
            outcome
        };
        let validated = |call: &Call| match &self.validator {
            Some(validator) => validator.intercept(call, &vendor),
            None => vendor(call),
        };
        let outcome = match &self.tracer {
            Some(tracer) => tracer.log(call, &validated),
            None => validated(call),
        };
        match call.function {
            Function::clGetExtensionFunctionAddress
            | Function::clGetExtensionFunctionAddressForPlatform => {
                Outcome { value: self.hand_out(call, outcome.value), ..outcome }
            }
            _ => outcome,
        }
    }

    /// What the application gets for a function that it has looked up.
    fn hand_out(&self, lookup: &Call, address: usize) -> usize {
        let is_foreign = address != 0 && !self.table.addresses().contains(&address);
        let Some(name) = memory::read_text(lookup.named("name")).filter(|_| is_foreign) else {
            return address;
        };
        extensions::relay_to(&name, address).unwrap_or_else(|| {
            self.validator.iter().for_each(|validator| validator.allow_for(&name));
            address
        })
    }
}

/// Hands a call to the next table. Its `errcode_ret` is not written; the outcome has the status.
///
/// Every pointer in `call` must be the application's own, or point to something of ours that
/// outlives the call.
#[inline]
pub fn forward(call: &Call) -> Outcome {
    let Some(layers) = LAYERS.get() else { return Outcome::status(CL_INVALID_OPERATION) };
    let signature = call.signature();
    let (mut status, mut patched) = (Outcome::UNSET, None);
    if let Some(index) = signature.errcode {
        patched.insert(call.clone()).arguments[index] = (&raw mut status).into_word();
    }
    let arguments = &patched.as_ref().unwrap_or(call).arguments;
    let slot = call.function as usize;
    let target = call.target.map_or(layers.next.addresses()[slot], usize::from);
    // SAFETY: the target is NULL or has this slot's signature, and the arguments are as the
    // application, or the layers on its behalf, gave them.
    let result = unsafe { FORWARDERS[slot](target, arguments) };
    match (result, signature.returns) {
        (None, _) => Outcome::status(CL_INVALID_OPERATION),
        (Some(status), Returns::Status) => Outcome::status(status as cl_int),
        (Some(value), Returns::Address | Returns::Void) => {
            Outcome { status: CL_SUCCESS, value: value as usize }
        }
        (Some(value), _) => Outcome { status, value: value as usize },
    }
}

type Forwarder = unsafe fn(target: usize, &[u64]) -> Option<u64>;

macro_rules! define_shims {
    ($(
        $export:tt $dispatch:tt
        fn $name:ident($($arg:ident: $type:ty $([$($role:tt)*])?),*) -> $ret:ty [$returns:ident];
    )*) => {
        fn table_over(next: &cl_icd_dispatch) -> cl_icd_dispatch {
            cl_icd_dispatch {$(
                $name: next.$name.map(|_| {
                    #[allow(clippy::unused_unit)]
                    unsafe extern "system" fn shim($($arg: $type),*) -> $ret {
                        let call = Call::new(Function::$name, [$($arg.into_word()),*]);
                        Word::from_word(enter(&call) as u64)
                    }
                    shim as fns::$name
                }),
            )*}
        }

        #[allow(irrefutable_let_patterns)]
        static FORWARDERS: [Forwarder; DISPATCH_SLOTS] = [$(|target, words| {
            let &[$($arg,)* ..] = words else { return None };
            // SAFETY: `forward`'s promise.
            let result = unsafe {
                std::mem::transmute::<usize, Option<fns::$name>>(target)?($(Word::from_word($arg)),*)
            };
            Some(result.into_word())
        }),*];
    };
}

entry_points!(define_shims);
