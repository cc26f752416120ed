//! What Windows records about installed drivers, as plain data, so that the rules that choose among
//! them can be tested anywhere.

use std::path::PathBuf;

#[cfg(windows)]
pub use crate::system::catalogue::ThisMachine;

/// Identifies a graphics adapter until the machine restarts.
pub type Luid = (i32, u32);

/// Nothing fails: what cannot be read is not there.
pub trait Catalogue {
    /// Whether this is a 32-bit process on a 64-bit system.
    fn is_wow64(&self) -> bool;

    /// The adapters that the graphics kernel knows, each with this value of its driver's.
    fn kernel_adapters(&self, value: &str) -> Vec<(Luid, Value)>;

    /// The adapters in DXGI's order. Asking takes a while.
    fn preferred_adapters(&self) -> Vec<Luid>;

    /// The display devices that are present, each with this value of its driver's.
    fn display_devices(&self, value: &str) -> Vec<Device>;

    /// The folders of the user's packages of a family.
    fn package_folders(&self, family: &str) -> Vec<PathBuf>;

    /// The names and values in a key below `HKEY_LOCAL_MACHINE`.
    fn machine_values(&self, key: &str) -> Vec<(String, Value)>;
}

/// A node of the tree of devices.
#[derive(Clone, Debug, Default)]
pub struct Device {
    /// The GUID of its setup class, in braces.
    pub class: String,
    /// Its `DN_` flags and its `CM_PROB_` number.
    pub status: Option<(u32, u32)>,
    pub value: Value,
    pub children: Vec<Device>,
}

/// A value in the registry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Value {
    /// Absent, or of another type.
    #[default]
    None,
    Number(u32),
    /// A string, or the first of several.
    Text(String),
    /// A string that may hold `%VARIABLES%`.
    Template(String),
}

impl Value {
    /// From a `REG_` type and the bytes that were stored, which need not be terminated.
    pub fn decode(kind: u32, bytes: &[u8]) -> Self {
        const REG_SZ: u32 = 1;
        const REG_EXPAND_SZ: u32 = 2;
        const REG_DWORD: u32 = 4;
        const REG_MULTI_SZ: u32 = 7;
        let units = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes);
        let text =
            || String::from_utf16_lossy(&units.take_while(|&it| it != 0).collect::<Vec<_>>());
        match (kind, bytes.try_into()) {
            (REG_DWORD, Ok(word)) => Self::Number(u32::from_le_bytes(word)),
            (REG_SZ | REG_MULTI_SZ, _) => Self::Text(text()),
            (REG_EXPAND_SZ, _) => Self::Template(text()),
            _ => Self::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Value;

    #[test]
    fn values_are_read_as_installers_write_them() {
        let bytes = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let text = Value::Text("é.dll".into());
        assert_eq!(Value::decode(1, &bytes("é.dll\0")), text);
        assert_eq!(Value::decode(1, &bytes("é.dll")), text);
        assert_eq!(Value::decode(7, &bytes("é.dll\0other.dll\0\0")), text);
        assert_eq!(Value::decode(4, &[2, 1, 0, 0]), Value::Number(258));
        assert_eq!(Value::decode(4, &[0]), Value::None);
        assert_eq!(Value::decode(3, &[0; 4]), Value::None);
    }
}
