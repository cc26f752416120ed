//! The last write and a read of each word of shared memory.
//!
//! Work-groups run one after another, and each stretch of one between barriers gets the next
//! number. Two accesses race if they are in one stretch but not by one work-item, or in different
//! groups, whatever the order in which they happened to run.

use rustc_hash::FxHashMap;

const PAGE: u64 = 1024;
const WORD: u64 = 4;

/// An access. Stretch 0 means that there was none.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub stretch: u32,
    /// Past the range of this type, the site is not named.
    pub site: u16,
    /// The local linear id, below the flags.
    bits: u16,
}

impl Record {
    const ATOMIC: u16 = 1 << 15;
    /// Other work-items did the same in this stretch.
    const SEVERAL: u16 = 1 << 14;
    const POISON: u16 = 1 << 13;

    pub fn new(stretch: u32, site: u64, member: u64, is_atomic: bool, is_poison: bool) -> Self {
        let flags = (u16::from(is_atomic) * Self::ATOMIC) | (u16::from(is_poison) * Self::POISON);
        Self { stretch, site: site.try_into().unwrap_or(0), bits: member as u16 | flags }
    }

    pub fn member(self) -> u64 {
        u64::from(self.bits) % (1 << crate::ITEM_BITS)
    }

    fn has(self, flag: u16) -> bool {
        self.bits & flag != 0
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Record,
    /// A hash of what was written, or 0 if that is unknown.
    value: u32,
    read: Record,
}

pub struct Visit {
    pub record: Record,
    /// For a write, the hash of its value.
    pub written: Option<u32>,
    /// The first stretch of the group in hand.
    pub group_start: u32,
    /// Each group has memory of its own there.
    pub is_local: bool,
}

#[derive(Default)]
pub struct Outcome {
    /// An access that it races with, and whether that wrote.
    pub rival: Option<(Record, bool)>,
    /// Whether this group had written a value to any of the bytes.
    pub was_written: bool,
}

/// A page has a cell for each word, until an access splits a word; then it has one for each byte.
#[derive(Default)]
pub struct Shadow(FxHashMap<u64, Vec<Cell>>);

impl Shadow {
    pub fn visit(&mut self, mut address: u64, length: u64, visit: &Visit) -> Outcome {
        let (end, mut outcome) = (address.saturating_add(length), Outcome::default());
        while address < end {
            let (first, count) = (address % PAGE, (end - address).min(PAGE - address % PAGE));
            let cells = self
                .0
                .entry(address / PAGE)
                .or_insert_with(|| vec![Cell::default(); (PAGE / WORD) as usize]);
            if (first | count) % WORD != 0 && cells.len() < PAGE as usize {
                *cells = cells.iter().flat_map(|&cell| [cell; WORD as usize]).collect();
            }
            let shift = if cells.len() < PAGE as usize { WORD.ilog2() } else { 0 };
            for cell in &mut cells[(first >> shift) as usize..((first + count) >> shift) as usize] {
                cell.visit(visit, &mut outcome);
            }
            address += count;
        }
        outcome
    }
}

impl Cell {
    #[inline]
    fn visit(&mut self, visit: &Visit, outcome: &mut Outcome) {
        let new = visit.record;
        let is_of_another_group =
            |old: Record| !visit.is_local && (1..visit.group_start).contains(&old.stretch);
        let is_unordered = |old: Record| {
            is_of_another_group(old)
                || (old.stretch == new.stretch
                    && (old.member() != new.member() || old.has(Record::SEVERAL)))
        };
        let races = |old: Record| {
            is_unordered(old) && !(old.has(Record::ATOMIC) && new.has(Record::ATOMIC))
        };
        outcome.was_written |=
            self.write.stretch >= visit.group_start && !self.write.has(Record::POISON);
        // Writing the same value twice is harmless, and common.
        let repeats = visit.written.is_some_and(|value| value != 0 && value == self.value);
        if races(self.write) && !repeats {
            outcome.rival = Some((self.write, true));
        }
        let Some(value) = visit.written else {
            // The read that is kept is the one that a later write is likeliest to race with.
            match is_unordered(self.read) {
                true if new.has(Record::ATOMIC) || self.read.has(Record::ATOMIC) => {}
                true => self.read.bits |= Record::SEVERAL,
                false => self.read = new,
            }
            return;
        };
        if races(self.read) {
            outcome.rival.get_or_insert((self.read, false));
        }
        (self.write, self.value) = (new, value);
    }
}
