//! Turning the values of constants back into their names.

/// A family of constants, such as the error codes or the memory flags.
#[derive(Clone, Copy, Debug)]
pub struct Names(pub &'static [(i64, &'static str)]);

impl Names {
    /// The name of `value`; where two names share it, the preferred one.
    pub fn name(&self, value: impl Into<i64>) -> Option<&'static str> {
        let value = value.into();
        self.0.iter().find(|entry| entry.0 == value).map(|entry| entry.1)
    }

    /// The name of `value`, or the number if it has none.
    pub fn describe(&self, value: impl Into<i64>) -> String {
        let value = value.into();
        match self.name(value) {
            Some(name) => name.to_owned(),
            None if value < 0 => value.to_string(),
            None => format!("{value:#x}"),
        }
    }

    /// A bit field as C would spell it: `CL_MAP_READ | CL_MAP_WRITE | 0x80`.
    pub fn describe_flags(&self, flags: u64) -> String {
        if flags == 0 {
            return "0".to_owned();
        }
        if let Some(name) = self.name(flags as i64) {
            return name.to_owned();
        }
        let mut parts = Vec::new();
        let mut unnamed = flags;
        for &(bit, name) in self.0 {
            if bit.count_ones() == 1 && unnamed & bit as u64 != 0 {
                unnamed &= !(bit as u64);
                parts.push(name.to_owned());
            }
        }
        if unnamed != 0 {
            parts.push(format!("{unnamed:#x}"));
        }
        parts.join(" | ")
    }
}
