//! The real sources behind [`Catalogue`].

mod adapters;
mod devices;
mod registry;

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{ERROR_INSUFFICIENT_BUFFER, ERROR_SUCCESS};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, IsWow64Process};

use super::modules::Library;
use super::{PATH_LIMIT, wide};
use crate::catalogue::{Catalogue, Device, Luid, Value};
use registry::Key;

pub struct ThisMachine;

impl Catalogue for ThisMachine {
    fn is_wow64(&self) -> bool {
        let mut is_wow64 = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { IsWow64Process(GetCurrentProcess(), &mut is_wow64) };
        is_wow64 != 0
    }

    fn kernel_adapters(&self, value: &str) -> Vec<(Luid, Value)> {
        adapters::of_kernel(value).unwrap_or_default()
    }

    fn preferred_adapters(&self) -> Vec<Luid> {
        adapters::of_dxgi().unwrap_or_default()
    }

    fn display_devices(&self, value: &str) -> Vec<Device> {
        devices::displays(value)
    }

    fn package_folders(&self, family: &str) -> Vec<PathBuf> {
        package_folders(family).unwrap_or_default()
    }

    fn machine_values(&self, key: &str) -> Vec<(String, Value)> {
        Key::of_machine(key).map(|key| key.values()).unwrap_or_default()
    }
}

/// One value in a key below `HKEY_LOCAL_MACHINE`.
pub(super) fn machine_value(key: &str, name: &str) -> Value {
    Key::of_machine(key).map(|key| key.value(name)).unwrap_or_default()
}

pub(super) fn machine_text(key: &str, name: &str) -> Option<String> {
    match machine_value(key, name) {
        Value::Text(text) | Value::Template(text) => Some(text),
        _ => None,
    }
}

/// The functions are looked up, since not every edition of the system has them.
fn package_folders(family: &str) -> Option<Vec<PathBuf>> {
    type List =
        unsafe extern "system" fn(*const u16, &mut u32, *mut *mut u16, &mut u32, *mut u16) -> u32;
    type Locate = unsafe extern "system" fn(*const u16, &mut u32, *mut u16) -> u32;
    let (kernel, family) = (Library::of_system("kernel32.dll")?, wide(family));
    let (mut count, mut length) = (0, 0);
    // SAFETY: the functions have these types, each buffer has the room that is stated, and the names
    // point into `text`, which outlives them.
    unsafe {
        let list: List = kernel.function(c"GetPackagesByPackageFamily")?;
        let locate: Locate = kernel.function(c"GetPackagePathByFullName")?;
        let status = list(family.as_ptr(), &mut count, null_mut(), &mut length, null_mut());
        if status != ERROR_INSUFFICIENT_BUFFER {
            return None;
        }
        let (mut names, mut text) = (vec![null_mut(); count as usize], vec![0; length as usize]);
        let status =
            list(family.as_ptr(), &mut count, names.as_mut_ptr(), &mut length, text.as_mut_ptr());
        names.truncate(if status == ERROR_SUCCESS { count as usize } else { 0 });
        let folder = |&name: &*mut u16| {
            let (mut path, mut length) = (vec![0; PATH_LIMIT], PATH_LIMIT as u32);
            (locate(name, &mut length, path.as_mut_ptr()) == ERROR_SUCCESS)
                .then(|| OsString::from_wide(terminated(&path)).into())
        };
        Some(names.iter().filter_map(folder).collect())
    }
}

fn terminated(buffer: &[u16]) -> &[u16] {
    buffer.split(|&unit| unit == 0).next().unwrap_or_default()
}
