//! What passes between the application and the helper. Both come from one build.
//!
//! The helper first sends [`Kind::Ready`] or [`Kind::Failure`], then answers each request with a
//! message of the same kind or a failure.

use std::io::{self, ErrorKind, Read, Write};

/// The name of the function in every module.
pub const FUNCTION: &str = "kernel";

/// The attribute group that a module uses, and the helper defines to name the processor to tune for.
pub const TUNING_GROUP: &str = "#1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// With the name of the library that was loaded.
    Ready,
    /// With the reason.
    Failure,
    /// A request with a module's text, or its answer.
    Object,
    Assembly,
}

#[derive(Debug)]
pub struct Message {
    pub kind: Kind,
    /// In an answer, the size of the function's stack frame, if it is large.
    pub stack_size: u32,
    pub bytes: Vec<u8>,
}

impl Message {
    pub fn new(kind: Kind, bytes: impl Into<Vec<u8>>) -> Self {
        Self { kind, stack_size: 0, bytes: bytes.into() }
    }

    pub fn send(&self, mut channel: impl Write) -> io::Result<()> {
        let length = u32::try_from(self.bytes.len()).map_err(|_| ErrorKind::InvalidInput)?;
        let header = [self.kind as u32, self.stack_size, length].map(u32::to_le_bytes);
        channel.write_all(header.as_flattened())?;
        channel.write_all(&self.bytes)
    }

    pub fn receive(mut channel: impl Read) -> io::Result<Self> {
        let mut header = [[0; 4]; 3];
        channel.read_exact(header.as_flattened_mut())?;
        let [kind, stack_size, length] = header.map(u32::from_le_bytes);
        let kinds = [Kind::Ready, Kind::Failure, Kind::Object, Kind::Assembly];
        let kind = *kinds.get(kind as usize).ok_or(ErrorKind::InvalidData)?;
        let mut bytes = Vec::new();
        if channel.take(length.into()).read_to_end(&mut bytes)? != length as usize {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { kind, stack_size, bytes })
    }
}
