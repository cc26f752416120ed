//! Inverse trigonometric functions, in radians or in half turns.

use std::f64::consts::FRAC_1_PI;

use super::coefficients::{ASIN, ATAN, PI};
use crate::emit::Val;

#[derive(Clone, Copy)]
pub enum Unit {
    Radians,
    HalfTurns,
}

impl Unit {
    fn of_radians(self, angle: Val) -> Val {
        match self {
            Self::Radians => angle,
            Self::HalfTurns => angle * FRAC_1_PI,
        }
    }

    /// `half_turns π - angle`
    fn complement(self, half_turns: f64, angle: Val) -> Val {
        match self {
            Self::Radians => {
                let [high, low] = [0, 1].map(|part| half_turns * angle.entry(&PI, part));
                high - (angle - low)
            }
            Self::HalfTurns => half_turns - angle,
        }
    }
}

/// Whether `|x|` is above 1/2, and `acos|x|` if so or else `asin|x|`.
fn smaller_arc(x: Val, unit: Unit) -> (Val, Val) {
    let a = x.abs();
    let is_steep = a.gt(0.5);
    let square = is_steep.select(a.mad(-0.5, 0.5), a * a);
    let s = is_steep.select(square.sqrt() * 2.0, a);
    (is_steep, unit.of_radians((square * square.polynomial(&ASIN)).mad(s, s)))
}

pub fn asin(x: Val, unit: Unit) -> Val {
    let (is_steep, arc) = smaller_arc(x, unit);
    arc.unless(is_steep, unit.complement(0.5, arc)).times_sign_of(x)
}

pub fn acos(x: Val, unit: Unit) -> Val {
    let (is_steep, arc) = smaller_arc(x, unit);
    let steep = arc.unless(x.lt(0.0), unit.complement(1.0, arc));
    is_steep.select(steep, unit.complement(0.5, arc.times_sign_of(x)))
}

/// The arc tangent of `ratio`, which is at most 1, or if `is_steep` of its reciprocal.
fn first_quadrant<'a>(ratio: Val<'a>, is_steep: Val<'a>, unit: Unit) -> Val<'a> {
    let arc = unit.of_radians(ratio.odd_polynomial(&ATAN));
    // Programs take 4 atan(1) for π.
    let arc = arc.unless(ratio.eq(1.0), unit.complement(0.25, ratio.constant(0.0)));
    arc.unless(is_steep, unit.complement(0.5, arc))
}

pub fn atan(x: Val, unit: Unit) -> Val {
    let (a, is_steep) = (x.abs(), x.abs().gt(1.0));
    first_quadrant(a.unless(is_steep, 1.0 / a), is_steep, unit).times_sign_of(x)
}

pub fn atan2<'a>(y: Val<'a>, x: Val<'a>, unit: Unit) -> Val<'a> {
    let (rise, run) = (y.abs(), x.abs());
    // These operand orders carry a NaN on either side into the quotient.
    let ratio = run.min(rise) / rise.max(run);
    // That leaves 0 / 0, which counts as 0, and ∞ / ∞, which counts as 1.
    let ratio = ratio.unless(rise.eq(run), rise.eq(0.0).select(rise, 1.0));
    let arc = first_quadrant(ratio, rise.gt(run), unit);
    arc.unless(x.is_negative(), unit.complement(1.0, arc)).times_sign_of(y)
}
