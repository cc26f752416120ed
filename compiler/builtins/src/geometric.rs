//! Geometric functions.

use crate::catalog::{Builtin, FIXED, FLOATS, SINGLES, Types};
use crate::emit::Val;
use crate::integer;
use crate::math::unit_scales;

const POINTS: Types = FLOATS.widths(&[1, 2, 3, 4]);
const FAST_POINTS: Types = SINGLES.widths(POINTS.widths);

pub fn lookup(name: &str) -> Option<Builtin> {
    Some(match name {
        "dot" => Builtin::binary(POINTS, "S T T", dot)
            .and(FIXED, "uint uchar4 uchar4, int char4 char4, int uchar4 char4, int char4 uchar4"),
        "cross" => Builtin::binary(FLOATS.widths(&[3, 4]), "T T T", cross),
        "length" => Builtin::formula(POINTS, "S T", |args| length(args[0])),
        "distance" => Builtin::binary(POINTS, "S T T", |p, q| length(p - q)),
        "normalize" => Builtin::unary(POINTS, normalize),
        "fast_length" => Builtin::formula(FAST_POINTS, "S T", |args| fast_length(args[0])),
        "fast_distance" => Builtin::binary(FAST_POINTS, "S T T", |p, q| fast_length(p - q)),
        "fast_normalize" => Builtin::unary(FAST_POINTS, fast_normalize),
        _ => return None,
    })
}

fn dot<'a>(p: Val<'a>, q: Val<'a>) -> Val<'a> {
    if !p.elem().is_float() {
        return integer::dot(p, q);
    }
    (1..p.lanes()).fold(p.lane(0) * q.lane(0), |sum, i| p.lane(i).mad(q.lane(i), sum))
}

fn cross<'a>(p: Val<'a>, q: Val<'a>) -> Val<'a> {
    // Unfused, so that parallel vectors give exactly zero.
    let component = |axis: u8| {
        let (i, j) = ((axis + 1) % 3, (axis + 2) % 3);
        let value = p.lane(i) * q.lane(j) - p.lane(j) * q.lane(i);
        if axis < 3 { value } else { value.constant(0.0) }
    };
    p.emit.vector((0..p.lanes()).map(component))
}

fn fast_length(p: Val) -> Val {
    dot(p, p).sqrt()
}

fn fast_normalize(p: Val) -> Val {
    let square = dot(p, p);
    p * (1.0 / square.sqrt()).unless(square.eq(0.0), 1.0)
}

/// Whether a sum of squares has overflowed or lost bits to underflow.
fn is_out_of_range(square: Val) -> Val {
    square.lt(square.smallest_normal() / square.epsilon()) | square.eq(f64::INFINITY)
}

fn largest(p: Val) -> Val {
    p.abs().reduce(|a, b| a.max(b))
}

fn length(p: Val) -> Val {
    if p.lanes() == 1 {
        return p.abs();
    }
    if p.emit.options().fast_math {
        return fast_length(p);
    }
    let square = dot(p, p);
    p.emit.rarely(is_out_of_range(square), [square.sqrt()], || {
        let (down, up) = unit_scales(largest(p));
        [fast_length(p * down) * up]
    })[0]
}

fn normalize(p: Val) -> Val {
    if p.emit.options().fast_math {
        return fast_normalize(p);
    }
    let square = dot(p, p);
    let [p, square] = p.emit.rarely(is_out_of_range(square), [p, square], || {
        let largest = largest(p);
        let infinite_axes = p.is_infinite().to(p.elem()).times_sign_of(p);
        let p = (p * unit_scales(largest).0).unless(largest.eq(f64::INFINITY), infinite_axes);
        [p, dot(p, p).unless(largest.eq(0.0), 1.0)]
    });
    if p.lanes() == 1 { p / square.sqrt() } else { p * (1.0 / square.sqrt()) }
}
