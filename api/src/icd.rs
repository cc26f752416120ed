//! What whoever loads a driver must know of its dispatch table.

use std::ffi::CString;

use crate::*;

/// The last core slot of each version.
const LAST_SLOTS: [((u32, u32), Function); 8] = [
    ((1, 0), Function::clGetGLTextureInfo),
    ((1, 1), Function::clEnqueueCopyBufferRect),
    ((1, 2), Function::clCreateFromGLTexture),
    ((2, 0), Function::clSetKernelExecInfo),
    ((2, 1), Function::clSetDefaultDeviceCommandQueue),
    ((2, 2), Function::clSetProgramSpecializationConstant),
    ((3, 0), Function::clSetContextDestructorCallback),
    ((3, 1), Function::clGetKernelSuggestedLocalWorkSize),
];

/// How much of its table a platform with this `CL_PLATFORM_VERSION` promises. One that names no
/// version is taken to be of 1.2.
///
/// ```
/// use cloison_api::*;
///
/// assert_eq!(promised_slots("OpenCL 3.1 Cloison"), DISPATCH_SLOTS);
/// assert_eq!(promised_slots("OpenCL 2.0-beta"), Function::clSetKernelExecInfo as usize + 1);
/// assert_eq!(promised_slots(""), promised_slots("OpenCL 1.2"));
/// ```
pub fn promised_slots(version: &str) -> usize {
    let parse = || {
        let mut numbers = version.strip_prefix("OpenCL ")?.split(|it: char| !it.is_ascii_digit());
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    };
    let version = parse().unwrap_or((1, 2));
    let reached = LAST_SLOTS.iter().rfind(|(first, _)| *first <= version);
    reached.unwrap_or(&LAST_SLOTS[0]).1 as usize + 1
}

/// Under ICD 2.0 the loader makes the table, and the driver puts it into each of its objects.
///
/// # Safety
/// `platform` is live, and the functions are its driver's.
pub unsafe fn install_icd2_table(
    platform: cl_platform_id,
    find: clIcdGetFunctionAddressForPlatformKHR_fn,
    install: clIcdSetPlatformDispatchDataKHR_fn,
) -> ClResult {
    // SAFETY: the caller's promise. The table is never freed.
    unsafe {
        let table = Function::ALL.map(|function| {
            CString::new(function.name()).map_or(0, |name| find(platform, name.as_ptr()) as usize)
        });
        ClError::check(install(platform, Box::into_raw(Box::new(table)).cast()))
    }
}
