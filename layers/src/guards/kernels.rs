//! Which zones a launch can reach, and through what.

use super::buffers::Memory;
use super::zones::Zones;
use super::{Guards, Objects};
use crate::call::{Args, Call, LaunchUpdate};
use crate::memory::{In, List};
use crate::stack::Site;
use crate::vendor::{self, Info};
use cloison_api::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// The bytes of a padded object that an argument leads to. A kernel keeps no argument alive.
#[derive(Clone)]
pub struct View {
    pub zones: Weak<Zones>,
    pub bytes: Range<usize>,
}

impl View {
    pub fn of(zones: &Arc<Zones>, bytes: Range<usize>) -> Self {
        Self { zones: Arc::downgrade(zones), bytes }
    }

    pub fn part(&self, origin: usize, size: usize) -> Self {
        let start = self.bytes.start + origin;
        Self { zones: self.zones.clone(), bytes: start..start + size }
    }
}

/// A way for a kernel to get at memory. It is named in advance, since the kernel may be gone when
/// its damage is found.
pub struct Parameter {
    pub kernel: String,
    /// Such as "argument 'out'".
    pub name: String,
    is_written: bool,
    was_launched: AtomicBool,
}

/// A launch that could have damaged some zones.
#[derive(Clone)]
pub struct Suspect {
    pub parameter: Arc<Parameter>,
    pub bytes: Range<usize>,
    pub call: &'static str,
    pub site: Site,
}

impl PartialEq for Suspect {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.parameter, &other.parameter) && self.site == other.site
    }
}

pub struct Target {
    pub zones: Arc<Zones>,
    pub suspect: Suspect,
    pub is_first_launch: bool,
}

/// Where a kernel has a pointer from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Argument(cl_uint),
    /// A list of allocations, by its name.
    Listed(cl_uint),
}

#[derive(Clone)]
struct Binding {
    slot: Slot,
    parameter: Arc<Parameter>,
    views: SmallVec<[View; 1]>,
}

#[derive(Clone, Default)]
struct Launch {
    kernel: String,
    /// Only for the slots that have ever led to zones.
    bindings: Vec<Binding>,
    /// By argument, what was unplaced when it was set. The next launch takes these.
    unplaced: Vec<(cl_uint, Weak<Zones>)>,
}

/// A kernel, as one launch, or a command buffer with all that it has recorded.
#[derive(Clone)]
pub struct Kernel {
    references: u32,
    launches: Vec<Launch>,
    /// A command buffer's queue, and where its mutable commands stand among the launches.
    queue: cl_command_queue,
    places: FxHashMap<cl_mutable_command_khr, usize>,
}

impl Kernel {
    fn new(launches: Vec<Launch>, queue: cl_command_queue) -> Self {
        Self { references: 1, launches, queue, places: FxHashMap::default() }
    }
}

/// A launch of a kernel or of a command buffer.
#[derive(Clone, Copy)]
struct Place {
    owner: AnyHandle,
    index: usize,
    /// To ask about parameters. A command buffer's may have been released.
    kernel: Option<cl_kernel>,
}

impl From<cl_kernel> for Place {
    fn from(kernel: cl_kernel) -> Self {
        Self { owner: kernel.into(), index: 0, kernel: Some(kernel) }
    }
}

impl Objects {
    fn launch(&mut self, place: Place) -> Option<&mut Launch> {
        self.kernels.get_mut(&place.owner)?.launches.get_mut(place.index)
    }

    pub(super) fn take_unplaced_arguments(&mut self, call: &Call) -> SmallVec<[Arc<Zones>; 2]> {
        let kernel = launched(call).and_then(|(owner, _)| self.kernels.get_mut(&owner));
        let launches = kernel.into_iter().flat_map(|kernel| &mut kernel.launches);
        launches.flat_map(|it| it.unplaced.drain(..)).filter_map(|it| it.1.upgrade()).collect()
    }
}

/// The kernel or command buffer that a call launches, and the queue if the call names one.
fn launched(call: &Call) -> Option<(AnyHandle, Option<cl_command_queue>)> {
    match call.args() {
        Args::clEnqueueNDRangeKernel { kernel, .. } | Args::clEnqueueTask { kernel, .. } => {
            Some((kernel.into(), Some(call.subject().cast())))
        }
        Args::clEnqueueCommandBufferKHR { command_buffer, queues, .. } => {
            Some((command_buffer.into(), queues.read().first().copied()))
        }
        _ => None,
    }
}

fn describe(place: Place, slot: Slot, kernel: String) -> Parameter {
    let (name, is_written) = match slot {
        Slot::Listed(_) => ("an allocation that is listed for it".to_owned(), true),
        Slot::Argument(index) => {
            let info = place.kernel.map(|kernel| (kernel, index));
            let name = info.and_then(|it| it.text(CL_KERNEL_ARG_NAME)).filter(|it| !it.is_empty());
            let qualifiers = info.and_then(|it| it.value(CL_KERNEL_ARG_TYPE_QUALIFIER));
            let name = name.map_or(format!("argument {index}"), |it| format!("argument '{it}'"));
            (name, qualifiers.unwrap_or(0u64) & CL_KERNEL_ARG_TYPE_CONST == 0)
        }
    };
    Parameter { kernel, name, is_written, was_launched: AtomicBool::new(false) }
}

impl Guards {
    /// Takes in a call that has succeeded.
    pub(super) fn follow_kernels(&self, call: &Call, args: Args, new: AnyHandle) {
        use Args::*;
        match args {
            clSetKernelArg { kernel, arg_index, arg_value, .. } => {
                self.set_value(kernel.into(), arg_index, arg_value);
            }
            clSetKernelArgSVMPointer { kernel, arg_index, arg_value }
            | clSetKernelArgMemPointerINTEL { kernel, arg_index, arg_value } => {
                self.set_pointers(kernel.into(), Slot::Argument(arg_index), &[arg_value]);
            }
            clSetKernelArgDevicePointerEXT { kernel, arg_index, .. } => {
                self.set_pointers(kernel.into(), Slot::Argument(arg_index), &[]);
            }
            clSetKernelExecInfo { kernel, param_name, value, .. } => {
                self.set_list(kernel.into(), param_name, value);
            }
            clCreateKernel { program, .. } => self.admit_kernels(program, &[new.cast()]),
            clCreateKernelsInProgram { program, .. } => {
                let count = program.value(CL_PROGRAM_NUM_KERNELS).unwrap_or(0);
                let kernels = call.handles_out().map(|(list, _)| list.items().take(count).read());
                self.admit_kernels(program, &kernels.unwrap_or_default());
            }
            clCloneKernel { kernel, .. } => {
                let all = &mut self.objects.lock().kernels;
                let launches = all.get(&kernel.into()).map(|it| it.launches.clone());
                all.insert(new, Kernel::new(launches.unwrap_or_default(), cl_command_queue::NULL));
            }
            clCreateCommandBufferKHR { queues, .. } => {
                // One with several queues has no single order to put inspections in.
                let queue = if let [only] = queues.read()[..] { only } else { Default::default() };
                self.objects.lock().kernels.insert(new, Kernel::new(Vec::new(), queue));
            }
            clRetainKernel { .. } | clRetainCommandBufferKHR { .. } => {
                let all = &mut self.objects.lock().kernels;
                all.get_mut(&call.subject()).into_iter().for_each(|it| it.references += 1);
            }
            clCommandNDRangeKernelKHR { kernel, mutable_handle, .. } => {
                _ = self.record(call.subject(), kernel, In::at(mutable_handle).read());
            }
            clUpdateMutableCommandsKHR { config_types, configs, .. } => {
                for config in LaunchUpdate::all(config_types, configs).filter_map(|it| it?.read()) {
                    self.update(call.subject(), LaunchUpdate(config));
                }
            }
            _ => {}
        }
    }

    fn admit_kernels(&self, program: cl_program, kernels: &[cl_kernel]) {
        let context = program.value(CL_PROGRAM_CONTEXT).unwrap_or_default();
        let is_guarded = self.objects.lock().contexts.contains_key(&context);
        for &kernel in kernels {
            let name = is_guarded.then(|| vendor::kernel_name(kernel));
            let launch = name.map(|kernel| Launch { kernel, ..Launch::default() });
            let known = Kernel::new(Vec::from_iter(launch), cl_command_queue::NULL);
            self.objects.lock().kernels.insert(kernel.into(), known);
        }
    }

    pub(super) fn release_kernel(&self, handle: AnyHandle) {
        let all = &mut self.objects.lock().kernels;
        let Some(kernel) = all.get_mut(&handle) else { return };
        kernel.references -= 1;
        if kernel.references == 0 {
            all.remove(&handle);
        }
    }

    fn set_value(&self, place: Place, index: cl_uint, value: List<u8>) {
        let is_handle = value.len() == size_of::<cl_mem>();
        let mem = is_handle.then(|| In::<cl_mem>::at(value.address()).read()).flatten();
        self.bind(place, Slot::Argument(index), |objects| {
            let memory = mem.and_then(|mem| objects.memory.get(&mem));
            let view = memory.and_then(|it| it.view.clone());
            let zones = memory.and_then(Memory::unplaced).map(Arc::downgrade);
            if let Some(Launch { unplaced, .. }) = objects.launch(place) {
                unplaced.retain(|it| it.0 != index);
                unplaced.extend(zones.map(|zones| (index, zones)));
            }
            view.into_iter().collect()
        });
    }

    fn set_pointers(&self, place: Place, slot: Slot, pointers: &[usize]) {
        self.bind(place, slot, |objects| {
            pointers.iter().filter_map(|&it| objects.view_at(it)).collect()
        });
    }

    fn set_list(&self, place: Place, name: cl_uint, value: List<u8>) {
        if matches!(name, CL_KERNEL_EXEC_INFO_SVM_PTRS | CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL) {
            let pointers = List::at(value.address(), value.len() / size_of::<usize>());
            self.set_pointers(place, Slot::Listed(name), &pointers.read());
        }
    }

    fn bind(
        &self,
        place: Place,
        slot: Slot,
        views: impl FnOnce(&mut Objects) -> SmallVec<[View; 1]>,
    ) -> Option<()> {
        let mut objects = self.objects.lock();
        let views = views(&mut objects);
        let launch = objects.launch(place)?;
        if let Some(binding) = launch.bindings.iter_mut().find(|it| it.slot == slot) {
            binding.views = views;
        } else if !views.is_empty() {
            let kernel = launch.kernel.clone();
            drop(objects);
            let parameter = Arc::new(describe(place, slot, kernel));
            self.objects.lock().launch(place)?.bindings.push(Binding { slot, parameter, views });
        }
        Some(())
    }

    fn record(
        &self,
        buffer: AnyHandle,
        kernel: cl_kernel,
        handle: Option<cl_mutable_command_khr>,
    ) -> Option<()> {
        let mut objects = self.objects.lock();
        let launch = objects.launch(kernel.into())?.clone();
        let Kernel { launches, places, .. } = objects.kernels.get_mut(&buffer)?;
        places.extend(handle.map(|handle| (handle, launches.len())));
        launches.push(launch);
        Some(())
    }

    fn update(&self, owner: AnyHandle, update: LaunchUpdate) -> Option<()> {
        let index = *self.objects.lock().kernels.get(&owner)?.places.get(&update.0.command)?;
        let place = Place { owner, index, kernel: None };
        for [index, size, value] in update.arguments().read() {
            self.set_value(place, index as cl_uint, List::at(value, size));
        }
        for [index, _, pointer] in update.pointers().read() {
            self.set_pointers(place, Slot::Argument(index as cl_uint), &[pointer]);
        }
        for [name, size, value] in update.exec_infos().read() {
            self.set_list(place, name as cl_uint, List::at(value, size));
        }
        Some(())
    }

    /// The queue of a call that enqueues, and the zones that its command can overrun.
    pub(super) fn targets(
        &self,
        call: &Call,
        site: Site,
    ) -> (cl_command_queue, SmallVec<[Target; 4]>) {
        let (mut queue, mut targets) = (call.subject().cast(), SmallVec::new());
        let Some((owner, given)) = launched(call) else { return (queue, targets) };
        let objects = self.objects.lock();
        let Some(kernel) = objects.kernels.get(&owner) else { return (queue, targets) };
        if call.attributes().command_buffer && kernel.queue.is_null() {
            return (queue, targets);
        }
        queue = given.unwrap_or(kernel.queue);
        let bindings = kernel.launches.iter().flat_map(|launch| &launch.bindings);
        for Binding { parameter, views, .. } in bindings.filter(|it| it.parameter.is_written) {
            let is_first_launch = !parameter.was_launched.swap(true, Relaxed);
            targets.extend(views.iter().filter_map(|View { zones, bytes }| {
                let (parameter, bytes) = (parameter.clone(), bytes.clone());
                let suspect = Suspect { parameter, bytes, call: call.name(), site };
                Some(Target { zones: zones.upgrade()?, suspect, is_first_launch })
            }));
        }
        (queue, targets)
    }
}
