//! Sending a call to the vendor that owns its object.
//!
//! Exports take the [`direct`] path when they can. Otherwise they go through the layers' table, at
//! the bottom of which is [`BASE`].

mod extensions;
mod short_tables;
mod special;

use std::mem::transmute_copy;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use cloison_api::*;

pub(crate) use short_tables::ShortTable;
pub(crate) use special::keep_signal_handlers;

/// The slots below this need no start-up, no layer and no care for an old vendor's short table.
static DIRECT_SLOTS: AtomicUsize = AtomicUsize::new(0);

/// The outermost table. Every table that is stored here is complete and lives for ever.
static TOP: AtomicPtr<cl_icd_dispatch> = AtomicPtr::new((&raw const BASE).cast_mut());

/// Sends calls through `layers` from now on, or straight to the vendors.
pub(crate) fn route(layers: Option<&'static cl_icd_dispatch>) {
    TOP.store(std::ptr::from_ref(layers.unwrap_or(&BASE)).cast_mut(), Ordering::Release);
    let direct = if layers.is_some() { 0 } else { short_tables::slots_in_every_table() };
    DIRECT_SLOTS.store(direct, Ordering::Release);
}

/// The table that a call enters when it cannot go [`direct`].
#[inline]
pub fn top() -> &'static cl_icd_dispatch {
    // SAFETY: see `TOP`.
    unsafe { &*TOP.load(Ordering::Acquire) }
}

/// The vendor's function for a call, if nothing more has to be done than jump to it.
///
/// # Safety
/// `object` is null or an ICD object, and `F` is the type of `function`.
#[inline(always)]
pub unsafe fn direct<F>(function: Function, object: *mut c_void) -> Option<F> {
    if special::is_slow(function) || function as usize >= DIRECT_SLOTS.load(Ordering::Relaxed) {
        return unusual();
    }
    // SAFETY: the caller's promise, and every vendor's table has this slot.
    unsafe { as_function(*table_of(object)?.add(function as usize)).or_else(unusual) }
}

/// Keeps the usual path a straight line of branches that are not taken.
#[inline(always)]
fn unusual<T>() -> Option<T> {
    std::hint::cold_path();
    None
}

/// # Safety
/// `object` is null or an ICD object.
#[inline(always)]
unsafe fn table_of(object: *mut c_void) -> Option<*const usize> {
    let words = object.cast::<*const usize>();
    // SAFETY: the caller's promise. The tag says that the object has a second word.
    unsafe {
        if words.is_null() || (*words).is_null() {
            return unusual();
        }
        // An index and not a branch, so that neither kind of vendor pays for a jump.
        let table = *words.add(usize::from(**words == CL_ICD2_TAG_KHR));
        if table.is_null() { unusual() } else { Some(table) }
    }
}

/// # Safety
/// `address` is zero or a function of type `F`.
#[inline(always)]
pub unsafe fn as_function<F>(address: usize) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: the caller's promise.
    (address != 0).then(|| unsafe { transmute_copy(&address) })
}

/// The vendor's function for a call, or the error that stands in for it.
///
/// # Safety
/// `object` is null or an ICD object, and `F` is the type of `function`.
unsafe fn resolve<H: Handle, F>(function: Function, object: H) -> ClResult<F> {
    // SAFETY: the caller's promise. Slots that a table may lack are not read from it.
    unsafe {
        let table = table_of(object.as_ptr()).ok_or(ClError(H::KIND.invalid()))?;
        let address = short_tables::replacement(table, function)
            .unwrap_or_else(|| *table.add(function as usize));
        as_function(address).ok_or(ClError(CL_INVALID_OPERATION))
    }
}

/// Ends a call with an error code, in the way of its kind of return.
macro_rules! refuse {
    (status $code:ident $($arg:ident)*) => { $code };
    (void $code:ident $($arg:ident)*) => {{ let _ = $code; }};
    (address $code:ident $($arg:ident)*) => {{ let _ = $code; std::ptr::null_mut() }};
    ($kind:ident $code:ident $errcode_ret:ident) => {
        return_with_errcode(Err(ClError($code)), $errcode_ret)
    };
    ($kind:ident $code:ident $first:ident $($rest:ident)+) => { refuse!($kind $code $($rest)+) };
}

/// Defines `forward::NAME(object, arguments...)`, which calls the vendor that owns `object`.
macro_rules! define_forwarding {
    ($(
        $export:tt $dispatch:tt
        fn $name:ident($($arg:ident: $type:ty $([$($role:tt)*])?),*) -> $ret:ty [$kind:ident];
    )*) => {$(
        #[inline]
        pub(super) unsafe fn $name(owner: impl Handle, $($arg: $type),*) -> $ret {
            // SAFETY: the application's promise about its arguments.
            unsafe {
                match resolve::<_, fns::$name>(Function::$name, owner) {
                    Ok(vendor) => special::watched(Function::$name, || vendor($($arg),*)),
                    Err(ClError(code)) => refuse!($kind code $($arg)*),
                }
            }
        }
    )*};
}

// A few entry points never reach a vendor; their names and parameters are OpenCL's.
#[allow(dead_code, non_snake_case, clippy::too_many_arguments)]
mod forward {
    use super::*;
    entry_points!(define_forwarding);
}

macro_rules! base_function {
    (clGetDeviceIDs $($rest:tt)*) => { special::clGetDeviceIDs };
    ($name:ident [special] $($rest:tt)*) => { special::$name };
    ($name:ident [$how:ident $on:ident] ($first:ident: $handle:ty $(, $arg:ident: $type:ty)*) -> $ret:ty) => {{
        unsafe extern "system" fn base($first: $handle $(, $arg: $type)*) -> $ret {
            let $first = base_function!(@$how $first);
            // SAFETY: the application's promise about its arguments.
            unsafe { forward::$name($first, $first $(, $arg)*) }
        }
        base
    }};
    (@on $object:ident) => { $object };
    (@on_or_default $platform:ident) => { crate::platforms::or_default($platform) };
}

macro_rules! define_base {
    ($(
        $export:tt $dispatch:tt
        fn $name:ident($($arg:ident: $type:ty $([$($role:tt)*])?),*) -> $ret:ty [$kind:ident];
    )*) => {
        /// Every entry point, below all layers. No slot is empty.
        pub static BASE: cl_icd_dispatch = cl_icd_dispatch {
            $($name: Some(base_function!($name $dispatch ($($arg: $type),*) -> $ret)),)*
        };
    };
}

entry_points!(define_base);

/// Calls an entry point in a complete table, such as [`BASE`]. The call is unsafe.
#[macro_export]
macro_rules! call {
    ($table:expr, $name:ident($($arg:expr),* $(,)?)) => {
        ($table.$name.expect("a complete table"))($($arg),*)
    };
}
