//! Machine code that is ready to load, and its stored form.

use crate::{Symbol, Target};

/// One function with its constants. It can run at any page boundary once its addresses are filled in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Artefact {
    pub(crate) image: Vec<u8>,
    pub(crate) entry: u32,
    pub(crate) stack_size: u32,
    /// Eight bytes at each offset hold an addend, to which the loader adds the target's address.
    pub(crate) addresses: Vec<(u32, Target)>,
}

/// Marks a stored [`Target`] as a symbol rather than an offset.
const IMPORTED: u32 = 1 << 31;

impl Artefact {
    /// The size of the function's stack frame. A small frame may be reported as zero.
    pub fn stack_size(&self) -> u32 {
        self.stack_size
    }

    /// The bytes of code and constants.
    pub fn size(&self) -> usize {
        self.image.len()
    }

    /// A form that only this build of the compiler reads back.
    pub fn to_bytes(&self) -> Vec<u8> {
        let addresses = self.addresses.iter().flat_map(|&(at, target)| match target {
            Target::Offset(offset) => [at, offset],
            Target::Symbol(symbol) => [at, IMPORTED | symbol.index()],
        });
        let header = [self.entry, self.stack_size, self.addresses.len() as u32];
        let words = header.into_iter().chain(addresses);
        words.flat_map(u32::to_le_bytes).chain(self.image.iter().copied()).collect()
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let mut word = || Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?));
        let (entry, stack_size, count) = (word()?, word()?, word()?);
        let address = |_| match (word()?, word()?) {
            (at, offset) if offset < IMPORTED => Some((at, Target::Offset(offset))),
            (at, index) => Some((at, Target::Symbol(Symbol::from_index(index - IMPORTED)?))),
        };
        let addresses = (0..count).map(address).collect::<Option<Vec<_>>>()?;
        let fits = |at: u32, size: usize| at as usize + size <= bytes.len();
        (fits(entry, 1) && addresses.iter().all(|&(at, _)| fits(at, 8))).then(|| Self {
            image: bytes.to_vec(),
            entry,
            stack_size,
            addresses,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_comes_back_whole_or_not_at_all() {
        let memset = Target::Symbol(Symbol::named("memset").unwrap());
        let addresses = vec![(0, Target::Offset(3)), (8, memset)];
        let artefact = Artefact { image: vec![7; 16], entry: 2, stack_size: 64, addresses };
        let bytes = artefact.to_bytes();
        assert_eq!(Artefact::from_bytes(&bytes), Some(artefact));
        for length in 0..bytes.len() {
            assert_eq!(Artefact::from_bytes(&bytes[..length]), None);
        }
    }
}
