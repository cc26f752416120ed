//! Looking up extension functions by name.
#![allow(non_snake_case)]

use std::ffi::CStr;
use std::ptr::null_mut;

use cloison_api::*;

use super::short_tables::is_extension;
use super::{forward, resolve, top};
use crate::platforms;

/// These are between a vendor and its loader.
const ICD_FUNCTIONS: [&CStr; 3] = [
    c"clIcdGetPlatformIDsKHR",
    c"clIcdGetFunctionAddressForPlatformKHR",
    c"clIcdSetPlatformDispatchDataKHR",
];

/// Sharing with OpenGL is an extension, though its names do not say so.
fn shares_with_gl(function: Function) -> bool {
    function.name().contains("GL")
}

/// The extension functions that have a slot are ours to give, and work for every vendor.
fn loaders_own(name: &CStr) -> Option<*mut c_void> {
    if name == c"clGetICDLoaderInfoOCLICD" {
        return Some(loader_info as *mut c_void);
    }
    let function = Function::from_name(name.to_str().ok()?)?;
    let exists = cfg!(windows) || ENTRY_POINTS[function as usize].version_node.is_some();
    (exists && (is_extension(function) || shares_with_gl(function)))
        .then(|| top().addresses()[function as usize] as *mut c_void)
}

pub(super) unsafe extern "system" fn clGetExtensionFunctionAddress(
    name: *const c_char,
) -> *mut c_void {
    if name.is_null() {
        return null_mut();
    }
    // SAFETY: the application's promise about its argument.
    let text = unsafe { CStr::from_ptr(name) };
    loaders_own(text).unwrap_or_else(|| {
        let has_suffix =
            |suffix: &str| !suffix.is_empty() && text.to_bytes().ends_with(suffix.as_bytes());
        let owner = platforms::all().iter().find(|platform| has_suffix(&platform.suffix));
        // SAFETY: the platform is live, and so is its library.
        owner.map_or(null_mut(), |platform| unsafe {
            match platform.lookup {
                Some(lookup) => lookup(name),
                None => forward::clGetExtensionFunctionAddressForPlatform(
                    platform.id,
                    platform.id,
                    name,
                ),
            }
        })
    })
}

pub(super) unsafe extern "system" fn clGetExtensionFunctionAddressForPlatform(
    platform: cl_platform_id,
    name: *const c_char,
) -> *mut c_void {
    let platform = platforms::or_default(platform);
    // SAFETY: the application's promise about its arguments.
    unsafe {
        if name.is_null() || ICD_FUNCTIONS.contains(&CStr::from_ptr(name)) {
            return null_mut();
        }
        loaders_own(CStr::from_ptr(name)).unwrap_or_else(|| {
            let slot = Function::clGetExtensionFunctionAddressForPlatform;
            match resolve::<_, fns::clGetExtensionFunctionAddressForPlatform>(slot, platform) {
                Ok(vendor) => vendor(platform, name),
                // Before OpenCL 1.2, a vendor had one answer for all its platforms.
                Err(_) => platforms::find(platform)
                    .and_then(|platform| platform.lookup)
                    .map_or(null_mut(), |lookup| lookup(name)),
            }
        })
    }
}

unsafe extern "system" fn loader_info(
    name: cl_uint,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    let answer = match name {
        CL_ICDL_OCL_VERSION => "OpenCL 3.1",
        CL_ICDL_VERSION => env!("CARGO_PKG_VERSION"),
        CL_ICDL_NAME => "Cloison",
        CL_ICDL_VENDOR => "The Cloison project",
        _ => return CL_INVALID_VALUE,
    };
    // SAFETY: the application's promise about its arguments.
    status_of(unsafe { InfoOut::new(size, value, size_ret) }.string(answer))
}
