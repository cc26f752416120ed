//! Pitched regions of memory.

use cloison_api::values_of;
use serde::{Deserialize, Serialize};

use super::Bytes;

/// Rows of bytes, in slices. A buffer range is one row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub row_bytes: usize,
    pub rows: usize,
    pub slices: usize,
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Layout {
    pub fn linear(size: usize) -> Self {
        Self { row_bytes: size, rows: 1, slices: 1, row_pitch: size, slice_pitch: size }
    }

    /// A pitch of zero stands for the smallest. `None` if the region is empty, if rows or slices
    /// would overlap, or if it is larger than memory.
    pub fn new(region: [usize; 3], row_pitch: usize, slice_pitch: usize) -> Option<Self> {
        let [row_bytes, rows, slices] = region;
        let at_least = |pitch, least| match pitch {
            0 => Some(least),
            _ => (pitch >= least).then_some(pitch),
        };
        let row_pitch = at_least(row_pitch, row_bytes)?;
        let slice_pitch = at_least(slice_pitch, row_pitch.checked_mul(rows)?)?;
        let fits = isize::try_from(slice_pitch.checked_mul(slices)?).is_ok();
        (fits && !region.contains(&0)).then_some(Self {
            row_bytes,
            rows,
            slices,
            row_pitch,
            slice_pitch,
        })
    }

    /// The same region without gaps.
    pub fn packed(self) -> Self {
        Self { row_pitch: self.row_bytes, slice_pitch: self.row_bytes * self.rows, ..self }
    }

    /// The same region with the row and slice pitches that `clEnqueueMapImage` gave, if any.
    pub fn with_pitches_in(self, outputs: &[Bytes]) -> Self {
        let pitch = |index: usize| {
            let pitch = outputs.get(index).and_then(|bytes| values_of::<usize>(&bytes.0).next());
            pitch.filter(|&pitch| pitch != 0)
        };
        let row_pitch = pitch(0).unwrap_or(self.row_bytes);
        let slice_pitch = pitch(1).unwrap_or(row_pitch.saturating_mul(self.rows));
        Self { row_pitch, slice_pitch, ..self }
    }

    /// The distance from the first byte to just past the last.
    pub fn span(self) -> usize {
        (self.slices - 1) * self.slice_pitch + (self.rows - 1) * self.row_pitch + self.row_bytes
    }

    /// The offset of the byte, row and slice in `origin`.
    pub fn offset_of(self, origin: [usize; 3]) -> Option<usize> {
        let rows = origin[1].checked_mul(self.row_pitch)?;
        origin[2].checked_mul(self.slice_pitch)?.checked_add(rows)?.checked_add(origin[0])
    }

    /// Copies this region at `from` to `to`, which has the pitches of `to_layout`. Gaps are left
    /// alone.
    ///
    /// # Safety
    /// Both regions are mapped, and they are the same or do not overlap.
    pub unsafe fn copy(self, from: *const u8, to: *mut u8, to_layout: Self) {
        if from == to {
            return;
        }
        let to_layout =
            Self { row_pitch: to_layout.row_pitch, slice_pitch: to_layout.slice_pitch, ..self };
        // SAFETY: the caller's promise; each piece lies in both regions.
        unsafe {
            if self == to_layout && self == self.packed() {
                return copy_in_parallel(from as usize, to as usize, self.span());
            }
            for slice in 0..self.slices {
                for row in 0..self.rows {
                    let offset = |it: Self| slice * it.slice_pitch + row * it.row_pitch;
                    to.add(offset(to_layout)).copy_from(from.add(offset(self)), self.row_bytes);
                }
            }
        }
    }
}

/// One core cannot fill the memory bus, and a thread costs little beside this many bytes.
const BYTES_FOR_A_THREAD: usize = 8 << 20;

/// # Safety
/// As for `ptr::copy_nonoverlapping`.
unsafe fn copy_in_parallel(from: usize, to: usize, size: usize) {
    let pieces = size.div_ceil(BYTES_FOR_A_THREAD);
    let share = size.div_ceil(crate::threads::useful(pieces)).max(1);
    let _ = crate::threads::share_out(size.div_ceil(share), |index| {
        let start = index * share;
        // SAFETY: the caller's promise; the shares are disjoint parts of the range.
        unsafe {
            std::ptr::copy(
                (from + start) as *const u8,
                (to + start) as *mut u8,
                share.min(size - start),
            );
        }
        Ok(())
    });
}
