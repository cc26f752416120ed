//! `__builtin_add_overflow`, `__builtin_addc` and their families.

use super::Parser;
use super::steps::Steps;
use crate::Elem;
use crate::diagnostics::Result;
use crate::token::{Tok, Token};
use crate::tree::ExprId;
use crate::types::TypeId;

#[derive(Clone, Copy)]
pub enum Overflow {
    /// `(a, b, &result)`, on operands of this type or else of any.
    Checked(Tok, Option<Elem>),
    /// `(a, b, carry, &carry)`
    Carrying(Tok, Elem),
}

/// `name` is what follows `__builtin_`.
pub fn named(name: &str) -> Option<Overflow> {
    let operations = [("add", Tok::Plus), ("sub", Tok::Minus), ("mul", Tok::Star)];
    let (operator, (sign, rest)) =
        operations.into_iter().find_map(|(it, operator)| Some((operator, name.split_once(it)?)))?;
    let carrying = |elem| (operator != Tok::Star).then_some(Overflow::Carrying(operator, elem));
    let operands = match (sign, rest) {
        ("", "_overflow") => None,
        ("s", "_overflow") => Some(Elem::Int),
        ("u", "_overflow") => Some(Elem::UInt),
        ("s", "l_overflow" | "ll_overflow") => Some(Elem::Long),
        ("u", "l_overflow" | "ll_overflow") => Some(Elem::ULong),
        ("", "cb") => return carrying(Elem::UChar),
        ("", "cs") => return carrying(Elem::UShort),
        ("", "c") => return carrying(Elem::UInt),
        ("", "cl" | "cll") => return carrying(Elem::ULong),
        _ => return None,
    };
    Some(Overflow::Checked(operator, operands))
}

/// An integer of 128 bits, as two kept `ulong`s.
#[derive(Clone, Copy)]
struct Wide {
    low: ExprId,
    high: ExprId,
}

impl Parser<'_> {
    /// From the parenthesis after the name.
    pub(super) fn overflow(&mut self, kind: Overflow, name: Token) -> Result<ExprId> {
        match kind {
            Overflow::Checked(operator, operands) => {
                let [mut a, mut b, pointer] = self.exact_arguments(name)?;
                if let Some(ty) = operands.map(TypeId::scalar) {
                    (a, b) = (self.implicit(a, ty)?, self.implicit(b, ty)?);
                }
                let target = self.unit.types.pointee(self.unit.ty(pointer)).map(|it| it.id);
                let are_integers = self.unit.ty(a).is_integer() && self.unit.ty(b).is_integer();
                let Some(target) =
                    target.filter(|&it| are_integers && it.is_integer() && it != TypeId::BOOL)
                else {
                    let function = self.text(name.symbol);
                    let message = format!("'{function}' takes two integers and a pointer to one");
                    return self.fail(name.pos, message);
                };
                let mut steps = Steps::new(self, name.pos);
                let (result, overflows) = steps.checked(a, operator, b, target)?;
                let store = steps.assignment(pointer, result)?;
                steps.run(store);
                let overflows = steps.parser.convert(overflows, TypeId::BOOL);
                Ok(steps.finish(overflows))
            }
            Overflow::Carrying(operator, elem) => {
                let ([a, b, carry, pointer], ty) =
                    (self.exact_arguments(name)?, TypeId::scalar(elem));
                let (a, b) = (self.implicit(a, ty)?, self.implicit(b, ty)?);
                let carry = self.implicit(carry, ty)?;
                let mut steps = Steps::new(self, name.pos);
                let (partial, first) = steps.checked(a, operator, b, ty)?;
                let (result, second) = steps.checked(partial, operator, carry, ty)?;
                let either = steps.binary(first, Tok::Pipe, second)?;
                let store = steps.assignment(pointer, either)?;
                steps.run(store);
                Ok(steps.finish(result))
            }
        }
    }
}

impl Steps<'_, '_> {
    /// The result wrapped to `ty`, and whether that differs from the exact one.
    fn checked(
        &mut self,
        a: ExprId,
        operator: Tok,
        b: ExprId,
        ty: TypeId,
    ) -> Result<(ExprId, ExprId)> {
        let types = [self.parser.unit.ty(a), self.parser.unit.ty(b), ty];
        let (a, b) = (self.widen(a)?, self.widen(b)?);
        let low = self.binary(a.low, operator, b.low)?;
        let low = self.keep(low)?;
        let result = self.parser.convert(low, ty);
        let stored = self.widen(result)?;
        let low_differs = self.binary(stored.low, Tok::Ne, low)?;
        if types.iter().all(|ty| ty.as_scalar() < Some(Elem::Long)) {
            return Ok((result, low_differs));
        }
        let high = self.high_half(a, operator, b, low)?;
        let high_differs = self.binary(stored.high, Tok::Ne, high)?;
        Ok((result, self.binary(low_differs, Tok::Pipe, high_differs)?))
    }

    fn high_half(&mut self, a: Wide, operator: Tok, b: Wide, low: ExprId) -> Result<ExprId> {
        if operator == Tok::Star {
            let mut sum = self.parser.builtin_call("mul_hi", vec![a.low, b.low], self.pos)?;
            for (x, y) in [(a.high, b.low), (a.low, b.high)] {
                let cross = self.binary(x, Tok::Star, y)?;
                sum = self.binary(sum, Tok::Plus, cross)?;
            }
            return Ok(sum);
        }
        let carry = match operator {
            Tok::Plus => self.binary(low, Tok::Lt, a.low)?,
            _ => self.binary(a.low, Tok::Lt, b.low)?,
        };
        let high = self.binary(a.high, operator, b.high)?;
        self.binary(high, operator, carry)
    }

    fn widen(&mut self, value: ExprId) -> Result<Wide> {
        let is_signed = self.parser.unit.lane_type(self.parser.unit.ty(value)).0.is_signed();
        let low = self.parser.convert(value, TypeId::ULONG);
        let low = self.keep(low)?;
        let high = if is_signed {
            let signed = self.parser.convert(low, TypeId::LONG);
            let top = self.parser.bits(63, TypeId::INT, self.pos);
            self.binary(signed, Tok::Shr, top)?
        } else {
            self.parser.bits(0, TypeId::INT, self.pos)
        };
        Ok(Wide { low, high: self.parser.convert(high, TypeId::ULONG) })
    }
}
