//! The decorations that change what a module means.

use std::rc::Rc;

use cloison_ir::Linkage;
use rustc_hash::FxHashMap;
use spirv::{BuiltIn, Decoration, FPRoundingMode, FunctionParameterAttribute, LinkageType, Op};

use crate::Result;
use crate::words::{Id, Instruction};

#[derive(Clone, Default)]
pub struct Decorations {
    pub built_in: Option<BuiltIn>,
    pub spec_id: Option<u32>,
    pub alignment: Option<u32>,
    pub rounding: Option<FPRoundingMode>,
    pub linkage: Option<(Rc<str>, Linkage)>,
    pub saturates: bool,
    pub packed: bool,
    pub by_value: bool,
    pub no_signed_wrap: bool,
    pub is_const: bool,
    pub is_restrict: bool,
    pub is_volatile: bool,
}

impl Decorations {
    fn add(&mut self, mut inst: Instruction) -> Result<()> {
        match Decoration::from_u32(inst.word()?) {
            Some(Decoration::BuiltIn) => self.built_in = Some(inst.choice(BuiltIn::from_u32)?),
            Some(Decoration::SpecId) => self.spec_id = Some(inst.word()?),
            Some(Decoration::Alignment) => match inst.word()? {
                0 => {}
                // LLVM 22 writes 128 as -128.
                align => self.alignment = Some(1 << align.trailing_zeros()),
            },
            Some(Decoration::FPRoundingMode) => {
                self.rounding = Some(inst.choice(FPRoundingMode::from_u32)?)
            }
            Some(Decoration::LinkageAttributes) => {
                let name = inst.string()?.into();
                let linkage = match inst.choice(LinkageType::from_u32)? {
                    LinkageType::Export => Linkage::Export,
                    LinkageType::Import => Linkage::Import,
                    LinkageType::LinkOnceODR => Linkage::Weak,
                };
                self.linkage = Some((name, linkage));
            }
            Some(Decoration::FuncParamAttr) => {
                match FunctionParameterAttribute::from_u32(inst.word()?) {
                    Some(FunctionParameterAttribute::ByVal) => self.by_value = true,
                    Some(FunctionParameterAttribute::NoAlias) => self.is_restrict = true,
                    Some(FunctionParameterAttribute::NoWrite) => self.is_const = true,
                    _ => {}
                }
            }
            Some(Decoration::SaturatedConversion) => self.saturates = true,
            Some(Decoration::CPacked) => self.packed = true,
            Some(Decoration::NoSignedWrap) => self.no_signed_wrap = true,
            Some(Decoration::Restrict) => self.is_restrict = true,
            Some(Decoration::Volatile) => self.is_volatile = true,
            _ => {}
        }
        Ok(())
    }

    fn merged(self, other: Self) -> Self {
        Self {
            built_in: self.built_in.or(other.built_in),
            spec_id: self.spec_id.or(other.spec_id),
            alignment: self.alignment.or(other.alignment),
            rounding: self.rounding.or(other.rounding),
            linkage: self.linkage.or(other.linkage),
            saturates: self.saturates || other.saturates,
            packed: self.packed || other.packed,
            by_value: self.by_value || other.by_value,
            no_signed_wrap: self.no_signed_wrap || other.no_signed_wrap,
            is_const: self.is_const || other.is_const,
            is_restrict: self.is_restrict || other.is_restrict,
            is_volatile: self.is_volatile || other.is_volatile,
        }
    }
}

#[derive(Default)]
pub struct DecorationTable(FxHashMap<Id, Decorations>);

impl DecorationTable {
    pub fn of(instructions: &[Instruction]) -> Result<Self> {
        let mut table = Self::default();
        for mut inst in instructions.iter().copied().filter(|inst| inst.op == Op::Decorate) {
            table.0.entry(inst.word()?).or_default().add(inst)?;
        }
        for mut inst in instructions.iter().copied().filter(|inst| inst.op == Op::GroupDecorate) {
            let group = table.get(inst.word()?);
            for &target in inst.operands {
                table.0.insert(target, table.get(target).merged(group.clone()));
            }
        }
        Ok(table)
    }

    pub fn get(&self, id: Id) -> Decorations {
        self.0.get(&id).cloned().unwrap_or_default()
    }
}
