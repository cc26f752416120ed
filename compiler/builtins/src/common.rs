//! The common functions, and those that integers share with them.

use std::f64::consts::PI;

use crate::catalog::{Builtin, FLOATS, NUMBERS};

pub fn lookup(name: &str) -> Option<Builtin> {
    Some(match name {
        "max" => Builtin::binary(NUMBERS, "T T T, T T S", |x, y| y.max(x)),
        "min" => Builtin::binary(NUMBERS, "T T T, T T S", |x, y| y.min(x)),
        "clamp" => Builtin::ternary(NUMBERS, "T T T T, T T S S", |x, low, high| x.clamp(low, high)),
        "degrees" => Builtin::unary(FLOATS, |x| x * (180.0 / PI)),
        "radians" => Builtin::unary(FLOATS, |x| x * (PI / 180.0)),
        "mix" => Builtin::ternary(FLOATS, "T T T T, T T T S", |x, y, a| (y - x).mad(a, x)),
        "step" => Builtin::binary(FLOATS, "T T T, T S T", |edge, x| {
            x.constant(1.0).unless(x.lt(edge), 0.0)
        }),
        "smoothstep" => Builtin::ternary(FLOATS, "T T T T, T S S T", |low, high, x| {
            let t = ((x - low) / (high - low)).clamp(0.0, 1.0);
            t * t * t.mad(-2.0, 3.0)
        }),
        "sign" => Builtin::unary(FLOATS, |x| {
            x.constant(1.0).times_sign_of(x).unless(x.eq(0.0), x).unless(x.is_nan(), 0.0)
        }),
        _ => return None,
    })
}
