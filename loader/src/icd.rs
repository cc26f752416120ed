//! Loading a vendor's library into this process and meeting its platforms.

use std::ffi::CStr;
use std::fmt;
use std::path::Path;
use std::ptr::null_mut;

use cloison_api::*;
use cloison_config::KnownVendor;
use cloison_os::modules::{self, Library};
use serde::{Deserialize, Serialize};

use crate::call;
use crate::dispatch::{BASE, ShortTable, as_function};

/// A count above this is an uninitialised variable.
const PLATFORM_LIMIT: cl_uint = 1024;

/// A platform that calls can be dispatched to.
#[derive(Clone, Debug)]
pub struct Platform {
    pub id: cl_platform_id,
    pub(crate) suffix: String,
    /// Its library's `clGetExtensionFunctionAddress`.
    pub(crate) lookup: Option<fns::clGetExtensionFunctionAddress>,
}

/// Why a library that did not crash is still of no use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    /// The dynamic linker's own words.
    Unloadable(String),
    /// It lacks this function.
    NotAnIcd(String),
    /// It breaks the ICD contract in this way.
    Malformed(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unloadable(error) => write!(f, "it cannot be loaded: {error}"),
            Self::NotAnIcd(function) => {
                write!(f, "it is not an OpenCL driver: it lacks {function}")
            }
            Self::Malformed(how) => write!(f, "it is faulty: {how}"),
        }
    }
}

/// Loads a vendor. It may have no platforms, as when its hardware is absent. `before` hears of
/// each step.
///
/// # Safety
/// The library's code runs, and must be an ICD's.
pub unsafe fn load(name: &Path, before: impl Fn(&str)) -> Result<Vec<Platform>, Refusal> {
    before("dlopen");
    // SAFETY: the caller's promise; each function is given the type that the contract gives it.
    unsafe {
        let library = Library::open(name).map_err(Refusal::Unloadable)?;
        let exported =
            library.address("clGetExtensionFunctionAddress").and_then(|it| as_function(it));
        let lookup = exported.ok_or(Refusal::NotAnIcd("clGetExtensionFunctionAddress".into()))?;
        let vendor = Vendor { library, lookup, is_known: KnownVendor::of_library(name).is_some() };

        before("clIcdGetPlatformIDsKHR");
        let ids = vendor.platform_ids()?;
        before("clGetPlatformInfo");
        let (mut platforms, mut refusal) = (Vec::new(), None);
        for id in ids {
            match vendor.adopt(id) {
                Ok(platform) => platforms.push(platform),
                Err(how) => refusal = Some(Refusal::Malformed(how.into())),
            }
        }
        refusal.filter(|_| platforms.is_empty()).map_or(Ok(platforms), Err)
    }
}

/// Its methods are unsafe for the reason that [`load`] is.
struct Vendor {
    library: Library,
    lookup: fns::clGetExtensionFunctionAddress,
    is_known: bool,
}

impl Vendor {
    unsafe fn function<F>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the caller knows the function's type.
        unsafe {
            as_function((self.lookup)(name.as_ptr()) as usize)
                .or_else(|| as_function(self.library.address(name.to_str().ok()?)?))
        }
    }

    unsafe fn platform_ids(&self) -> Result<Vec<cl_platform_id>, Refusal> {
        // SAFETY: the list has room for the count that is passed.
        unsafe {
            let list: clIcdGetPlatformIDsKHR_fn = self
                .function(c"clIcdGetPlatformIDsKHR")
                .ok_or(Refusal::NotAnIcd("clIcdGetPlatformIDsKHR".into()))?;
            let mut count = 0;
            if list(0, null_mut(), &mut count) != CL_SUCCESS || count == 0 {
                return Ok(Vec::new());
            }
            if count > PLATFORM_LIMIT {
                return Err(Refusal::Malformed(format!("it claims {count} platforms")));
            }
            let mut ids = vec![cl_platform_id::NULL; count as usize];
            ClError::check(list(count, ids.as_mut_ptr(), null_mut())).map_err(|error| {
                Refusal::Malformed(format!("listing its platforms gave {error}"))
            })?;
            Ok(ids)
        }
    }

    unsafe fn adopt(&self, id: cl_platform_id) -> Result<Platform, &'static str> {
        if !modules::is_readable(id.addr()) {
            return Err("its platform is not a valid pointer");
        }
        // SAFETY: a platform starts with a pointer to a table, which has at least the first
        // version's slots.
        unsafe {
            let table = *id.as_ptr().cast::<*const usize>();
            if !modules::is_readable(table as usize) {
                return Err("its platform has no dispatch table");
            }
            let tagged = [Function::clGetPlatformIDs, Function::clUnloadCompiler]
                .map(|slot| *table.add(slot as usize) == CL_ICD2_TAG_KHR);
            match tagged {
                [true, true] => {
                    self.install_table(id).ok_or("its ICD 2.0 support is incomplete")?
                }
                [false, false] => {
                    let version = text(id, CL_PLATFORM_VERSION).unwrap_or_default();
                    ShortTable::register(table, &version, self.is_known, self.lookup);
                }
                _ => return Err("its ICD 2.0 support is incomplete"),
            }
            let assumed = cloison_os::env::var_os("OCL_ICD_ASSUME_ICD_EXTENSION").is_some();
            let suffix = text(id, CL_PLATFORM_ICD_SUFFIX_KHR).ok().or(assumed.then(String::new));
            let suffix = suffix.ok_or("its platform does not answer CL_PLATFORM_ICD_SUFFIX_KHR")?;
            Ok(Platform { id, suffix, lookup: Some(self.lookup) })
        }
    }

    unsafe fn install_table(&self, id: cl_platform_id) -> Option<()> {
        // SAFETY: the platform is this vendor's, and the functions have the types of their names.
        unsafe {
            let find = self.function(c"clIcdGetFunctionAddressForPlatformKHR")?;
            install_icd2_table(id, find, self.function(c"clIcdSetPlatformDispatchDataKHR")?).ok()
        }
    }
}

impl Platform {
    /// One of our own platforms, whose table is complete.
    ///
    /// # Safety
    /// `id` is a live platform.
    pub(crate) unsafe fn own(id: cl_platform_id) -> Self {
        // SAFETY: the caller's promise.
        let suffix = unsafe { text(id, CL_PLATFORM_ICD_SUFFIX_KHR) }.unwrap_or_default();
        Self { id, suffix, lookup: None }
    }

    pub fn text(&self, name: cl_platform_info) -> String {
        // SAFETY: platforms are never destroyed.
        unsafe { text(self.id, name) }.unwrap_or_default()
    }
}

unsafe fn text(id: cl_platform_id, name: cl_platform_info) -> ClResult<String> {
    // SAFETY: the caller passes a live platform.
    query_string(|size, value, size_ret| unsafe {
        call!(BASE, clGetPlatformInfo(id, name, size, value, size_ret))
    })
}

/// From `OpenCL MAJOR.MINOR ...`.
/// All of a platform's devices, through a complete table.
///
/// # Safety
/// `platform` is live.
pub unsafe fn devices(
    api: &cl_icd_dispatch,
    platform: cl_platform_id,
    kinds: cl_device_type,
) -> Vec<cl_device_id> {
    let mut count = 0;
    // SAFETY: the caller's promise, and the list has room for the count that is passed.
    unsafe {
        let status = call!(api, clGetDeviceIDs(platform, kinds, 0, null_mut(), &mut count));
        if status != CL_SUCCESS || !(1..=1 << 16).contains(&count) {
            return Vec::new();
        }
        let mut devices = vec![cl_device_id::NULL; count as usize];
        call!(api, clGetDeviceIDs(platform, kinds, count, devices.as_mut_ptr(), null_mut()));
        devices.retain(|device| !device.is_null());
        devices
    }
}

/// A device's name and type, through a complete table.
///
/// # Safety
/// `device` is live.
pub unsafe fn describe(api: &cl_icd_dispatch, device: cl_device_id) -> (String, cl_device_type) {
    let ask = |name| {
        // SAFETY: the caller's promise.
        move |size, value, size_ret| unsafe {
            call!(api, clGetDeviceInfo(device, name, size, value, size_ret))
        }
    };
    (
        query_string(ask(CL_DEVICE_NAME)).unwrap_or_default(),
        query_value(ask(CL_DEVICE_TYPE)).unwrap_or(0),
    )
}
