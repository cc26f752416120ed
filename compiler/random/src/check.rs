//! Takes one kernel through every stage of the compiler, and compares what each computes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use cloison_check::Checks;
use cloison_cranelift::Cranelift;
use cloison_ir::interpret::{self, Arg, Machine as Interpreter, NdRange};
use cloison_ir::{Function, Module, Unit, binary, text, verify};
use cloison_llvm::Llvm;
use cloison_native::{Architecture, Artefact, BackEnd, Error, Machine, X86Level};
use cloison_opt::{Axis, Geometry, Lowered, Prepared, Profile, Target};

use crate::generate::Case;
use crate::inputs::{self, Buffers};
use crate::{clang, native};

/// Far more than any generated kernel needs.
const FUEL: u64 = 200_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    FrontEnd,
    Oracle,
    Spirv,
    Optimiser,
    Checked(Configuration),
    Lowering(Configuration),
    BackEnd(Configuration),
}

/// A machine, and how the driver would compile for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Configuration {
    vector_bits: u32,
    llvm: bool,
    thorough: bool,
}

const CONFIGURATIONS: [Configuration; 6] = {
    const fn row(vector_bits: u32, llvm: bool, thorough: bool) -> Configuration {
        Configuration { vector_bits, llvm, thorough }
    }
    [
        row(0, false, false),
        row(128, false, false),
        row(128, false, true),
        row(128, true, true),
        row(256, true, true),
        row(512, true, true),
    ]
};

pub struct Failure {
    pub stage: Stage,
    pub what: String,
    /// The IR on either side of the stage.
    pub listing: String,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {}", self.stage, self.what)
    }
}

/// Runs a stage, whose panic is a failure like any other.
fn attempt<T>(
    stage: Stage,
    functions: &[&Function],
    step: impl FnOnce() -> Result<T, String>,
) -> Result<T, Failure> {
    let outcome = cloison_os::panic::catch(step).unwrap_or_else(|panic| Err(format!("{panic:?}")));
    let listing = || functions.iter().map(|function| format!("{function}\n")).collect();
    outcome.map_err(|what| Failure { stage, what, listing: listing() })
}

fn describe(error: impl Display) -> String {
    error.to_string()
}

/// Says it once for each width, and past the test harness, which would hide what `eprintln!` prints.
fn report_skipped(vector_bits: u32) {
    use std::sync::atomic::{AtomicU32, Ordering};
    static SAID: AtomicU32 = AtomicU32::new(0);
    if SAID.fetch_or(vector_bits, Ordering::Relaxed) & vector_bits == 0 {
        cloison_os::stderr::write(&format!(
            "skipped: this processor has no {vector_bits}-bit vectors, so that code is only interpreted\n"
        ));
    }
}

/// The programs to use besides this one.
#[derive(Clone, Copy)]
pub struct Tools {
    pub llvm: bool,
    pub clang: bool,
    /// Whether to leave out checked code of over [`LARGE`] instructions.
    pub hurries: bool,
}

/// Both back ends' register allocators take from seconds to minutes over this many instructions.
const LARGE: usize = 8000;

pub struct Checker {
    uses_clang: bool,
    hurries: bool,
    /// How many checked variants have been run.
    pub checked: Cell<u64>,
    host: Machine,
    llvm: Option<Llvm>,
}

impl Checker {
    pub fn new(tools: Tools) -> Self {
        let helper = || {
            cloison_os::layout::helper(Llvm::EXECUTABLE)
                .expect("the LLVM helper is missing: build the package cloison-llvm first")
        };
        Self {
            uses_clang: tools.clang,
            hurries: tools.hurries,
            checked: Cell::new(0),
            host: Machine::host(),
            llvm: tools.llvm.then(|| Llvm::new(helper(), None)),
        }
    }

    /// With `only`, skips whatever that stage does not need.
    pub fn check(&self, case: &Case, only: Option<Stage>) -> Result<(), Failure> {
        // Two front ends may fuse different operations.
        let pragma = if self.uses_clang { "#pragma OPENCL FP_CONTRACT OFF\n" } else { "" };
        let source = format!("{pragma}{}", case.tree.source());
        let module = attempt(Stage::FrontEnd, &[], || front_end(&source))?;
        if only.is_none() {
            attempt(Stage::FrontEnd, &[], || check_stored_forms(&module))?;
        }
        let kernel = &module.kernels[0];
        let original = &module.functions[kernel.function];
        let run_whole = |module: &Module| {
            let kernel = &module.kernels[0];
            self.interpret(case, module, |it, args| it.run_kernel(kernel, args, &case.range))
        };
        let expected = attempt(Stage::Oracle, &[original], || run_whole(&module))?;
        let through_clang = || clang::compile(&source)?.map(complete).transpose();
        if self.uses_clang
            && only.is_none_or(|stage| stage == Stage::Spirv)
            && let Some(read) = attempt(Stage::Spirv, &[], through_clang)?
        {
            let functions: Vec<_> = read.functions.items().iter().collect();
            attempt(Stage::Spirv, &functions, || {
                inputs::compare(case, &expected, &run_whole(&read)?)
            })?;
        }
        let prepared = attempt(Stage::Optimiser, &[original], || {
            cloison_opt::prepare(&module, kernel, &[]).map_err(describe)
        })?;
        let functions: Vec<_> = [original].into_iter().chain(prepared.functions()).collect();
        attempt(Stage::Optimiser, &functions, || {
            prepared.functions().try_for_each(verify::function).map_err(describe)
        })?;

        let outcome = CONFIGURATIONS.into_iter().try_for_each(|configuration| {
            let stages = [Stage::Lowering(configuration), Stage::BackEnd(configuration)];
            match only.is_none_or(|stage| stages.contains(&stage)) {
                true => self.check_target(case, &module, &prepared, configuration, &expected),
                false => Ok(()),
            }
        });
        // The interpreter has no `Invoke`, so code that has one is judged only once it is lowered.
        if prepared.callees.is_empty() && (outcome.is_err() || only == Some(Stage::Optimiser)) {
            let mut optimised = module.clone();
            optimised.functions[kernel.function] = prepared.function.clone();
            attempt(Stage::Optimiser, &functions, || {
                inputs::compare(case, &expected, &run_whole(&optimised)?)
            })?;
        }
        outcome?;
        CONFIGURATIONS.into_iter().try_for_each(|configuration| {
            let stage = Stage::Checked(configuration);
            let machine = self.target(configuration).1.filter(|_| self.can_compile(configuration));
            match machine.filter(|_| only.is_none_or(|only| only == stage)) {
                Some(machine) => attempt(stage, &[], || {
                    let found = self.run_checked(case, &module, configuration, &machine)?;
                    found.map_or(Ok(()), |found| inputs::compare(case, &expected, &found))
                }),
                None => Ok(()),
            }
        })
    }

    fn can_compile(&self, configuration: Configuration) -> bool {
        !configuration.llvm || self.llvm.is_some()
    }

    fn compile(
        &self,
        configuration: Configuration,
        unit: Unit,
        machine: &Machine,
    ) -> Result<Artefact, Error> {
        match &self.llvm {
            Some(llvm) if configuration.llvm => llvm.compile(unit, machine),
            _ => Cranelift::default().compile(unit, machine),
        }
    }

    /// With checks compiled in, a sound kernel gives the same bits and no finding.
    fn run_checked(
        &self,
        case: &Case,
        module: &Module,
        configuration: Configuration,
        machine: &Machine,
    ) -> Result<Option<Buffers>, String> {
        // Only the stores that nothing watches are tested in line.
        let watches =
            !(case.n + configuration.vector_bits / 128 + u32::from(configuration.thorough))
                .is_multiple_of(3);
        let checks = Checks { races: watches, uninitialised: watches, ..Checks::ALL };
        let memory = native::memory(case, |index| (index as u64 + 1) << 32);
        let instrumented =
            cloison_check::instrument(module, &module.kernels[0], &[], checks, &memory);
        let (module, site_table) = instrumented.map_err(describe)?;
        let kernel = &module.kernels[0];
        verify::function(&module.functions[kernel.function]).map_err(describe)?;
        let prepared = cloison_opt::prepare(&module, kernel, &[]).map_err(describe)?;
        let variants = lower(case, &prepared, &self.target(configuration).0);
        let mut functions = variants.values().flat_map(|it| it.unit().functions());
        functions.try_for_each(verify::function).map_err(describe)?;
        let size = |it: &Lowered| it.unit().functions().map(|it| it.insts().count()).sum::<usize>();
        if self.hurries && variants.values().any(|it| size(it) > LARGE) {
            return Ok(None);
        }
        self.checked.update(|count| count + 1);
        let compile = |unit: Unit| self.compile(configuration, unit, machine);
        native::run(
            case,
            turned(case, &prepared),
            &module,
            Some(site_table),
            prepared.facts.local_bytes,
            &variants,
            &compile,
        )
        .map(Some)
    }

    fn check_target(
        &self,
        case: &Case,
        module: &Module,
        prepared: &Prepared,
        configuration: Configuration,
        expected: &Buffers,
    ) -> Result<(), Failure> {
        let (target, machine) = self.target(configuration);
        let stage = Stage::Lowering(configuration);
        let variants =
            attempt(stage, &[&prepared.function], || Ok(lower(case, prepared, &target)))?;
        let mut functions = vec![&prepared.function];
        functions.extend(variants.values().flat_map(|lowered| lowered.unit().functions()));
        let (kernel, local_bytes) = (&module.kernels[0], prepared.facts.local_bytes);
        attempt(stage, &functions, || {
            functions.iter().copied().try_for_each(verify::function).map_err(describe)?;
            let code = |size| interpret::Code {
                function: variants[&size].function.clone(),
                callees: variants[&size].callees.clone(),
                local_bytes,
                private_bytes: variants[&size].private.bytes(size),
            };
            let run = |it: &mut Interpreter, args: &[Arg]| {
                it.run_lowered(kernel, args, &turned(case, prepared), code)
            };
            inputs::compare(case, expected, &self.interpret(case, module, run)?)
        })?;

        let Some(machine) = machine.filter(|_| self.can_compile(configuration)) else {
            if machine.is_none() {
                report_skipped(configuration.vector_bits);
            }
            return Ok(());
        };
        attempt(Stage::BackEnd(configuration), &functions[1..], || {
            let compile = |unit: Unit| self.compile(configuration, unit, &machine);
            let range = turned(case, prepared);
            let found = native::run(case, range, module, None, local_bytes, &variants, &compile)?;
            inputs::compare(case, expected, &found)
        })
    }

    /// The machine is absent if this one cannot run such code, which is then only interpreted.
    fn target(&self, configuration: Configuration) -> (Target, Option<Machine>) {
        let Configuration { vector_bits, llvm, thorough } = configuration;
        let mut machine = self.host;
        if vector_bits == 256 && machine.has(X86Level::Avx512) {
            machine = Machine::generic(Architecture::X86_64(X86Level::Avx2));
        }
        let target = Target {
            vector_bits,
            fma: self.host.has_fma(),
            masked_memory: vector_bits > 128,
            masked_gathers: vector_bits == 512,
            registers: if vector_bits == 512 { 32 } else { 16 },
            thorough,
        };
        (target, (!llvm || vector_bits <= machine.vector_bits()).then_some(machine))
    }

    fn interpret(
        &self,
        case: &Case,
        module: &Module,
        run: impl FnOnce(&mut Interpreter, &[Arg]) -> Result<(), interpret::Error>,
    ) -> Result<Buffers, String> {
        let mut interpreter = Interpreter::new(module).map_err(describe)?;
        (interpreter.fuel, interpreter.fuses) = (FUEL, self.host.has_fma());
        let addresses: Vec<_> =
            inputs::buffers(case).into_iter().map(|it| interpreter.memory.allocate(it)).collect();
        run(&mut interpreter, &inputs::arguments(case, &addresses)).map_err(describe)?;
        Ok(addresses.iter().map(|&address| interpreter.memory.contents(address).to_vec()).collect())
    }
}

fn front_end(source: &str) -> Result<Module, String> {
    let options = cloison_clc::Options::parse("-cl-std=CL3.0 -w").map_err(describe)?;
    let (includes, builtins) = (&cloison_clc::NoIncludes, &cloison_builtins::Library);
    let output = cloison_clc::compile(source.as_bytes(), &options, includes, builtins);
    let first_error = output.diagnostics.first().map(|it| it.message.clone());
    complete(output.module.ok_or(first_error.unwrap_or_default())?)
}

fn complete(mut module: Module) -> Result<Module, String> {
    cloison_builtins::resolve(&mut module, Default::default()).map_err(describe)?;
    verify::module(&module).map_err(describe)?;
    Ok(module)
}

/// The text and binary forms lose nothing.
fn check_stored_forms(module: &Module) -> Result<(), String> {
    let bytes = binary::encode(module);
    let decoded = binary::decode(&bytes).map_err(describe)?;
    let parsed = text::parse_module(&format!("{decoded:#}")).map_err(describe)?;
    (binary::encode(&parsed) == bytes).then_some(()).ok_or("a stored form changes it".into())
}

/// Every axis that the kernel allows is right, whatever it costs.
fn axis(case: &Case, prepared: &Prepared) -> Axis {
    let dimension = case.n as usize % 3;
    let is_allowed = prepared.facts.axis_costs[dimension] > 0;
    if is_allowed { Axis::ALL[dimension] } else { Axis::X }
}

/// The range as a launch gives it to the code.
fn turned(case: &Case, prepared: &Prepared) -> NdRange {
    let NdRange { dimensions, global_size, local_size, offset } = case.range;
    let [global_size, local_size, offset] =
        [global_size, local_size, offset].map(|it| axis(case, prepared).turn(it));
    NdRange { dimensions, global_size, local_size, offset }
}

/// The code for each size of work-group in the turned range.
fn lower(case: &Case, prepared: &Prepared, target: &Target) -> BTreeMap<[u64; 3], Lowered> {
    let range @ NdRange { global_size, offset, .. } = turned(case, prepared);
    let largest_id = (0..3).map(|d| offset[d] + global_size[d]).max().unwrap_or(0);
    let largest_buffer = if case.n.is_multiple_of(4) { u64::MAX } else { 1 << 20 };
    let last = range.num_groups().map(|count| count - 1);
    // No counts can change a result, not even those that no run would give.
    let mut rng = fastrand::Rng::with_seed(case.n.into());
    let words = usize::from(prepared.facts.sites) * Profile::WORDS;
    let profile = Profile((0..words).map(|_| rng.u64(..1000)).collect());
    let mut variants = BTreeMap::new();
    for corner in 0..8 {
        let local_size = range.size_of_group([0, 1, 2].map(|d| last[d] * (corner >> d & 1)));
        variants.entry(local_size).or_insert_with(|| {
            let geometry = Geometry {
                axis: axis(case, prepared),
                local_size,
                share: global_size[0],
                largest_id,
                largest_buffer,
                distinct_buffers: true,
            };
            prepared.lower_with(target, &prepared.variant_key(target, &geometry), &profile)
        });
    }
    variants
}
