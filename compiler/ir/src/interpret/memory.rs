//! Objects far apart in a made-up address space, so that a stray access lands in none.

use std::ops::Range;

use super::{Fault, JUNK, Lanes};
use crate::{Scalar, Space, Type};

/// Further than any 32-bit index reaches, whatever it counts.
const SPACING_BITS: u32 = 40;
const MAX_OBJECT: u64 = 1 << 30;

struct Object {
    space: Space,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Memory {
    objects: Vec<Object>,
    released: Vec<usize>,
}

/// An object's index and an offset into it. Address 0 is in no object.
fn split(address: u64) -> (usize, u64) {
    (((address >> SPACING_BITS) as usize).wrapping_sub(1), address % (1 << SPACING_BITS))
}

impl Memory {
    /// The address of a new object in global memory.
    pub fn allocate(&mut self, bytes: impl Into<Vec<u8>>) -> u64 {
        self.insert(Space::Global, bytes.into())
    }

    /// The object at an address, from there to its end; empty if there is none.
    pub fn contents(&self, address: u64) -> &[u8] {
        let (index, offset) = split(address);
        self.objects.get(index).and_then(|o| o.bytes.get(offset as usize..)).unwrap_or_default()
    }

    pub fn bytes(&self, address: u64, length: u64) -> Result<&[u8], Fault> {
        let (index, range) = self.locate(address, length)?;
        Ok(&self.objects[index].bytes[range])
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        self.bytes_mut(address, bytes.len() as u64)?.copy_from_slice(bytes);
        Ok(())
    }

    pub(super) fn bytes_mut(&mut self, address: u64, length: u64) -> Result<&mut [u8], Fault> {
        let (index, range) = self.locate(address, length)?;
        match &mut self.objects[index] {
            Object { space: Space::Constant, .. } => Err(Fault::ReadOnly(address)),
            object => Ok(&mut object.bytes[range]),
        }
    }

    fn locate(&self, address: u64, length: u64) -> Result<(usize, Range<usize>), Fault> {
        let (index, offset) = split(address);
        match (self.objects.get(index), offset.checked_add(length)) {
            (Some(object), Some(end)) if end <= object.bytes.len() as u64 => {
                Ok((index, offset as usize..end as usize))
            }
            _ => Err(Fault::OutOfBounds { address, length }),
        }
    }

    pub(super) fn insert(&mut self, space: Space, bytes: Vec<u8>) -> u64 {
        let index = self.released.pop().unwrap_or(self.objects.len());
        match self.objects.get_mut(index) {
            Some(object) => *object = Object { space, bytes },
            None => self.objects.push(Object { space, bytes }),
        }
        (index as u64 + 1) << SPACING_BITS
    }

    /// A new object with no initial value.
    pub(super) fn reserve(&mut self, space: Space, size: u64) -> Result<u64, Fault> {
        if size > MAX_OBJECT {
            return Err(Fault::TooLarge(size));
        }
        Ok(self.insert(space, vec![JUNK as u8; size as usize]))
    }

    pub(super) fn release(&mut self, address: u64) {
        let (index, _) = split(address);
        self.objects[index].bytes = Vec::new();
        self.released.push(index);
    }

    pub(super) fn space_of(&self, address: u64) -> Space {
        self.objects.get(split(address).0).map_or(Space::Global, |object| object.space)
    }

    pub(super) fn load(&self, address: u64, scalar: Scalar) -> Result<u64, Fault> {
        Ok(from_bytes(self.bytes(address, scalar.bytes().into())?))
    }

    pub(super) fn store(&mut self, address: u64, scalar: Scalar, bits: u64) -> Result<(), Fault> {
        self.write(address, &bits.to_le_bytes()[..scalar.bytes() as usize])
    }
}

fn from_bytes(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

pub(super) fn lanes_from_bytes(ty: Type, bytes: &[u8]) -> Lanes {
    bytes.chunks_exact(ty.scalar.bytes() as usize).take(ty.lanes.into()).map(from_bytes).collect()
}

pub(super) fn lanes_to_bytes(scalar: Scalar, lanes: &[u64]) -> Vec<u8> {
    lanes
        .iter()
        .flat_map(|lane| lane.to_le_bytes().into_iter().take(scalar.bytes() as usize))
        .collect()
}
