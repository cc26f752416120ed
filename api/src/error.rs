//! A failed call's error code as a Rust error, and the way back to C.

use crate::*;
use std::fmt;

/// An OpenCL error code: `Err(ClError(CL_INVALID_VALUE))`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClError(pub cl_int);

pub type ClResult<T = ()> = Result<T, ClError>;

impl ClError {
    /// A call's return value as a result.
    pub fn check(status: cl_int) -> ClResult {
        if status == CL_SUCCESS { Ok(()) } else { Err(Self(status)) }
    }

    /// Fails with `code` unless `condition` holds.
    pub fn require(condition: bool, code: cl_int) -> ClResult {
        if condition { Ok(()) } else { Err(Self(code)) }
    }
}

impl fmt::Display for ClError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&ERRORS.describe(self.0))
    }
}

impl fmt::Debug for ClError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ClError {}

/// The C return value for a result.
pub fn status_of(result: ClResult) -> cl_int {
    result.err().map_or(CL_SUCCESS, |error| error.0)
}

/// Ends a call that has an `errcode_ret`: stores the code, and gives the value or NULL.
///
/// # Safety
/// `errcode_ret` is null or writable.
pub unsafe fn return_with_errcode<T: Default>(result: ClResult<T>, errcode_ret: *mut cl_int) -> T {
    let (value, code) = match result {
        Ok(value) => (value, CL_SUCCESS),
        Err(error) => (T::default(), error.0),
    };
    // SAFETY: the caller's promise.
    unsafe { write_optional(errcode_ret, code) };
    value
}
