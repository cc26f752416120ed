//! Reading the registry.

use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{ERROR_MORE_DATA, ERROR_SUCCESS};
use windows_sys::Win32::System::Registry::*;

use crate::catalogue::Value;
use crate::windows::{PATH_LIMIT, wide};

/// The longest name that a value can have, and its terminator.
const NAME_LIMIT: usize = 1 << 14;

/// An open key, which this closes.
pub struct Key(pub HKEY);

impl Key {
    pub fn of_machine(path: &str) -> Option<Self> {
        let (path, mut key) = (wide(path), null_mut());
        // SAFETY: the name is terminated.
        let status = unsafe {
            RegOpenKeyExW(HKEY_LOCAL_MACHINE, path.as_ptr(), 0, KEY_QUERY_VALUE, &mut key)
        };
        (status == ERROR_SUCCESS).then(|| Self(key))
    }

    /// One that is longer than any path counts as absent.
    pub fn value(&self, name: &str) -> Value {
        let name = wide(name);
        for room in [1024, 2 * PATH_LIMIT] {
            let (mut bytes, mut kind, mut size) = (vec![0; room], 0, room as u32);
            // SAFETY: the name is terminated, and the buffer has that much room.
            match unsafe {
                RegQueryValueExW(
                    self.0,
                    name.as_ptr(),
                    null(),
                    &mut kind,
                    bytes.as_mut_ptr(),
                    &mut size,
                )
            } {
                ERROR_SUCCESS => return Value::decode(kind, &bytes[..size as usize]),
                ERROR_MORE_DATA => {}
                _ => break,
            }
        }
        Value::None
    }

    pub fn values(&self) -> Vec<(String, Value)> {
        let mut buffer = vec![0; NAME_LIMIT];
        let entry = |index| {
            let (name, mut length) = (buffer.as_mut_ptr(), NAME_LIMIT as u32);
            // SAFETY: the buffer has that much room, and the other pointers may be null.
            let status = unsafe {
                RegEnumValueW(
                    self.0,
                    index,
                    name,
                    &mut length,
                    null(),
                    null_mut(),
                    null_mut(),
                    null_mut(),
                )
            };
            let name = (status == ERROR_SUCCESS)
                .then(|| String::from_utf16_lossy(&buffer[..length as usize]))?;
            let value = self.value(&name);
            Some((name, value))
        };
        (0..).map_while(entry).collect()
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        // SAFETY: the key is open, and ours.
        unsafe { RegCloseKey(self.0) };
    }
}
