//! The storage of buffers, images and shared virtual memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cloison_os::pages::{HUGE_PAGE, HugePages};
use parking_lot::Mutex;

use crate::core::limits;

/// Smaller allocations are neither staggered nor counted against the machine's memory.
const LARGE: usize = 32 << 10;
/// Freed pages are kept up to these limits: a new mapping costs a fault and a clearing for each
/// page, which is as slow as the kernel that then fills it.
const SPARE_BYTES: usize = 256 << 20;
const SPARE_COUNT: usize = 8;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static SERIAL: AtomicUsize = AtomicUsize::new(0);
/// Only ever tried, so a fork cannot leave anyone waiting for it.
static SPARE: Mutex<Vec<HugePages>> = Mutex::new(Vec::new());

/// Bytes of unspecified value, aligned for every OpenCL type.
pub struct Allocation {
    address: usize,
    size: usize,
    _heap: Vec<u8>,
    pages: Option<HugePages>,
}

impl Allocation {
    pub fn new(size: usize) -> Option<Self> {
        Self::aligned(size, limits::BASE_ALIGN)
    }

    /// `align` is a power of two.
    pub fn aligned(size: usize, align: usize) -> Option<Self> {
        let align = align.max(limits::BASE_ALIGN);
        let stagger = if size < LARGE { 0 } else { stagger(size) };
        // The slack at the end forgives a kernel that reads one vector too far.
        let padded = size.checked_add(stagger + align + limits::BASE_ALIGN)?;
        let (mut heap, mut pages) = (Vec::<u8>::new(), None);
        let start = if size < HUGE_PAGE {
            heap.try_reserve_exact(padded).ok()?;
            heap.as_mut_ptr().expose_provenance()
        } else {
            pages.insert(huge_pages(padded)?).address()
        };
        let address = (start + stagger).next_multiple_of(align);
        let allocation = Self { address, size, _heap: heap, pages };
        // The system would promise more than it has, and kill the process later.
        let fits = size < LARGE || IN_USE.fetch_add(size, Relaxed) + size <= limits::memory();
        fits.then_some(allocation)
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.size >= LARGE {
            IN_USE.fetch_sub(self.size, Relaxed);
        }
        if let Some(pages) = self.pages.take().filter(|pages| pages.size() <= spare_limit())
            && let Some(mut spare) = SPARE.try_lock()
        {
            spare.push(pages);
            while spare.len() > SPARE_COUNT
                || spare.iter().map(HugePages::size).sum::<usize>() > spare_limit()
            {
                spare.remove(0);
            }
        }
    }
}

fn spare_limit() -> usize {
    SPARE_BYTES.min(limits::memory() / 16)
}

/// Gives the kept pages back to the system.
pub fn release_spare() {
    if let Some(mut spare) = SPARE.try_lock() {
        spare.clear();
    }
}

/// Kernels walk several buffers in step. If those started alike, the same index would fall in the
/// same cache set in each, and loads would be taken for reloads of recent stores.
fn stagger(size: usize) -> usize {
    let turn = SERIAL.fetch_add(1, Relaxed) % 16;
    let within_page = turn * 5 % 16 * 256 + 128;
    if size < HUGE_PAGE { within_page } else { within_page + turn * 4096 }
}

fn huge_pages(size: usize) -> Option<HugePages> {
    // A short tail stays on small pages. Rounding also makes equal requests equal again.
    let step = if size % HUGE_PAGE > HUGE_PAGE / 2 { HUGE_PAGE } else { 128 << 10 };
    let size = size.checked_next_multiple_of(step)?;
    let kept = SPARE.try_lock().and_then(|mut spare| {
        let suits = |pages: &HugePages| (size..=size + size / 8).contains(&pages.size());
        spare.iter().rposition(suits).map(|index| spare.remove(index))
    });
    kept.or_else(|| HugePages::new(size)).or_else(|| {
        release_spare();
        HugePages::new(size)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_buffers_are_aligned_and_start_in_different_cache_sets() {
        let buffers: Vec<_> = (0..4).map(|_| Allocation::new(4 << 20).unwrap()).collect();
        let mut starts: Vec<_> = buffers.iter().map(|it| it.address() % 4096).collect();
        assert!(starts.iter().all(|start| start % limits::BASE_ALIGN == 0));
        starts.sort_unstable();
        starts.dedup();
        assert_eq!(starts.len(), 4);
    }

    #[test]
    fn an_impossible_size_is_refused() {
        assert!(Allocation::new(usize::MAX - 7).is_none());
        assert!(Allocation::new(1 << 60).is_none());
    }
}
