//! A kernel, and the setting up of its launches.

use std::sync::Arc;

use cloison_check::{Allocation, Checks, Memory, Session};
use cloison_ir::KernelArg;
use cloison_opt::Facts;

use crate::arguments::Schema;
use crate::guard::{self, Fault};
use crate::list::List;
use crate::program::Loaded;
use crate::specialised::SpecialisedKernel;
use crate::toolchain::Toolchain;
use crate::variants::Variants;
use crate::{Arguments, Launch, MAX_WORK_GROUP_SIZE, Signature};

/// Further combinations of image formats and samplers share code that looks them up as it runs.
const MOST_SPECIALISATIONS: usize = 64;

/// The work-items of a launch, already checked against the API's rules. Sizes past `dimensions` are
/// 1 and offsets 0. A global size may be 0, and need not be a multiple of the local size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NdRange {
    pub dimensions: u32,
    pub offset: [u64; 3],
    pub global: [u64; 3],
    /// `None` takes the kernel's required size, or else a good divisor of the global size.
    pub local: Option<[u64; 3]>,
}

/// Whether the application measures a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Unobserved,
    /// On a profiling queue: wait a moment for the best code, so that autotuners measure what they get.
    Profiled,
}

/// Why a launch cannot be set up.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("out of memory")]
    OutOfMemory,
    #[error("the range has too many work-groups")]
    TooLarge,
    /// A limit or a compiler bug, with the text for the user.
    #[error("{0}")]
    Compiler(Arc<str>),
}

impl From<Fault> for LaunchError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::OutOfMemory => Self::OutOfMemory,
            Fault::Bug(text) => Self::Compiler(text.into()),
        }
    }
}

/// A kernel of a built program, which it keeps alive. Cloning is cheap.
#[derive(Clone)]
pub struct Kernel(Arc<State>);

struct State {
    program: Arc<Loaded>,
    index: usize,
    schema: Arc<Schema>,
    specialisations: List<Specialisation>,
}

/// The outcome of optimising a kernel for these image formats, samplers and checks.
struct Specialisation {
    bindings: Vec<Option<u32>>,
    /// `None` is quicker to compare than no check being set.
    checks: Option<Checks>,
    variants: Result<Variants, LaunchError>,
}

impl Specialisation {
    #[inline(always)]
    fn suits(&self, bindings: &[Option<u32>], checks: Checks, memory: &[Option<Memory>]) -> bool {
        let site_table = || self.variants.as_ref().ok()?.kernel.site_table.as_ref();
        self.checks == (checks != Checks::default()).then_some(checks)
            && self.bindings == bindings
            && (self.checks.is_none() || site_table().is_none_or(|it| it.suits(memory)))
    }
}

impl Kernel {
    pub(crate) fn new(program: &Arc<Loaded>, index: usize) -> Self {
        let schema = Arc::new(Schema::of(&program.declarations().kernels[index]));
        Self(Arc::new(State {
            program: program.clone(),
            index,
            schema,
            specialisations: List::default(),
        }))
    }

    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.0.program.declarations().kernels[self.0.index]
    }

    /// The work-items in each sub-group, but for the last of a work-group.
    #[inline]
    pub fn sub_group_size(&self) -> u32 {
        self.0.program.declarations().sub_group_size(self.signature())
    }

    /// Optimises the kernel now, unless that depends on its arguments. A launch reports any failure.
    pub(crate) fn prepare_early(&self) {
        let arguments = self.arguments();
        if arguments.bindings().is_empty() {
            let _ = self.variants(&arguments);
        }
    }

    /// A fresh set of arguments.
    pub fn arguments(&self) -> Arguments {
        Arguments::new(self.0.schema.clone())
    }

    /// `CL_KERNEL_LOCAL_MEM_SIZE`: its own variables and the local arguments set so far.
    #[inline]
    pub fn local_memory_size(&self, arguments: &Arguments) -> u64 {
        let own = self.facts(arguments).map_or(0, |facts| facts.local_bytes);
        own.saturating_add(arguments.local_bytes())
    }

    /// `CL_KERNEL_PRIVATE_MEM_SIZE`
    pub fn private_memory_size(&self) -> u64 {
        self.facts(&self.arguments()).map_or(0, |facts| facts.private_bytes)
    }

    /// The local size that a launch of `range` gets.
    pub fn local_size(
        &self,
        arguments: &Arguments,
        range: &NdRange,
    ) -> Result<[u64; 3], LaunchError> {
        Ok(self.choose_local_size(self.variants(arguments)?, range))
    }

    /// Sets up a launch, and generates code if this is the first that needs it.
    #[inline]
    pub fn launch(
        &self,
        arguments: &Arguments,
        range: &NdRange,
        timing: Timing,
    ) -> Result<Launch, LaunchError> {
        let variants = self.variants(arguments)?;
        let (facts, local) = (&variants.kernel.facts, self.choose_local_size(variants, range));
        let local = facts.regroup(range.global, local, Toolchain::get().processors);
        Launch::new(variants, arguments, range, local, timing)
    }

    /// A launch with checks compiled in; see [`Launch::findings`]. `memory` tells, by the index of
    /// an argument, what it points into, and `allocations` lists the SVM in order of address.
    pub fn checked_launch(
        &self,
        arguments: &Arguments,
        range: &NdRange,
        checks: Checks,
        memory: &[Option<Memory>],
        allocations: impl FnOnce() -> Vec<Allocation>,
    ) -> Result<Launch, LaunchError> {
        let (launch, session) = self.with_session(arguments, range, checks, memory, allocations)?;
        Ok(session.into_iter().fold(launch, Launch::checked_by))
    }

    /// A checked launch that leaves no trace outside `memory` and `allocations`: it follows no
    /// pointer out of them, and prints nothing. `checks` must include those of bounds and null.
    pub fn confined_launch(
        &self,
        arguments: &Arguments,
        range: &NdRange,
        checks: Checks,
        memory: &[Option<Memory>],
        allocations: impl FnOnce() -> Vec<Allocation>,
    ) -> Result<Launch, LaunchError> {
        assert!(checks.bounds && checks.null);
        let (launch, session) = self.with_session(arguments, range, checks, memory, allocations)?;
        let (mut session, data) = (session.expect("there are checks"), &self.0.program.data);
        session.confine(data.address()..data.address() + data.size());
        Ok(launch.muted().checked_by(session))
    }

    /// What optimising finds out about it without checks.
    pub fn plain_facts(&self, arguments: &Arguments) -> Result<&Facts, LaunchError> {
        Ok(&self.variants(arguments)?.kernel.facts)
    }

    fn with_session(
        &self,
        arguments: &Arguments,
        range: &NdRange,
        checks: Checks,
        memory: &[Option<Memory>],
        allocations: impl FnOnce() -> Vec<Allocation>,
    ) -> Result<(Launch, Option<Session>), LaunchError> {
        // The checks must not change the local size, on which results can depend.
        let local = range.local.map_or_else(|| self.local_size(arguments, range), Ok)?;
        let describe = |(index, arg): (usize, &KernelArg)| {
            arguments.implied_memory(index, arg.kind).or_else(|| memory.get(index)?.clone())
        };
        let memory: Vec<_> = self.signature().args.iter().enumerate().map(describe).collect();
        let variants = self.variants_with(arguments, checks, &memory)?;
        let launch = Launch::new(variants, arguments, range, local, Timing::Unobserved)?;
        let site_table = variants.kernel.site_table.clone();
        Ok((launch, site_table.map(|it| Session::new(it, &memory, allocations))))
    }

    #[inline]
    pub(crate) fn choose_local_size(&self, variants: &Variants, range: &NdRange) -> [u64; 3] {
        let required = self.signature().required_local_size.map(|size| size.map(u64::from));
        let in_sub_groups = || {
            let count = u64::from(self.signature().required_sub_groups?.get());
            let items = count * u64::from(self.sub_group_size());
            Some([items.min(MAX_WORK_GROUP_SIZE), 1, 1])
        };
        range.local.or(required).or_else(in_sub_groups).unwrap_or_else(|| {
            let global = range.global.map(|size| size.max(1));
            cloison_opt::default_local_size(
                &variants.kernel.facts,
                global,
                MAX_WORK_GROUP_SIZE,
                Toolchain::get().processors,
            )
        })
    }

    #[inline]
    fn facts(&self, arguments: &Arguments) -> Option<&Facts> {
        self.variants(arguments).ok().map(|variants| &variants.kernel.facts)
    }

    #[inline]
    pub(crate) fn variants(&self, arguments: &Arguments) -> Result<&Variants, LaunchError> {
        self.variants_with(arguments, Checks::default(), &[])
    }

    #[inline(always)]
    fn variants_with(
        &self,
        arguments: &Arguments,
        checks: Checks,
        memory: &[Option<Memory>],
    ) -> Result<&Variants, LaunchError> {
        let bindings = arguments.bindings();
        // A plain loop is inlined, so that the comparison with no checks folds.
        for known in self.0.specialisations.iter() {
            if known.suits(bindings, checks, memory) {
                return known.variants.as_ref().map_err(Clone::clone);
            }
        }
        self.specialise(bindings, checks, memory)?.variants.as_ref().map_err(Clone::clone)
    }

    /// Every failure is remembered, except a lack of memory.
    #[cold]
    fn specialise(
        &self,
        bindings: &[Option<u32>],
        checks: Checks,
        memory: &[Option<Memory>],
    ) -> Result<&Specialisation, LaunchError> {
        let State { program, index, specialisations, .. } = &*self.0;
        let is_full = specialisations.iter().nth(MOST_SPECIALISATIONS - 1).is_some();
        if is_full && bindings.iter().any(Option::is_some) {
            let unbound = vec![None; bindings.len()];
            let known = specialisations.iter().find(|it| it.suits(&unbound, checks, memory));
            return known.map_or_else(|| self.specialise(&unbound, checks, memory), Ok);
        }
        let kernel = match guard::run(|| {
            SpecialisedKernel::new(program, *index, bindings, checks, memory)
        }) {
            Ok(kernel) => kernel.map_err(LaunchError::from),
            Err(Fault::OutOfMemory) => return Err(LaunchError::OutOfMemory),
            Err(fault) => Err(fault.into()),
        };
        let new = Specialisation {
            bindings: bindings.into(),
            checks: (checks != Checks::default()).then_some(checks),
            variants: kernel.map(Variants::new),
        };
        Ok(specialisations.add(&|it| it.suits(bindings, checks, memory), new))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Input, build};

    #[test]
    fn specialisations_have_a_bound() {
        let program = build(Input::Source(b"kernel void k(sampler_t s) {}"), "").result.unwrap();
        let kernel = &program.kernels()[0];
        let mut arguments = kernel.arguments();
        for bits in 0..200 {
            arguments.set_sampler(0, bits);
            kernel.variants(&arguments).unwrap();
        }
        assert_eq!(kernel.0.specialisations.iter().count(), MOST_SPECIALISATIONS + 1);
    }

    #[test]
    fn too_much_private_memory_fails_the_build() {
        let source = b"int f(int i) { int a[5000000]; a[i] = 1; return a[i / 2]; }
                       kernel void k(global int *p) { *p = f(*p); }";
        let refused = build(Input::Source(source), "");
        assert!(refused.result.is_err());
        assert!(refused.log.contains("'k': a work-item needs 20000000 bytes"), "{}", refused.log);
    }
}
