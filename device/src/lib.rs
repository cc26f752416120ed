//! The CPU device: an OpenCL 3.1 driver whose kernels run on the host's processors.
//!
//! `api` turns C calls into calls on the safe objects of `core`. Those make commands, which
//! `schedule` runs. `raw` holds the little that touches memory by address.
#![deny(unsafe_code)]
#![allow(non_upper_case_globals, reason = "patterns name constants such as `CL_sRGB`")]

#[allow(unsafe_code)]
mod api;
mod core;
#[allow(unsafe_code)]
mod raw;
mod schedule;

use cloison_api::{cl_icd_dispatch, cl_platform_id};
pub use cloison_driver::{check, review_source};

pub use crate::core::checked::{Listener, Observer, check_kernels};

/// The platform, as an ICD object. Getting it starts no thread and reads no file.
pub fn platform() -> cl_platform_id {
    core::Platform::get().handle()
}

/// The driver's entry points.
pub fn dispatch() -> &'static cl_icd_dispatch {
    &api::DISPATCH
}
