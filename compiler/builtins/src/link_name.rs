//! Finds the overload that a declaration such as `vload4(ulong,global float*)` means.

use cloison_clc::{Elem, Param, Pointee, Signature};
use cloison_ir::{Function, ImageAccess, ImageKind, Space, Type};

use crate::emit::pointer;

pub fn parse(link_name: &str) -> Option<(&str, Vec<Param>)> {
    let (name, list) = link_name.strip_suffix(')')?.split_once('(')?;
    Some((name, list.split_terminator(',').map(param).collect::<Option<_>>()?))
}

fn param(text: &str) -> Option<Param> {
    let (qualifier, name) = text.split_once(' ').unwrap_or(("", text));
    if let Some(target) = name.strip_suffix('*') {
        let space = Space::ALL.into_iter().find(|&space| space.keyword() == qualifier)?;
        return Some(pointer(space, pointee(target)?));
    }
    if let Some(kind) = ImageKind::from_type_name(name) {
        let access = ImageAccess::ALL.into_iter().find(|&access| access.keyword() == qualifier);
        return Some(Param::Image(kind, access.unwrap_or(ImageAccess::ReadOnly)));
    }
    match text {
        "sampler_t" => Some(Param::Sampler),
        "event_t" => Some(Param::Event),
        _ => Elem::parse(text).map(|(elem, lanes)| Param::Num(elem, lanes)),
    }
}

fn pointee(text: &str) -> Option<Pointee> {
    Some(match (text, text.strip_prefix("atomic_")) {
        ("void", _) => Pointee::Void,
        ("event_t", _) => Pointee::Event,
        (_, Some("flag")) => Pointee::Atomic(Elem::Int),
        (_, Some(name)) => Pointee::Atomic(Elem::parse(name)?.0),
        (_, None) => Elem::parse(text).map(|(elem, lanes)| Pointee::Num(elem, lanes))?,
    })
}

/// The overload that `given` names, with the address spaces and image access that `given` has.
///
/// SPIR-V's integers have no sign, so where no overload matches exactly, a scalar of either sign
/// will do.
pub fn select(
    mut overloads: Vec<Signature>,
    given: &[Param],
    declaration: &Function,
) -> Option<Signature> {
    let find = |exact: bool| {
        overloads.iter().position(|overload| {
            overload.params.len() == given.len()
                && overload.params.iter().zip(given).all(|(&a, &b)| matches(a, b, exact))
        })
    };
    let mut signature = overloads.swap_remove(find(true).or_else(|| find(false))?);
    for (param, &given) in signature.params.iter_mut().zip(given) {
        if matches!(given, Param::Pointer { .. } | Param::Image(..)) {
            *param = given;
        }
    }
    if signature.result == Param::Num(Elem::Bool, 1) && declaration.result == Type::I8 {
        signature.result = Param::Num(Elem::UChar, 1);
    }
    let types = signature.params.iter().map(|param| param.ir_type());
    let result_fits = declaration.result == signature.result.ir_type();
    (result_fits && types.eq(declaration.params.iter().copied())).then_some(signature)
}

fn matches(listed: Param, given: Param, exact: bool) -> bool {
    match (listed, given) {
        (Param::Pointer { to: a, .. }, Param::Pointer { to: b, .. }) => a == b,
        (Param::Image(a, _), Param::Image(b, _)) => a == b,
        (Param::Num(a, 1), Param::Num(b, 1)) if !exact && !a.is_float() && !b.is_float() => {
            a.scalar() == b.scalar()
        }
        _ => listed == given,
    }
}
