//! Kernel objects: their arguments, and the rules of a launch.

use std::sync::{Arc, Weak};

use cloison_api::*;
use cloison_driver::check::Memory;
use cloison_driver::{
    self as driver, ArgKind, Arguments, ImageAccess, KernelArg, Launch, LaunchError, NdRange,
    Signature, Space, Timing,
};
use cloison_os::lock::Mutex;
use cloison_rules::flags::MemFlags;
use cloison_rules::range::{self, GroupLimits};

use super::held::Kinds;
use super::ownership::Owner;
use super::{Held, Kind, Mem, Object, Program, Sampler, Shared, like, limits, require};
use crate::rank;
use crate::raw::work::Epilogue;

/// A value for an argument, already of the size that the argument takes.
pub enum Value<'a> {
    Bytes(&'a [u8]),
    Local(usize),
    /// Null, or shared virtual memory.
    Address(usize),
    Mem(&'a Shared<Mem>),
    Sampler(&'a Sampler),
}

#[derive(Clone)]
enum Slot {
    Unset,
    Plain,
    /// Setting an argument does not retain it.
    Mem(Weak<Object<Mem>>),
    /// A pointer into memory that the context allocated.
    Address(Weak<Owner>),
}

/// The lists of pointers that a kernel follows besides its arguments.
#[derive(Clone, Copy)]
pub enum PointerList {
    Svm,
    Device,
    Unified,
}

#[derive(Clone)]
struct Bound {
    values: Arguments,
    slots: Box<[Slot]>,
    /// What each [`PointerList`] points into.
    listed: [Vec<Weak<Owner>>; 3],
    /// The unified shared memory that it may use without listing it.
    unlisted: Kinds,
    /// It follows pointers that it loads, so its arguments' sizes do not bound its offsets.
    is_indirect: bool,
}

pub struct Kernel {
    pub program: Shared<Program>,
    executable: Arc<driver::Program>,
    code: driver::Kernel,
    bound: Mutex<Bound, rank::Kernel>,
}

impl Kind for Kernel {
    type Handle = cl_kernel;
}

impl Kernel {
    pub fn create(
        program: &Shared<Program>,
        executable: &Arc<driver::Program>,
        code: &driver::Kernel,
    ) -> Shared<Self> {
        let slots = vec![Slot::Unset; code.signature().args.len()].into();
        let (values, (listed, unlisted)) = (code.arguments(), Default::default());
        let bound = Mutex::new(Bound { values, slots, listed, unlisted, is_indirect: false });
        let executable = executable.clone();
        program.child(Self { program: program.clone(), executable, code: code.clone(), bound })
    }

    pub fn duplicate(&self) -> Shared<Self> {
        let copy = Self::create(&self.program, &self.executable, &self.code);
        let bound = self.bound.lock().clone();
        *copy.bound.lock() = bound;
        copy
    }

    pub fn signature(&self) -> &Signature {
        self.code.signature()
    }

    #[inline]
    pub fn argument(&self, index: cl_uint) -> ClResult<&KernelArg> {
        self.signature().args.get(index as usize).ok_or(ClError(CL_INVALID_ARG_INDEX))
    }

    #[inline]
    pub fn set(&self, index: cl_uint, value: Value) -> ClResult {
        let (kind, index) = (self.argument(index)?.kind, index as usize);
        let Bound { values, slots, is_indirect, .. } = &mut *self.bound.lock();
        match value {
            Value::Bytes(bytes) => values.set_bytes(index, bytes),
            Value::Local(size) => values.set_local(index, size as u64),
            Value::Address(address) => {
                let is_pointer = matches!(kind, ArgKind::Pointer(space) if space != Space::Local);
                require(is_pointer, CL_INVALID_ARG_VALUE)?;
                values.set_address(index, address as u64);
                let owner = self.program.context.addresses.owner(address);
                slots[index] = owner.map_or(Slot::Plain, Slot::Address);
                return Ok(());
            }
            Value::Sampler(sampler) => {
                require(Arc::ptr_eq(&sampler.context, &self.program.context), CL_INVALID_SAMPLER)?;
                values.set_sampler(index, sampler.bits);
            }
            Value::Mem(mem) => {
                require(Arc::ptr_eq(&mem.context, &self.program.context), CL_INVALID_MEM_OBJECT)?;
                bind_memory(values, index, kind, mem)?;
                if !*is_indirect {
                    values.set_extent(index, mem.size() as u64);
                }
                if !matches!(&slots[index], Slot::Mem(old) if old.as_ptr() == Arc::as_ptr(mem)) {
                    slots[index] = Slot::Mem(Arc::downgrade(mem));
                }
                return Ok(());
            }
        }
        slots[index] = Slot::Plain;
        Ok(())
    }

    pub fn allow_indirect_access(&self) {
        let Bound { values, slots, is_indirect, .. } = &mut *self.bound.lock();
        *is_indirect = true;
        (0..slots.len()).for_each(|index| values.set_extent(index, u64::MAX));
    }

    /// Replaces a list. A launch holds what these point into.
    pub fn list_pointers(&self, list: PointerList, pointers: impl Iterator<Item = usize>) {
        let owners = pointers.filter_map(|it| self.program.context.addresses.owner(it)).collect();
        self.bound.lock().listed[list as usize] = owners;
    }

    pub fn allow_unlisted(&self, kind: cl_unified_shared_memory_type_intel, is_allowed: bool) {
        self.bound.lock().unlisted.set(kind, is_allowed);
    }

    pub fn local_memory_size(&self) -> u64 {
        self.code.local_memory_size(&self.bound.lock().values)
    }

    pub fn sub_group_size(&self) -> usize {
        self.code.sub_group_size() as usize
    }

    pub fn private_memory_size(&self) -> u64 {
        self.code.private_memory_size()
    }

    /// The local size that a launch gets if it names none.
    pub fn suggested_local_size(&self, range: &NdRange) -> ClResult<[u64; 3]> {
        let bound = self.bound.lock();
        self.hold_arguments(&bound, &mut Held::default())?;
        let size = self.code.local_size(&bound.values, range);
        drop(bound);
        let size = size.map_err(|error| self.explain(error))?;
        let is_ours = range.local.is_none() && self.signature().required_local_size.is_none();
        Ok(if is_ours && like::profile().is_some() { like::fit(size, range) } else { size })
    }

    /// Refuses what only the profile's device could not run, and settles the local size.
    #[cold]
    fn within_profile(&self, range: &NdRange) -> ClResult<NdRange> {
        let mem = |slot: &Slot| match slot {
            Slot::Mem(mem) => mem.upgrade(),
            _ => None,
        };
        let mems: Vec<_> = self.bound.lock().slots.iter().map(mem).collect();
        let sizes = mems.iter().map(|mem| mem.as_ref().map_or(0, |it| it.size()));
        if let Some(excess) = like::excess(self.signature(), sizes) {
            return Err(self.explain(LaunchError::Compiler(excess.into())));
        }
        Ok(NdRange { local: Some(self.suggested_local_size(range)?), ..*range })
    }

    /// A launch with the present arguments, whose memory is added to `held`.
    #[inline]
    pub(super) fn launch(
        &self,
        range: &NdRange,
        timing: Timing,
        held: &mut Held,
    ) -> ClResult<Launch> {
        let settled = like::profile().map(|_| self.within_profile(range)).transpose()?;
        let range = settled.as_ref().unwrap_or(range);
        let bound = self.bound.lock();
        self.hold_arguments(&bound, held)?;
        self.check_limits(&bound, range)?;
        let launch = match self.program.context.checking {
            None => self.code.launch(&bound.values, range, timing),
            Some(checking) => self.code.checked_launch(
                &bound.values,
                range,
                checking.checks,
                &self.memory(&bound),
                || {
                    let all = self.program.context.addresses.svm_ranges();
                    checking.allocations(all.into_iter().map(|it| (it.start, it)))
                },
            ),
        };
        drop(bound);
        launch.map_err(|error| self.explain(error))
    }

    /// Checks a launch that is being recorded, and gives its arguments' memory if they are all set.
    pub(super) fn check_recorded(&self, range: &NdRange) -> ClResult<Option<Held>> {
        let (mut held, bound) = (Held::default(), self.bound.lock());
        self.check_limits(&bound, range)?;
        if bound.slots.iter().any(|slot| matches!(slot, Slot::Unset)) {
            return Ok(None);
        }
        self.hold_arguments(&bound, &mut held).map(|()| Some(held))
    }

    #[inline(always)]
    fn check_limits(&self, bound: &Bound, range: &NdRange) -> ClResult {
        self.check_local_size(range)?;
        let needed = self.code.local_memory_size(&bound.values);
        let available = like::answer(CL_DEVICE_LOCAL_MEM_SIZE, limits::LOCAL_MEMORY);
        Ok(range::check_local_memory(needed, available)?)
    }

    /// For the findings of a launch that is being enqueued, if kernels are checked.
    #[inline]
    pub fn reporter(&self) -> Option<Epilogue<Launch>> {
        Some(self.program.context.checking?.reporter(&self.program, &self.signature().name))
    }

    /// What each argument points into.
    #[cold]
    fn memory(&self, bound: &Bound) -> Vec<Option<Memory>> {
        let describe = |(index, arg): (usize, &KernelArg)| match (&bound.slots[index], arg.kind) {
            (Slot::Mem(mem), _) => mem.upgrade()?.describe(),
            (_, ArgKind::Pointer(Space::Global | Space::Constant)) => {
                let pointer = bound.values.address(index)? as usize;
                let (start, size) = self.program.context.addresses.svm_allocation(pointer)?;
                let (address, size) = (start as u64, size as u64);
                let (readable, writable, is_at_start) = (true, true, start == pointer);
                Some(Memory {
                    address,
                    size,
                    readable,
                    writable,
                    is_lent: true,
                    is_at_start,
                    written: None,
                })
            }
            _ => None,
        };
        self.signature().args.iter().enumerate().map(describe).collect()
    }

    #[inline]
    fn hold_arguments(&self, bound: &Bound, held: &mut Held) -> ClResult {
        for slot in &bound.slots {
            match slot {
                Slot::Unset => return Err(ClError(CL_INVALID_KERNEL_ARGS)),
                Slot::Plain => {}
                Slot::Mem(mem) => {
                    held.mems.push(mem.upgrade().ok_or(ClError(CL_INVALID_KERNEL_ARGS))?)
                }
                Slot::Address(owner) => held.add_owner(owner),
            }
        }
        for list in &bound.listed {
            list.iter().for_each(|owner| held.add_owner(owner));
        }
        held.indirect = bound.unlisted;
        Ok(())
    }

    #[inline]
    fn check_local_size(&self, range: &NdRange) -> ClResult {
        let signature = self.signature();
        let sizes = |sides: [u64; 3]| sides.map(|side| side as usize);
        let required = signature.required_local_size.map(|size| size.map(|side| side as usize));
        let Some(local) = range.local.map(sizes).or(required) else { return Ok(()) };
        let limits = GroupLimits {
            required,
            most_items: like::work_group_size(),
            largest_sides: &like::work_item_sizes(),
            is_uniform: signature.uniform_work_groups
                || like::answer(CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT, 1u8) == 0,
        };
        let items = range::check_work_group(&sizes(range.global), &local, &limits)?;
        let sub_groups = items.div_ceil(self.sub_group_size()) as u64;
        let is_as_required =
            signature.required_sub_groups.is_none_or(|count| sub_groups == count.get().into());
        require(is_as_required, CL_INVALID_WORK_GROUP_SIZE)
    }

    #[cold]
    fn explain(&self, error: LaunchError) -> ClError {
        let name = &self.signature().name;
        self.program.context.report(&format!("kernel `{name}` cannot be launched: {error}"));
        ClError(match error {
            LaunchError::OutOfMemory => CL_OUT_OF_HOST_MEMORY,
            LaunchError::TooLarge => CL_INVALID_GLOBAL_WORK_SIZE,
            LaunchError::Compiler(_) => CL_OUT_OF_RESOURCES,
        })
    }
}

#[inline]
fn bind_memory(values: &mut Arguments, index: usize, kind: ArgKind, mem: &Mem) -> ClResult {
    match (kind, &mem.image) {
        (ArgKind::Pointer(_), None) => values.set_address(index, mem.address() as u64),
        (ArgKind::Image(kind, access), Some(image)) => {
            let forbidden = match access {
                ImageAccess::ReadOnly => MemFlags::WRITE_ONLY,
                ImageAccess::WriteOnly => MemFlags::READ_ONLY,
                ImageAccess::ReadWrite => MemFlags::WRITE_ONLY | MemFlags::READ_ONLY,
            };
            require(
                image.kind() == kind && !mem.flags.intersects(forbidden),
                CL_INVALID_ARG_VALUE,
            )?;
            let descriptor = (&raw const image.descriptor).expose_provenance();
            values.set_image(index, descriptor as u64, image.descriptor.format);
        }
        _ => return Err(ClError(CL_INVALID_MEM_OBJECT)),
    }
    Ok(())
}
