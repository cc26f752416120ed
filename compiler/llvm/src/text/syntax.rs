//! How LLVM spells types and constants.

use std::fmt::{self, Display, Formatter};

use cloison_ir::{Scalar, Type};

pub struct Spelled(pub Type);

impl Display for Spelled {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            ty if ty.is_void() => f.write_str("void"),
            ty if ty.is_vector() => write!(f, "<{} x {}>", ty.lanes, Spelled(ty.lane())),
            Type::F32 => f.write_str("float"),
            Type::F64 => f.write_str("double"),
            Type::PTR => f.write_str("ptr"),
            ty => write!(f, "i{}", ty.scalar.bits()),
        }
    }
}

/// A type as part of an intrinsic's name.
pub struct Mangled(pub Type);

impl Display for Mangled {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.0.is_vector() {
            write!(f, "v{}", self.0.lanes)?;
        }
        match self.0.scalar {
            Scalar::Ptr => f.write_str("p0"),
            scalar => write!(f, "{}{}", if scalar.is_float() { 'f' } else { 'i' }, scalar.bits()),
        }
    }
}

/// A value or a constant. It displays with its type.
#[derive(Clone)]
pub struct Operand {
    pub ty: Type,
    pub name: String,
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Spelled(self.ty), self.name)
    }
}

impl Operand {
    pub fn constant(ty: Type, lanes: &[u64]) -> Self {
        let (lanes, bits) = (&lanes[..usize::from(ty.lanes)], lanes[0] & ty.scalar.mask());
        let name = match ty.scalar {
            _ if lanes.iter().all(|&lane| lane == 0) => "zeroinitializer".into(),
            _ if ty.is_vector() => {
                format!("<{}>", list(lanes.iter().map(|&lane| Self::constant(ty.lane(), &[lane]))))
            }
            Scalar::Ptr => format!("inttoptr (i64 {} to ptr)", bits as i64),
            Scalar::F32 => format!("0x{:016X}", double_bits(bits as u32)),
            Scalar::F64 => format!("0x{bits:016X}"),
            scalar => scalar.sign_extend(bits).to_string(),
        };
        Self { ty, name }
    }

    pub fn uniform(ty: Type, bits: u64) -> Self {
        Self::constant(ty, &[bits; cloison_ir::MAX_LANES])
    }

    pub fn poison(ty: Type) -> Self {
        Self { ty, name: "poison".into() }
    }
}

/// A `float` is written as the `double` of the same value; a NaN must keep its bits.
fn double_bits(bits: u32) -> u64 {
    match f32::from_bits(bits) {
        number if number.is_nan() => {
            u64::from(bits >> 31) << 63 | 0x7ff << 52 | u64::from(bits & 0x7f_ffff) << 29
        }
        number => f64::from(number).to_bits(),
    }
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    use fmt::Write;
    let mut text = String::new();
    for item in items {
        let separator = if text.is_empty() { "" } else { ", " };
        let _ = write!(text, "{separator}{item}");
    }
    text
}
