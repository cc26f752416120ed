//! Shadow launches: another device's kernels, run with checks on copies of its memory.
//!
//! No object of the API is involved, so this works with the device unlisted, and with sizes that
//! only the other device allows.

mod arguments;
mod record;
#[allow(unsafe_code)]
mod threads;

use std::sync::{Arc, OnceLock};

use cloison_driver::check::Checks;
use cloison_driver::{self as driver, Input, NdRange, Outcome, Program, SUB_GROUP_SIZES};
use cloison_layers_interface::*;

use crate::core::checked::{Checking, describe};
use crate::{imitation, limits};
use arguments::Bound;
pub use record::Record;

pub struct Shadow {
    program: Program,
    /// The same for each of [`SUB_GROUP_SIZES`], once it is needed.
    resized: [OnceLock<Result<Program, String>>; SUB_GROUP_SIZES.len()],
    /// For findings to quote.
    source: Option<Arc<[u8]>>,
    checking: &'static Checking,
}

impl Shadow {
    pub fn build(
        recipe: &Recipe,
        like: &Imitation,
        checking: &'static Checking,
    ) -> Result<Self, String> {
        let own = imitation::options(like);
        // Some drivers take the newest language where the options name none.
        let program = build(recipe, &own).or_else(|error| match like.version {
            200.. => build(recipe, &format!("-cl-std=CL3.0 {own}")).or(Err(error)),
            _ => Err(error),
        })?;
        let source = match &recipe.units[..] {
            [Unit { code: Code::Source { given, .. }, .. }] => Some(given.clone()),
            _ => None,
        };
        Ok(Self { program, resized: Default::default(), source, checking })
    }

    fn driver_habits(&self, kernel: &str) -> Result<driver::Habits, String> {
        driver::Habits::of(self.program.binary(), kernel).ok_or_else(|| MISSING.into())
    }

    fn kernel(&self, name: &str, sub_group_size: Option<usize>) -> Result<&driver::Kernel, String> {
        let kernel = self.program.kernel(name).ok_or(MISSING)?;
        let Some(size) = sub_group_size.filter(|&it| it != kernel.sub_group_size() as usize) else {
            return Ok(kernel);
        };
        let index = SUB_GROUP_SIZES.iter().position(|&it| it as usize == size);
        let index = index.ok_or_else(|| format!("it has sub-groups of {size} work-items"))?;
        let resize = || built(driver::with_sub_group_size(self.program.binary(), size as u32));
        Ok(self.resized[index].get_or_init(resize).as_ref()?.kernel(name).ok_or(MISSING)?)
    }
}

const MISSING: &str = "only the driver's compiler finds it in the source";

fn build(recipe: &Recipe, own_options: &str) -> Result<Program, String> {
    fn input(unit: &Unit) -> Input<'_> {
        match &unit.code {
            Code::Source { expanded, .. } => Input::Source(expanded),
            Code::Spirv { module, constants } => Input::Spirv { module, constants },
        }
    }
    // Our warnings are not the other compiler's, and must not become errors.
    let options = |unit: &Unit| format!("-w {own_options}{}", unit.options);
    if let ([unit], None) = (&recipe.units[..], &recipe.link_options) {
        return built(driver::build(input(unit), &options(unit)));
    }
    let compile = |unit| built(driver::compile(input(unit), &options(unit), &[]));
    let objects = recipe.units.iter().map(compile).collect::<Result<Vec<_>, _>>()?;
    let linked = built(driver::link(&objects, recipe.link_options.as_deref().unwrap_or_default()))?;
    built(driver::build(Input::Binary(&linked), ""))
}

fn built<T>(Outcome { log, result }: Outcome<T>) -> Result<T, String> {
    let first_error = log.lines().find(|line| line.contains("error")).unwrap_or_default();
    result.map_err(|_| format!("the built-in device cannot build it: {first_error}"))
}

impl ShadowProgram for Shadow {
    fn habits(&self, kernel: &str) -> Result<Habits, String> {
        let driver::Habits { uses_sub_groups, uses_variables, follows_pointers, .. } =
            self.driver_habits(kernel)?;
        Ok(Habits { uses_sub_groups, uses_variables, follows_pointers })
    }

    fn run(&self, launch: ShadowLaunch) -> Result<Verdict, String> {
        let ShadowLaunch { kernel: name, items, sub_group_size, arguments, snapshots, time_slice } =
            launch;
        let (kernel, habits) = (self.kernel(&name, sub_group_size)?, self.driver_habits(&name)?);
        let mut bound = Bound::new(kernel, arguments, snapshots, habits.follows_pointers)?;
        let refused = |error| format!("the built-in device cannot run it: {error}");

        let wide = |sizes: [usize; 3]| sizes.map(|size| size as u64);
        let required = kernel.signature().required_local_size.map(|it| it.map(u64::from));
        let local = items.local.map(wide).or(required);
        match local.map(|sides| sides.into_iter().fold(1, u64::saturating_mul)) {
            Some(size) if size > limits::WORK_GROUP_SIZE as u64 => {
                return Err(format!("its work-groups have {size} work-items"));
            }
            None if kernel.plain_facts(&bound.values).map_err(refused)?.sees_groups => {
                return Err(NEEDS_LOCAL_SIZE.into());
            }
            _ => {}
        }
        let (offset, global) = (wide(items.offset), wide(items.global));
        let range = NdRange { dimensions: items.dimensions as u32, offset, global, local };
        // An access that is not checked is made, and could then reach the application's memory.
        let checks = Checks { bounds: true, null: true, ..self.checking.checks };
        let launch = kernel
            .confined_launch(&bound.values, &range, checks, &bound.memory, || {
                self.checking.allocations(bound.allocations.iter().cloned())
            })
            .map_err(refused)?;

        let size = global.into_iter().fold(1, u64::saturating_mul);
        let (coverage, findings) = threads::run(launch, &mut bound, size, time_slice)?;
        // Atomics hand out places in an order that is each device's own.
        let is_faithful =
            coverage == Coverage::Whole && findings.is_empty() && !habits.uses_atomics;
        if is_faithful {
            bound.snapshots.iter_mut().for_each(record::remember_result);
        }
        let describe = |finding| describe(self.source.as_deref(), &name, finding);
        Ok(Verdict {
            findings: findings.into_iter().map(describe).collect(),
            coverage,
            is_faithful,
        })
    }
}
