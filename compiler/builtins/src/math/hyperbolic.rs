//! Hyperbolic functions and their inverses.

use std::f64::consts::LOG2_E;

use super::coefficients::{COSH, LN_2, SINH};
use super::exp::{Scale, expm1, near_one};
use super::log::{finite_log1p, log1p};
use crate::emit::Val;

/// `sinh|x|` and `cosh|x|`, by the addition formulas for `k ln 2 + r`, which need no division.
fn both(x: Val) -> (Val, Val) {
    let a = x.abs().at_most(x.by_precision(89.5, 710.5));
    let scale = Scale::near(a, LOG2_E);
    let r = scale.reduce(a, &LN_2);
    let (sinh_r, cosh_r) = (r.odd_polynomial(&SINH), near_one(r * r, &COSH));
    // Quarters of 2^k and 2^-k: the first stays finite, and the second normal.
    let up = scale.shifted(-2);
    let down = Scale::near(-scale.exponent.min(64.0), 1.0).shifted(-2);
    let (sinh_k, cosh_k) = (up - down, up + down);
    (sinh_k.fma(cosh_r, cosh_k * sinh_r) * 2.0, cosh_k.fma(cosh_r, sinh_k * sinh_r) * 2.0)
}

pub fn sinh(x: Val) -> Val {
    both(x).0.times_sign_of(x).unless(x.abs().lt(x.epsilon()), x)
}

pub fn cosh(x: Val) -> Val {
    both(x).1
}

pub fn tanh(x: Val) -> Val {
    let grown = expm1(x.abs().at_most(20.0) * 2.0);
    (grown / (grown + 2.0)).times_sign_of(x)
}

/// `log1p(excess)`, or `log(2a)` where `a` is so large that its square might overflow.
fn area<'a>(a: Val<'a>, excess: Val<'a>) -> Val<'a> {
    let is_large = a.gt(1.0 / a.epsilon());
    let doublings = is_large.select(a.constant(1.0), 0.0);
    a.lt(f64::INFINITY).select(finite_log1p(excess.unless(is_large, a), Some(doublings)), a)
}

pub fn asinh(x: Val) -> Val {
    let a = x.abs();
    area(a, a.mad(a / (a.mad(a, 1.0).sqrt() + 1.0), a)).times_sign_of(x)
}

pub fn acosh(x: Val) -> Val {
    let t = x - 1.0;
    area(x, t + t.mad(t, t + t).sqrt()).unless(x.lt(1.0), f64::NAN)
}

pub fn atanh(x: Val) -> Val {
    let a = x.abs();
    (log1p((a + a) / (1.0 - a)) * 0.5).times_sign_of(x)
}
