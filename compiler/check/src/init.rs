//! Which bytes of a buffer have been given a value.
//!
//! Any thread may mark bytes, with no lock. A count of the unwritten ones makes every question trivial
//! once the buffer is complete, as most soon are.
//!
//! A kernel may compute on a buffer's padding, and store the results in more padding. That is a fault
//! only if somebody reads them, so the finding waits here as a [`Suspicion`].

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Finding, Rule};

/// A bit for each byte. It lives as long as its buffer, and whatever writes the buffer marks it.
pub struct InitTracker {
    bits: Vec<AtomicU64>,
    unwritten: AtomicU64,
    size: u64,
    waiting: Mutex<Vec<Waiting>>,
}

/// A finding that holds only if the host reads what the launch has stored.
pub struct Suspicion {
    pub(crate) finding: Finding,
    pub(crate) buffer: Arc<InitTracker>,
    /// Marks the bytes in question.
    pub(crate) bytes: Arc<InitTracker>,
}

struct Waiting {
    bytes: Arc<InitTracker>,
    report: Box<dyn FnOnce() + Send>,
}

impl Suspicion {
    /// What to say once the host has read the bytes.
    pub fn confirmed(&self) -> Finding {
        let message = format!("{}. The host then reads it", self.finding.message);
        Finding { message, ..self.finding.clone() }
    }

    /// What to say where the host's reads cannot be seen.
    pub fn unconfirmed(self) -> Finding {
        let message = format!("{}. That is a fault unless it is padding", self.finding.message);
        Finding { rule: Rule::PossiblyUninitialised, message, ..self.finding }
    }

    /// Has `report` called by the first [`InitTracker::note_read`] of its bytes.
    pub fn when_read(self, report: impl FnOnce() + Send + 'static) {
        self.buffer.waiting().push(Waiting { bytes: self.bytes, report: Box::new(report) });
    }
}

impl InitTracker {
    /// Nothing is written yet. `None` if there is no memory for it.
    pub fn new(size: u64) -> Option<Self> {
        // Zero pages cost nothing until they are marked, and much of a buffer may never be.
        let bits = bytemuck::try_zeroed_vec(usize::try_from(size.div_ceil(64)).ok()?).ok()?;
        Some(Self { bits, unwritten: size.into(), ..Self::complete(size) })
    }

    /// Everything is written already, so it needs no bits.
    pub fn complete(size: u64) -> Self {
        Self { bits: Vec::new(), unwritten: 0.into(), size, waiting: Mutex::default() }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_under_suspicion(&self) -> bool {
        !self.waiting().is_empty()
    }

    /// The host has read these bytes, which confirms the suspicions about any of them.
    pub fn note_read(&self, bytes: Range<u64>) {
        self.take_waiting(bytes).into_iter().for_each(|it| (it.report)());
    }

    /// These bytes may have new values, which ends the suspicions about any of them.
    pub fn note_overwritten(&self, bytes: Range<u64>) {
        self.take_waiting(bytes);
    }

    fn take_waiting(&self, bytes: Range<u64>) -> Vec<Waiting> {
        self.waiting().extract_if(.., |it| !it.bytes.has_none_of(bytes.clone())).collect()
    }

    pub(crate) fn first_marked(&self) -> Option<u64> {
        let mut words = self.bits.iter().map(|word| word.load(Relaxed)).zip(0..);
        words
            .find(|it| it.0 != 0)
            .map(|(word, index)| index * 64 + u64::from(word.trailing_zeros()))
    }

    #[inline]
    pub fn mark(&self, bytes: Range<u64>) {
        if self.is_complete() {
            return;
        }
        let gaps = self.words(bytes).filter(|(word, mask)| mask & !word.load(Relaxed) != 0);
        let filled = gaps.map(|(word, mask)| (mask & !word.fetch_or(mask, Relaxed)).count_ones());
        let count: u64 = filled.map(u64::from).sum();
        if count > 0 {
            self.unwritten.fetch_sub(count, Relaxed);
        }
    }

    /// From `start` on, marks the bytes that are marked in this range of `source`.
    pub fn mark_like(&self, start: u64, source: &Self, bytes: Range<u64>) {
        let length = bytes.end - bytes.start;
        if source.has_all_of(bytes.clone()) {
            self.mark(start..start + length);
        } else if !source.has_none_of(bytes.clone()) {
            let middle = bytes.start + length / 2;
            self.mark_like(start, source, bytes.start..middle);
            self.mark_like(start + length / 2, source, middle..bytes.end);
        }
    }

    pub(crate) fn forget(&self, bytes: Range<u64>) {
        for (word, mask) in self.words(bytes) {
            let lost = mask & word.fetch_and(!mask, Relaxed);
            self.unwritten.fetch_add(lost.count_ones().into(), Relaxed);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.bits.iter_mut().for_each(|word| *word.get_mut() = 0);
        self.unwritten = self.size.into();
    }

    #[inline]
    pub fn is_complete(&self) -> bool {
        self.unwritten.load(Relaxed) == 0
    }

    #[inline]
    pub(crate) fn has_all_of(&self, bytes: Range<u64>) -> bool {
        self.is_complete() || self.words(bytes).all(|(word, mask)| !word.load(Relaxed) & mask == 0)
    }

    pub(crate) fn has_none_of(&self, bytes: Range<u64>) -> bool {
        !self.is_complete() && self.words(bytes).all(|(word, mask)| word.load(Relaxed) & mask == 0)
    }

    /// The words that hold a range's bits, each with the mask of those bits.
    #[inline]
    fn words(&self, Range { start, end }: Range<u64>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let end = end.min(self.size);
        let below = |byte: u64, word: u64| {
            !u64::MAX.unbounded_shl(byte.saturating_sub(word * 64).min(64) as u32)
        };
        (start / 64..end.div_ceil(64))
            .map(move |word| (&self.bits[word as usize], below(end, word) & !below(start, word)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(tracker: &InitTracker) -> Vec<bool> {
        (0..tracker.size).map(|byte| tracker.has_all_of(byte..byte + 1)).collect()
    }

    #[test]
    fn it_agrees_with_a_flag_for_each_byte() {
        let mut completed = 0;
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let size = random.u64(1..200);
            let (tracker, mut model) =
                (InitTracker::new(size).unwrap(), vec![false; size as usize]);
            for _ in 0..20 {
                let start = random.u64(..size).saturating_sub(20);
                let bytes = start..(random.u64(start..size) + 20).min(size);
                let flags = &mut model[bytes.start as usize..bytes.end as usize];
                assert_eq!(tracker.has_all_of(bytes.clone()), !flags.contains(&false));
                assert_eq!(tracker.has_none_of(bytes.clone()), !flags.contains(&true));
                let writes = random.u8(..4) > 0;
                flags.fill(writes);
                if writes {
                    tracker.mark(bytes)
                } else {
                    tracker.forget(bytes)
                }
                assert_eq!(tracker.is_complete(), !model.contains(&false));
                completed += usize::from(tracker.is_complete());
            }
            assert_eq!(marked(&tracker), model, "seed {seed}");
        }
        assert!(completed > 100);
    }

    #[test]
    fn a_copy_carries_the_gaps_along() {
        let [source, target] = [100, 100].map(|size| InitTracker::new(size).unwrap());
        [3..10, 60..70].into_iter().for_each(|bytes| source.mark(bytes));
        target.mark_like(20, &source, 5..65);
        let expected = (0..100).map(|byte| (20..25).contains(&byte) || (75..80).contains(&byte));
        assert_eq!(marked(&target), expected.collect::<Vec<_>>());
    }
}
