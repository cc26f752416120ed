//! How each program was built, and its build on the CPU device once a launch needs that.

use super::objects::{Kind, Objects};
use super::sampling::{Budget, Histories};
use super::{Reason, Shadow};
use crate::call::{Args, Call, Outcome};
use crate::capture::includes;
use crate::chassis::Next;
use crate::memory::{List, Text, read_each};
use crate::vendor::Info;
use cloison_api::*;
use cloison_capture::digest;
use cloison_layers_interface::{Code, Recipe, ShadowProgram, Unit};
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

/// What a program was created from.
#[derive(Clone)]
enum Origin {
    Source(Arc<[u8]>),
    Spirv(Arc<[u8]>, Vec<(u32, u64)>),
    /// It has what there is to know among its builds.
    Binary,
    Link,
}

pub struct Program {
    origin: Origin,
    pub builds: Builds,
}

/// The latest for each device.
#[derive(Clone, Default)]
pub struct Builds(Vec<(cl_device_id, Arc<Build>)>);

pub struct Build {
    recipe: Arc<Recipe>,
    shadow: OnceLock<Result<Box<dyn ShadowProgram>, String>>,
    /// Of all its kernels, whether checked or not.
    pub launches: AtomicU64,
    pub histories: Arc<Histories>,
}

/// How the latest binaries that the application has fetched were built, each with its digest.
#[derive(Default)]
pub struct Origins(VecDeque<(u64, Arc<Recipe>)>);

const MOST_ORIGINS: usize = 256;

impl Builds {
    /// Another device than the program's is a part of one of those.
    pub fn on(&self, device: cl_device_id) -> Option<&Arc<Build>> {
        Some(&self.0.iter().find(|it| it.0 == device).or(self.0.first())?.1)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Build>> {
        self.0.iter().map(|it| &it.1)
    }

    fn set(&mut self, device: cl_device_id, recipe: Arc<Recipe>, budget: &Budget) {
        let (shadow, launches) = Default::default();
        let histories = budget.histories((device, &recipe));
        self.0.retain(|it| it.0 != device);
        self.0.push((device, Arc::new(Build { recipe, shadow, launches, histories })));
    }
}

impl Objects {
    pub fn program(&mut self, program: impl Into<AnyHandle>) -> Option<&mut Program> {
        if let Kind::Program(program) = self.get(program)? { Some(program) } else { None }
    }
}

impl Shadow {
    /// For a call that has succeeded.
    pub(super) fn follow_program(&self, call: &Call, args: Args, new: AnyHandle) {
        let mut builds = Builds::default();
        let origin = match args {
            Args::clCreateProgramWithSource { strings, lengths, .. } => {
                Origin::Source(read_each(strings, lengths).flatten().collect())
            }
            Args::clCreateProgramWithIL { il, .. } => {
                Origin::Spirv(il.read()[..].into(), Vec::new())
            }
            Args::clCreateProgramWithBinary { devices, binaries, lengths, .. } => {
                for (device, binary) in devices.read().into_iter().zip(read_each(binaries, lengths))
                {
                    let (digest, origins) = (digest(&binary), &self.objects.lock().origins.0);
                    let known = origins.iter().find(|it| it.0 == digest);
                    known.into_iter().for_each(|it| builds.set(device, it.1.clone(), &self.budget));
                }
                Origin::Binary
            }
            Args::clCreateProgramWithBuiltInKernels { .. } => Origin::Binary,
            Args::clLinkProgram { options, programs, .. } => {
                let devices = new.cast::<cl_program>().list(CL_PROGRAM_DEVICES);
                let link_options = Some(options.read_lossy().unwrap_or_default());
                let objects = &mut *self.objects.lock();
                for device in devices {
                    let units_of = |input| {
                        Some(objects.program(input)?.builds.on(device)?.recipe.units.clone())
                    };
                    let units: Option<Vec<_>> = programs.read().into_iter().map(units_of).collect();
                    let Some(units) = units.map(|it| it.concat()) else { continue };
                    let recipe = Recipe { units, link_options: link_options.clone() };
                    builds.set(device, Arc::new(recipe), &self.budget);
                }
                Origin::Link
            }
            Args::clSetProgramSpecializationConstant { program, spec_id, value, .. } => {
                let bits = value.read().iter().rev().fold(0, |bits, &it| bits << 8 | u64::from(it));
                if let Some(Program { origin: Origin::Spirv(_, constants), .. }) =
                    self.objects.lock().program(program)
                {
                    constants.retain(|it| it.0 != spec_id);
                    constants.push((spec_id, bits));
                }
                return;
            }
            Args::clGetProgramInfo { program, param_name: CL_PROGRAM_BINARIES, .. } => {
                let starts = call.query().map(|it| it.room).filter(|it| !it.is_null());
                return starts
                    .into_iter()
                    .for_each(|it| self.remember_binaries(program, it.address()));
            }
            _ => return,
        };
        self.objects.lock().admit(new, None, Kind::Program(Program { origin, builds }));
    }

    /// Applications fetch binaries and load them again, and only the source can be checked.
    fn remember_binaries(&self, program: cl_program, starts: usize) {
        let builds = self.objects.lock().program(program).map(|it| it.builds.clone());
        let Some(builds) = builds.filter(|it| !it.0.is_empty()) else { return };
        let (devices, sizes) =
            (program.list(CL_PROGRAM_DEVICES), program.list(CL_PROGRAM_BINARY_SIZES));
        let starts = List::<usize>::at(starts, sizes.len()).read();
        for ((device, size), start) in devices.into_iter().zip(sizes).zip(starts) {
            let Some(build) = builds.on(device).filter(|_| size > 0 && start != 0) else {
                continue;
            };
            let origin = (digest(&List::<u8>::at(start, size).read()), build.recipe.clone());
            let origins = &mut self.objects.lock().origins.0;
            origins.push_front(origin);
            origins.truncate(MOST_ORIGINS);
        }
    }

    /// A build or a compilation, whose callback may make kernels before it returns.
    pub(super) fn build(&self, call: &Call, next: Next) -> Outcome {
        let earlier = self.note_build(call.args());
        let outcome = next.call(call);
        // A build that is refused leaves the last one in force.
        if let Some(earlier) = earlier.filter(|_| outcome.status == CL_INVALID_OPERATION)
            && let Some(program) = self.objects.lock().program(call.subject())
        {
            program.builds = earlier;
        }
        outcome
    }

    /// Gives the builds that there were.
    fn note_build(&self, args: Args) -> Option<Builds> {
        let (Args::clBuildProgram { program, devices, options, .. }
        | Args::clCompileProgram { program, devices, options, .. }) = args
        else {
            return None;
        };
        let origin = self.objects.lock().program(program)?.origin.clone();
        let devices = if devices.is_empty() {
            program.list(CL_PROGRAM_DEVICES)
        } else {
            devices.read().into_vec()
        };
        let options = options.read_lossy().unwrap_or_default();
        let code = match origin {
            _ if self.is_built_in(&devices) => return None,
            // The files may be gone by the time of the first launch.
            Origin::Source(given) => {
                let expanded = includes::expand(&given, options.as_bytes(), &self.headers(args));
                let expanded = if *expanded == *given { given.clone() } else { expanded.into() };
                Code::Source { given, expanded }
            }
            Origin::Spirv(module, constants) => Code::Spirv { module, constants },
            Origin::Binary | Origin::Link => return None,
        };
        let recipe = Arc::new(Recipe { units: vec![Unit { code, options }], link_options: None });
        let objects = &mut *self.objects.lock();
        let builds = &mut objects.program(program)?.builds;
        let earlier = builds.clone();
        devices.into_iter().for_each(|device| builds.set(device, recipe.clone(), &self.budget));
        Some(earlier)
    }

    fn headers(&self, args: Args) -> Vec<includes::Header> {
        let Args::clCompileProgram { headers, header_names, .. } = args else { return Vec::new() };
        let header = |(name, header)| match &self.objects.lock().program(header)?.origin {
            Origin::Source(text) => Some((Text::at(name).bytes()?, text.to_vec())),
            _ => None,
        };
        header_names.read().into_iter().zip(headers.read()).filter_map(header).collect()
    }
}

impl Build {
    /// Builds it for the CPU device, the first time.
    pub fn shadow(
        &self,
        layer: &Shadow,
        context: cl_context,
        device: cl_device_id,
    ) -> Result<&dyn ShadowProgram, Reason> {
        let build = || {
            let like = layer.devices.get(device).imitation(context, &self.recipe)?;
            layer.built_in.build_shadow(&self.recipe, &like)
        };
        self.shadow.get_or_init(build).as_deref().map_err(|why| why.clone().into())
    }
}
