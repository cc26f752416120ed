//! `__attribute__((…))` and `[[…]]`

use super::Parser;
use crate::Elem;
use crate::diagnostics::Result;
use crate::token::{Keyword, Tok, Token};

/// The greatest alignment that can be asked for.
const MAX_ALIGNMENT: i128 = 1 << 20;

#[derive(Clone, Default)]
pub struct Attributes {
    pub align: Option<u32>,
    pub is_packed: bool,
    pub is_overloadable: bool,
    pub is_weak: bool,
    /// Replaces the size of an integer type.
    pub integer_mode: Option<Elem>,
    pub vector_lanes: Option<u32>,
    pub vector_bytes: Option<u32>,
    pub required_local_size: Option<[u32; 3]>,
    /// Those that `CL_KERNEL_ATTRIBUTES` reports.
    pub of_kernel: Vec<String>,
}

enum Attribute {
    Aligned,
    Packed,
    Overloadable,
    Weak,
    Mode,
    ExtVectorType,
    VectorSize,
    RequiredSize,
    SizeHint,
    VectorHint,
    /// Changes no result.
    Hint,
}

fn without_underscores(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"__").and_then(|name| name.strip_suffix(b"__")).unwrap_or(name)
}

fn attribute_named(name: &[u8]) -> Option<Attribute> {
    const HINTS: &str = "always_inline artificial cold const convergent deprecated endian \
        fallthrough flatten format gnu_inline hot malloc may_alias maybe_unused nodebug nodiscard \
        noduplicate noinline nonnull noreturn nosvm nothrow opencl_unroll_hint optnone pure unused \
        used visibility warn_unused_result";
    let bare = without_underscores(name);
    Some(match bare {
        b"aligned" => Attribute::Aligned,
        b"packed" => Attribute::Packed,
        b"overloadable" => Attribute::Overloadable,
        b"mode" => Attribute::Mode,
        b"weak" => Attribute::Weak,
        b"ext_vector_type" => Attribute::ExtVectorType,
        b"vector_size" => Attribute::VectorSize,
        b"reqd_work_group_size" => Attribute::RequiredSize,
        b"work_group_size_hint" => Attribute::SizeHint,
        b"vec_type_hint" => Attribute::VectorHint,
        _ if HINTS.split(' ').any(|hint| hint.as_bytes() == bare) => Attribute::Hint,
        _ => return None,
    })
}

pub fn is_known_attribute(name: &[u8]) -> bool {
    attribute_named(name).is_some()
}

impl Parser<'_> {
    pub(super) fn attribute_is_next(&self) -> bool {
        matches!(self.kind(), Tok::Keyword(Keyword::Attribute | Keyword::Ignored))
            || self.kind() == Tok::LBracket && self.ahead(1).kind == Tok::LBracket
    }

    /// The marks around the list of attributes that is next, after any keyword.
    fn attribute_brackets(&mut self) -> Option<(Tok, Tok)> {
        while self.eat_keyword(Keyword::Ignored) {}
        if self.eat_keyword(Keyword::Attribute) {
            Some((Tok::LParen, Tok::RParen))
        } else {
            self.attribute_is_next().then_some((Tok::LBracket, Tok::RBracket))
        }
    }

    /// Moves past any attributes that come next, without looking into them.
    pub(super) fn skip_attributes(&mut self) -> Result<()> {
        while let Some((open, close)) = self.attribute_brackets() {
            self.skip_group(open, close)?;
        }
        Ok(())
    }

    /// Reads any attributes that come next.
    pub(super) fn attributes(&mut self, found: &mut Attributes) -> Result<()> {
        while let Some((open, close)) = self.attribute_brackets() {
            self.expect(open)?;
            self.expect(open)?;
            loop {
                // The `gnu::` or `clang::` of the standard form.
                if [1, 2].map(|count| self.ahead(count).kind) == [Tok::Colon; 2] {
                    self.at += 3;
                }
                if matches!(self.kind(), Tok::Name | Tok::Keyword(_)) {
                    let name = self.advance();
                    self.nested(|parser| parser.attribute(name, found))?;
                }
                if !self.eat(Tok::Comma) {
                    break;
                }
            }
            self.expect(close)?;
            self.expect(close)?;
        }
        Ok(())
    }

    fn attribute(&mut self, name: Token, found: &mut Attributes) -> Result<()> {
        match attribute_named(self.unit.symbols.bytes(name.symbol)) {
            Some(Attribute::Packed) => found.is_packed = true,
            Some(Attribute::Overloadable) => found.is_overloadable = true,
            Some(Attribute::Weak) => found.is_weak = true,
            Some(Attribute::Mode) => found.integer_mode = Some(self.mode()?),
            Some(Attribute::Aligned) if self.kind() == Tok::LParen => self.alignment(found)?,
            Some(Attribute::Aligned) => found.align = found.align.max(Some(16)),
            Some(Attribute::ExtVectorType) => {
                [found.vector_lanes] = self.positive_arguments()?.map(Some)
            }
            Some(Attribute::VectorSize) => {
                [found.vector_bytes] = self.positive_arguments()?.map(Some)
            }
            Some(Attribute::RequiredSize) => {
                let [x, y, z] = self.positive_arguments()?;
                found.required_local_size = Some([x, y, z]);
                found.of_kernel.push(format!("reqd_work_group_size({x},{y},{z})"));
            }
            Some(Attribute::SizeHint) => {
                let [x, y, z] = self.positive_arguments()?;
                found.of_kernel.push(format!("work_group_size_hint({x},{y},{z})"));
            }
            Some(Attribute::VectorHint) => {
                let ty = self.parenthesized_type()?.id;
                if ty.as_numeric().is_none() {
                    return self.fail(name.pos, "'vec_type_hint' takes a scalar or vector type");
                }
                let ty = self.unit.types.name(ty, &self.unit.symbols, false);
                found.of_kernel.push(format!("vec_type_hint({ty})"));
            }
            other => {
                if other.is_none() {
                    let message = format!("the attribute '{}' is ignored", self.text(name.symbol));
                    self.diagnostics.warning(name.pos, message);
                }
                if self.kind() == Tok::LParen {
                    self.skip_group(Tok::LParen, Tok::RParen)?;
                }
            }
        }
        Ok(())
    }

    fn mode(&mut self) -> Result<Elem> {
        self.expect(Tok::LParen)?;
        let name = self.expect_name("a mode")?;
        self.expect(Tok::RParen)?;
        Ok(match without_underscores(self.unit.symbols.bytes(name.symbol)) {
            b"QI" | b"byte" => Elem::Char,
            b"HI" => Elem::Short,
            b"SI" => Elem::Int,
            b"DI" | b"word" | b"pointer" => Elem::Long,
            _ => return self.fail(name.pos, "a mode must be that of an integer of up to 64 bits"),
        })
    }

    /// The operand of `aligned` or `_Alignas`.
    pub(super) fn alignment(&mut self, found: &mut Attributes) -> Result<()> {
        let pos = self.ahead(1).pos;
        let align = if self.type_in_parentheses_is_next() {
            let ty = self.parenthesized_type()?;
            self.unit.types.align(ty).into()
        } else {
            self.expect(Tok::LParen)?;
            let align = self.integer_constant()?;
            self.expect(Tok::RParen)?;
            align
        };
        if align == 0 {
            return Ok(());
        } else if !(1..=MAX_ALIGNMENT).contains(&align) || align.count_ones() != 1 {
            return self.fail(
                pos,
                format_args!("an alignment must be a power of two up to {MAX_ALIGNMENT}"),
            );
        }
        found.align = found.align.max(Some(align as u32));
        Ok(())
    }

    fn positive_arguments<const N: usize>(&mut self) -> Result<[u32; N]> {
        let mut values = [0; N];
        for (index, value) in values.iter_mut().enumerate() {
            self.expect(if index == 0 { Tok::LParen } else { Tok::Comma })?;
            let pos = self.pos();
            *value = match u32::try_from(self.integer_constant()?) {
                Ok(value @ 1..) => value,
                _ => return self.fail(pos, "this argument must be a positive 32-bit integer"),
            };
        }
        self.expect(Tok::RParen)?;
        Ok(values)
    }
}
