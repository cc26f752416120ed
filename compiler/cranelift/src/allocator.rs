//! The choice of register allocator.

use cloison_ir::Function;
use cloison_ir::cfg::Cfg;

/// About a second of the backtracking allocator's time.
const MOST_CROSSINGS: u64 = 4_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocator {
    /// Gives good code, in time and memory that grow with blocks times the values live in them.
    Backtracking,
    /// Gives much slower code, in linear time.
    SinglePass,
}

impl Allocator {
    /// Counts how many block boundaries values live across, as if the blocks ran in order.
    pub(crate) fn suited_to(func: &Function) -> Self {
        if (func.blocks.len() as u64).saturating_mul(func.values.len() as u64) <= MOST_CROSSINGS {
            return Self::Backtracking;
        }
        let (mut last_seen, mut crossings) = (func.values.table(None), 0);
        for (position, block) in (0..).zip(Cfg::of(func).order) {
            let data = &func.blocks[block];
            data.params
                .iter()
                .chain(&data.insts)
                .for_each(|&value| last_seen[value] = Some(position));
            let args = data.insts.iter().flat_map(|&inst| func.values[inst].args.iter().copied());
            for value in args.chain(data.terminator.values()) {
                crossings += last_seen[value]
                    .as_mut()
                    .map_or(0, |seen| position - std::mem::replace(seen, position));
            }
        }
        if crossings > MOST_CROSSINGS { Self::SinglePass } else { Self::Backtracking }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Backtracking => "backtracking",
            Self::SinglePass => "single_pass",
        }
    }
}
