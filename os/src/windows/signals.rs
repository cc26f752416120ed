//! Keeping the application's floating-point mode its own, and reporting a helper's crash.

use std::ffi::c_int;
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::System::Diagnostics::Debug::*;
use windows_sys::Win32::System::Threading::*;

use super::helper::{ABORT, wait_for};
use super::modules::{self, Library};
use super::owned;
use super::process::exit_at_once;
use crate::signals::Crash;

const FRAME_LIMIT: usize = 48;

/// The calling thread's floating-point mode, which a driver may leave changed. Drivers on Windows
/// have no signal handlers to replace.
pub struct Handlers(u32);

impl Handlers {
    pub fn save() -> Self {
        let mut mode = 0;
        // SAFETY: it writes one word to a live local.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack)) };
        Self(mode)
    }

    pub fn changed(&self) -> impl Iterator<Item = c_int> {
        std::iter::empty()
    }

    pub fn restore(&self) -> Vec<c_int> {
        // SAFETY: this mode was in force on this thread a moment ago.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack)) };
        Vec::new()
    }
}

/// A thread's registers, aligned as the system needs them.
#[repr(align(16))]
#[derive(Clone, Copy, Default)]
struct Registers(CONTEXT);

impl Registers {
    fn crash(mut self, signal: i32) -> Crash {
        let (context, mut stack) = (&mut self.0, Vec::new());
        while stack.len() < FRAME_LIMIT && modules::is_readable(context.Rsp as usize) {
            stack.push(context.Rip as usize);
            let (mut base, at) = (0, context.Rip);
            // SAFETY: the stack is a stopped thread's. If it is corrupt, this faults in a process
            // that is dying anyway.
            unsafe {
                let function = RtlLookupFunctionEntry(at, &mut base, null_mut());
                if !function.is_null() {
                    RtlVirtualUnwind(
                        0,
                        base,
                        at,
                        function,
                        context,
                        &mut null_mut(),
                        &mut 0,
                        null_mut(),
                    );
                } else if stack.len() == 1 {
                    // Only a function that calls no other can do without an entry.
                    (context.Rip, context.Rsp) = (*(context.Rsp as *const u64), context.Rsp + 8);
                } else {
                    break;
                }
            }
        }
        Crash { signal, modules: modules::loaded(), stack: Some(stack) }
    }
}

static REPORT: OnceLock<fn(Crash)> = OnceLock::new();
/// The code and the registers of the first thread to crash.
static FATAL: AtomicI32 = AtomicI32::new(0);
static CRASHED: Mutex<Option<Registers>> = Mutex::new(None);
/// The latest fault while a library was loading, whether or not it was handled.
static WHILE_LOADING: Mutex<Option<Crash>> = Mutex::new(None);

/// Has an exception that nothing handles, or `abort`, end this helper at once and with its code,
/// instead of waiting for a debugger or a dialogue.
pub(super) fn die_of_crashes() {
    const SIGABRT: c_int = 22;
    unsafe extern "system" fn unhandled(exception: *const EXCEPTION_POINTERS) -> i32 {
        // SAFETY: the system describes an exception.
        unsafe { die((*(*exception).ExceptionRecord).ExceptionCode, &*(*exception).ContextRecord) }
    }
    extern "C" fn aborted(_: c_int) {
        let mut registers = Registers::default();
        // SAFETY: the struct is live and aligned.
        unsafe { RtlCaptureContext(&mut registers.0) };
        die(STATUS_FATAL_APP_EXIT, &registers.0)
    }
    type Signal = extern "C" fn(c_int, extern "C" fn(c_int)) -> usize;
    // SAFETY: the handlers live for ever, and `signal` has this type.
    unsafe {
        SetUnhandledExceptionFilter(Some(unhandled));
        let runtimes = ["msvcrt.dll", "ucrtbase.dll"].into_iter().filter_map(Library::of_system);
        for signal in runtimes.filter_map(|runtime| runtime.function::<Signal>(c"signal")) {
            signal(SIGABRT, aborted);
        }
    }
}

/// The crashed thread may have no stack left, so another makes the report. That may deadlock on what
/// the crash left locked, so it gets two seconds.
fn die(code: i32, context: &CONTEXT) -> ! {
    let first = FATAL.compare_exchange(0, code, Ordering::SeqCst, Ordering::SeqCst);
    if let Some(event) = ABORT.get().filter(|_| REPORT.get().is_some()) {
        if let (Ok(_), Ok(mut crashed)) = (first, CRASHED.try_lock()) {
            crashed.insert(Registers::default()).0 = *context;
        }
        // SAFETY: the handle is open.
        unsafe { SetEvent(event.as_raw_handle()) };
        std::thread::sleep(Duration::from_secs(2));
    }
    exit_at_once(FATAL.load(Ordering::SeqCst))
}

/// Has `report` called when a thread crashes, or about this thread when the application has the
/// helper abort. The process then ends. For helper processes only.
pub fn on_crash(report: fn(Crash)) {
    let _ = REPORT.set(report);
    // SAFETY: the call takes only integers, and the handle is new.
    let watched = unsafe { owned(OpenThread(THREAD_ALL_ACCESS, 0, GetCurrentThreadId())) };
    let (Ok(watched), Some(event)) = (watched, ABORT.get()) else { return };
    let (started, wait_for_start) = std::sync::mpsc::channel();
    let watcher = std::thread::Builder::new().spawn(move || {
        let _ = started.send(());
        wait_for(&[event.as_raw_handle()], INFINITE);
        let crashed = CRASHED.lock().ok().and_then(|it| *it);
        let _ =
            FATAL.compare_exchange(0, STATUS_FATAL_APP_EXIT, Ordering::SeqCst, Ordering::SeqCst);
        let registers = crashed.unwrap_or_else(|| {
            let mut registers = Registers::default();
            registers.0.ContextFlags = CONTEXT_FULL_AMD64;
            // SAFETY: the handle is open, and the struct is live and aligned.
            unsafe {
                SuspendThread(watched.as_raw_handle());
                GetThreadContext(watched.as_raw_handle(), &mut registers.0);
            }
            registers
        });
        let code = FATAL.load(Ordering::SeqCst);
        report(registers.crash(code));
        exit_at_once(code)
    });
    // No thread can start while a library's initialiser is running.
    let _ = watcher.map(|_| wait_for_start.recv());
}

/// Runs `load`, which loads a library. The system catches a crash in a DLL's initialiser and calls
/// it a failure to load; this has it reported as what it is.
pub fn exposing_crashes<T, E>(load: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    unsafe extern "system" fn note(exception: *mut EXCEPTION_POINTERS) -> i32 {
        // SAFETY: the system describes an exception.
        let (code, context) = unsafe {
            ((*(*exception).ExceptionRecord).ExceptionCode, &*(*exception).ContextRecord)
        };
        if code == STATUS_STACK_OVERFLOW {
            die(code, context);
        }
        let is_fault = code as u32 >> 16 == 0xC000;
        if let Some(mut latest) = WHILE_LOADING.try_lock().ok().filter(|_| is_fault) {
            *latest = Some(Registers(*context).crash(code));
        }
        EXCEPTION_CONTINUE_SEARCH
    }
    // SAFETY: the handler lives for ever.
    let handler = unsafe { AddVectoredExceptionHandler(1, Some(note)) };
    let outcome = load();
    // SAFETY: it was added above.
    unsafe { RemoveVectoredExceptionHandler(handler) };
    let crash = WHILE_LOADING.lock().ok().and_then(|mut it| it.take()).filter(|_| outcome.is_err());
    if let Some((crash, report)) = crash.zip(REPORT.get()) {
        let code = crash.signal;
        report(crash);
        exit_at_once(code);
    }
    outcome
}
