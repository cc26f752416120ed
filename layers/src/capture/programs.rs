//! Programs, which are recorded as what it takes to build them anywhere, and their kernels.

use super::objects::Kind;
use super::{Recorder, includes};
use crate::call::{Args, Call, Returns};
use crate::memory::{List, Text, read_each};
use cloison_api::*;
use cloison_capture::{Action, Argument, Language, Launch, Object, Recipe, Serial, Unit, digest};
use cloison_os::stderr;
use std::sync::Once;

#[derive(Default)]
pub struct Program {
    /// Absent if it was linked.
    code: Option<(Language, Vec<u8>)>,
    constants: Vec<(u32, Vec<u8>)>,
    pub built: Option<(Serial, Recipe)>,
}

/// More than any kernel has.
const MOST_ARGUMENTS: usize = 1 << 16;

pub fn set_argument(launch: &mut Launch, index: cl_uint, argument: Argument) {
    let (arguments, index) = (&mut launch.arguments, index as usize);
    if index < MOST_ARGUMENTS {
        arguments.resize(arguments.len().max(index + 1), Argument::Size(0));
        arguments[index] = argument;
    }
}

impl Recorder {
    fn program(&mut self, program: impl Into<AnyHandle>) -> Option<&mut Program> {
        let Kind::Program(program) = self.objects.kind_mut(program)? else { return None };
        Some(program)
    }

    pub(super) fn kernel(&mut self, kernel: cl_kernel) -> Option<&mut Launch> {
        let Kind::Kernel(kernel) = self.objects.kind_mut(kernel)? else { return None };
        Some(kernel)
    }

    /// `None` for a call that is about neither programs nor kernels.
    pub(super) fn follow_program(
        &mut self,
        serial: Serial,
        call: &Call,
        new: AnyHandle,
    ) -> Option<Action> {
        use Args::*;
        let code = match call.args() {
            clCreateProgramWithSource { strings, lengths, .. } => {
                (Language::Source, read_each(strings, lengths).flatten().collect())
            }
            clCreateProgramWithIL { il, .. } => (Language::Il, il.read().into_vec()),
            clCreateProgramWithBinary { binaries, lengths, .. } => {
                (Language::Binary, read_each(binaries, lengths).next()?)
            }
            _ if call.returns() == Returns::New(HandleKind::Program) => {
                return Some(Action::Foreign);
            }
            _ => return self.change_setting(call.args(), new),
        };
        let mut program = Program { code: Some(code), ..Program::default() };
        // A compiled object or a library can be linked as it is.
        if let Some((Language::Binary, _)) = program.code {
            program.built = self
                .recipe(program.code.clone(), Vec::new(), Text::at(0), &[])
                .map(|it| (serial, it));
        }
        let action =
            program.built.clone().map(|(_, recipe)| Action::Create(Object::Program(recipe)));
        self.admit(new, serial, None, Kind::Program(program));
        Some(action.unwrap_or(Action::None))
    }

    fn change_setting(&mut self, args: Args, new: AnyHandle) -> Option<Action> {
        use Args::*;
        let (kernel, index, argument) = match args {
            clSetKernelArg { kernel, arg_index, arg_value, .. } => {
                (kernel, arg_index, self.argument(arg_value))
            }
            clSetKernelArgSVMPointer { kernel, arg_index, arg_value }
            | clSetKernelArgMemPointerINTEL { kernel, arg_index, arg_value } => {
                (kernel, arg_index, Argument::Pointer(arg_value as u64))
            }
            clSetKernelArgDevicePointerEXT { kernel, arg_index, address } => {
                (kernel, arg_index, Argument::Pointer(address))
            }
            clSetKernelExecInfo { kernel, .. } => {
                self.kernel(kernel)?.is_indirect = true;
                return None;
            }
            clCloneKernel { kernel, .. } => {
                let (copy, program) =
                    (self.kernel(kernel)?.clone(), self.objects.get(kernel)?.parent);
                self.admit(new, 0, program, Kind::Kernel(copy));
                return None;
            }
            clSetProgramSpecializationConstant { program, spec_id, value, .. } => {
                self.program(program)?.constants.push((spec_id, value.read().into_vec()));
                return None;
            }
            _ => return None,
        };
        set_argument(self.kernel(kernel)?, index, argument);
        None
    }

    pub(super) fn argument(&self, value: List<u8>) -> Argument {
        if value.is_null() {
            return Argument::Size(value.len());
        }
        let bytes = value.read().into_vec();
        let handle = bytes[..].try_into().ok().map(|it| AnyHandle(usize::from_ne_bytes(it)));
        let object = handle.and_then(|handle| self.objects.get(handle));
        let object = object.filter(|it| matches!(it.kind, Kind::Memory(_) | Kind::Sampler));
        object.map_or(Argument::Value(bytes), |object| Argument::Object(object.serial))
    }

    pub(super) fn admit_kernels(&mut self, program: AnyHandle, kernels: Vec<(cl_kernel, String)>) {
        let build = self.program(program).and_then(|it| it.built.as_ref()).map_or(0, |it| it.0);
        for (handle, kernel) in kernels {
            let launch = Launch { program: build, kernel, ..Launch::default() };
            self.admit(handle.into(), 0, Some(program), Kind::Kernel(launch));
        }
    }

    /// Applications keep binaries and load them again, but only the source runs on another device.
    pub(super) fn remember_binaries(&mut self, call: &Call, sizes: &[usize]) {
        let built = self.program(call.subject()).and_then(|program| program.built.clone());
        let (Some((_, recipe)), Some(query)) = (built, call.query()) else { return };
        for (start, &size) in
            List::<usize>::at(query.room.address(), sizes.len()).read().into_iter().zip(sizes)
        {
            self.origins.insert(digest(&List::<u8>::at(start, size).read()), recipe.clone());
        }
    }

    /// A link's program is left in `linked`, since it has no handle yet.
    pub(super) fn build(
        &mut self,
        serial: Serial,
        args: Args,
        linked: &mut Option<Program>,
    ) -> Action {
        let recipe = match args {
            Args::clBuildProgram { program, options, .. } => {
                self.compile(serial, program, options, &[])
            }
            Args::clCompileProgram { program, options, headers, header_names, .. } => {
                let names = header_names.read().into_iter().map(|name| Text::at(name).bytes());
                let header = |(name, header): (Option<_>, _)| {
                    Some((name?, self.program(header)?.code.clone()?.1))
                };
                let headers: Vec<_> = names.zip(headers.read()).filter_map(header).collect();
                self.compile(serial, program, options, &headers)
            }
            Args::clLinkProgram { options, programs, .. } => {
                let units_of = |program| Some(self.program(program)?.built.clone()?.1.units);
                let units: Option<Vec<_>> = programs.read().into_iter().map(units_of).collect();
                let link_options = Some(options.bytes().unwrap_or_default());
                let recipe = units.map(|units| Recipe { units: units.concat(), link_options });
                *linked = Some(Program {
                    built: recipe.clone().map(|it| (serial, it)),
                    ..Program::default()
                });
                recipe
            }
            _ => None,
        };
        recipe.map_or(Action::None, |recipe| Action::Create(Object::Program(recipe)))
    }

    fn compile(
        &mut self,
        serial: Serial,
        handle: cl_program,
        options: Text,
        headers: &[includes::Header],
    ) -> Option<Recipe> {
        let program = self.program(handle)?;
        let (code, constants) = (program.code.clone(), program.constants.clone());
        let recipe = self.recipe(code, constants, options, headers)?;
        let earlier = self.program(handle)?.built.replace((serial, recipe.clone()));
        // A build that the driver refuses leaves the kernels of the last one in use.
        if self.objects.get(handle)?.references == 1 {
            earlier.into_iter().for_each(|(build, _)| {
                self.writer.record(&cloison_capture::Record::Destroyed(build))
            });
        }
        Some(recipe)
    }

    fn recipe(
        &mut self,
        code: Option<(Language, Vec<u8>)>,
        constants: Vec<(u32, Vec<u8>)>,
        options: Text,
        headers: &[includes::Header],
    ) -> Option<Recipe> {
        let ((language, mut code), options) = (code?, options.bytes().unwrap_or_default());
        match language {
            Language::Source => code = includes::expand(&code, &options, headers),
            Language::Binary if let Some(origin) = self.origins.get(&digest(&code)) => {
                return Some(origin.clone());
            }
            Language::Binary => {
                static WARNED: Once = Once::new();
                WARNED.call_once(|| stderr::warn("the application loads a program binary, so this capture may replay only on the same kind of device. If it caches its kernels, clear that cache and capture again"));
            }
            Language::Il => {}
        }
        let unit = Unit { language, code: self.writer.data(&code), options, constants };
        Some(Recipe { units: vec![unit], link_options: None })
    }
}
