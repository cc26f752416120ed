//! Boxes of bytes inside buffers.

use cloison_api::*;

use super::require;
use crate::raw::transfer::Place;

/// A box whose every byte has an offset that fits a `usize`.
#[derive(Clone, Copy, Debug)]
pub struct Rect {
    start: usize,
    /// Just past its last byte.
    pub end: usize,
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Rect {
    /// The first coordinate counts bytes. A pitch of 0 stands for the tightest.
    pub fn new(origin: [usize; 3], region: [usize; 3], pitches: [usize; 2]) -> ClResult<Self> {
        let or_tight = |pitch, tight| if pitch == 0 { tight } else { pitch };
        let checked = || {
            let row_pitch = or_tight(pitches[0], region[0]);
            let slice = row_pitch.checked_mul(region[1])?;
            let slice_pitch = or_tight(pitches[1], slice);
            let offset = |[x, y, z]: [usize; 3]| {
                x.checked_add(y.checked_mul(row_pitch)?)?.checked_add(z.checked_mul(slice_pitch)?)
            };
            let start = offset(origin)?;
            let last = [region[0], region[1].checked_sub(1)?, region[2].checked_sub(1)?];
            let end = start.checked_add(offset(last)?)?;
            let valid = region[0] != 0 && row_pitch >= region[0] && slice_pitch >= slice;
            valid.then_some(Self { start, end, row_pitch, slice_pitch })
        };
        checked().ok_or(ClError(CL_INVALID_VALUE))
    }

    /// The stricter form that the rectangular buffer commands take.
    pub fn with_whole_rows(self) -> ClResult<Self> {
        require(self.slice_pitch.is_multiple_of(self.row_pitch), CL_INVALID_VALUE)?;
        Ok(self)
    }

    /// Where it lies in memory that starts at `base`.
    pub fn at(&self, base: usize) -> Place {
        let address = base.wrapping_add(self.start);
        Place { address, row_pitch: self.row_pitch, slice_pitch: self.slice_pitch }
    }
}

/// Whether two boxes of the same size share a byte. The rows of each lie in rising order.
pub fn overlap(a: Place, b: Place, region: [usize; 3]) -> bool {
    let [bytes, rows, slices] = region;
    let row = |place: Place, index: usize| {
        place.address + index % rows * place.row_pitch + index / rows * place.slice_pitch
    };
    let count = rows * slices;
    if row(a, count - 1) + bytes <= b.address || row(b, count - 1) + bytes <= a.address {
        return false;
    }
    let (mut in_a, mut in_b) = (0, 0);
    while in_a < count && in_b < count {
        let (start_a, start_b) = (row(a, in_a), row(b, in_b));
        if start_a.abs_diff(start_b) < bytes {
            return true;
        }
        *(if start_a < start_b { &mut in_a } else { &mut in_b }) += 1;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes_of(place: Place, [width, rows, slices]: [usize; 3]) -> Vec<usize> {
        let starts = (0..slices).flat_map(|z| {
            (0..rows).map(move |y| place.address + y * place.row_pitch + z * place.slice_pitch)
        });
        starts.flat_map(|start| start..start + width).collect()
    }

    #[test]
    fn overlap_agrees_with_comparing_every_byte() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut overlapping = 0;
        for _ in 0..5000 {
            let region = [random.usize(1..4), random.usize(1..4), random.usize(1..4)];
            let [a, b] = [(); 2].map(|()| {
                let row_pitch = region[0] + random.usize(0..5);
                let slice_pitch = row_pitch * (region[1] + random.usize(0..3));
                Place { address: random.usize(0..40), row_pitch, slice_pitch }
            });
            let expected = bytes_of(a, region).iter().any(|it| bytes_of(b, region).contains(it));
            assert_eq!(overlap(a, b, region), expected, "{a:?} {b:?} {region:?}");
            overlapping += usize::from(expected);
        }
        assert!((1000..4000).contains(&overlapping));
    }

    #[test]
    fn offsets_that_wrap_are_refused() {
        assert!(Rect::new([0, usize::MAX / 4, 0], [8, 1, 1], [0, 0]).is_err());
        assert!(Rect::new([usize::MAX, 0, 0], [1, 1, 1], [0, 0]).is_err());
        assert_eq!(Rect::new([1, 1, 1], [2, 2, 2], [4, 16]).unwrap().end, 21 + 16 + 4 + 2);
    }
}
