//! Shared virtual memory, and Intel's unified shared memory, which differs mostly in its names.

use super::*;
use crate::call::Args;
use cloison_rules::{flags, usm};

/// A live allocation, after its start.
type Found = Option<(usize, Allocation)>;

fn unified_kind(allocator: Function) -> Option<cl_unified_shared_memory_type_intel> {
    match allocator {
        Function::clHostMemAllocINTEL => Some(CL_MEM_TYPE_HOST_INTEL),
        Function::clDeviceMemAllocINTEL => Some(CL_MEM_TYPE_DEVICE_INTEL),
        Function::clSharedMemAllocINTEL => Some(CL_MEM_TYPE_SHARED_INTEL),
        _ => None,
    }
}

impl Checker<'_> {
    pub(super) fn svm_allocate(
        &mut self,
        flags: cl_svm_mem_flags,
        size: usize,
        alignment: cl_uint,
    ) -> Verdict {
        self.obey(flags::check_svm_allocation(flags, alignment), NO_OBJECT)?;
        if self.has_vendor_settings(flags.into()) {
            Ok(())
        } else {
            self.check_allocation_size(size)
        }
    }

    pub(super) fn usm_allocate(&mut self, size: usize, alignment: cl_uint) -> Verdict {
        let kind = unified_kind(self.call.function()).ok_or(Stop::Blind)?;
        let flags = self.call.property(CL_MEM_ALLOC_FLAGS_INTEL);
        self.obey(usm::check_alignment(alignment), NO_OBJECT)?;
        self.obey(usm::check_placement(kind, flags.unwrap_or(0)), NO_OBJECT)?;
        // Another property may lift the limit on sizes.
        let has_others = self.call.properties().len() > usize::from(flags.is_some());
        if has_others { Ok(()) } else { self.check_allocation_size(size) }
    }

    /// For any call that has succeeded.
    pub(super) fn record_allocation(&mut self, start: usize) {
        let (flags, size) = match self.call.args() {
            _ if start == 0 => return,
            Args::clSVMAlloc { flags, size, .. } => (flags, size),
            Args::clHostMemAllocINTEL { size, .. }
            | Args::clDeviceMemAllocINTEL { size, .. }
            | Args::clSharedMemAllocINTEL { size, .. } => (0, size),
            _ => return,
        };
        let (serial, created) = (self.tracker.objects.next_serial(), self.origin());
        let (context, unified) = (self.subject().cast(), unified_kind(created.function));
        let allocation = Allocation { serial, size, unified, flags, context, created, freed: None };
        self.tracker.allocations.insert(start, allocation);
    }

    /// Whether the call's pointers are meant for allocations, rather than for any host memory.
    pub(super) fn takes_allocations(&self) -> bool {
        let attributes = self.call.attributes();
        attributes.svm || attributes.usm || attributes.command_buffer
    }

    /// The vendor is to find an allocation that was freed gone, as it would without us.
    pub(super) fn query_allocation(&mut self, pointer: usize) -> Verdict {
        if self.tracker.allocation_at(pointer).is_some_and(|(_, it)| it.freed.is_some()) {
            self.tracker.quarantine.drain(&mut self.actions.due);
        }
        Ok(())
    }

    /// The allocation that a pointer is in; `None` for other memory. Using a freed one breaks `rule`.
    fn live_allocation(
        &mut self,
        name: &str,
        pointer: usize,
        rule: Rule,
        code: cl_int,
    ) -> Verdict<Found> {
        let Some((start, &allocation)) = self.tracker.allocation_at(pointer) else {
            return Ok(None);
        };
        let (own, context) = (allocation.context, self.context());
        // To another context, what the host can reach is host memory like any other.
        let is_bound =
            allocation.unified.is_none() || allocation.is_on_device() || rule == Rule::OverRelease;
        let (rule, fault) = if allocation.freed.is_some() {
            (rule, "was freed".to_owned())
        } else if is_bound && self.takes_allocations() && !context.is_null() && context != own {
            (Rule::WrongContext, format!("is of context {own:#x}, not {context:#x}"))
        } else {
            return Ok(Some((start, allocation)));
        };
        let finding = self.misused(rule, name, pointer, allocation, &fault);
        Err(self.give_up(finding, code))
    }

    fn misused(
        &self,
        rule: Rule,
        name: &str,
        pointer: usize,
        it: Allocation,
        fault: &str,
    ) -> Finding {
        let message = format!("{name} ({pointer:#x}) is {} that {fault}", it.memory());
        let finding = self.finding(rule, message).about(name);
        let finding = finding.note("it was allocated here", it.created.site);
        finding.note("and freed here", it.freed.unwrap_or_default())
    }

    /// One past the end is as good a pointer as any, for an empty array.
    pub(super) fn is_end_of_allocation(&self, pointer: usize) -> bool {
        let is_live = |at| self.tracker.allocation_at(at).is_some_and(|(_, it)| it.freed.is_none());
        is_live(pointer.wrapping_sub(1)) && !is_live(pointer)
    }

    /// For a pointer that must be shared virtual memory, unless all memory is.
    pub(super) fn svm_pointer(
        &mut self,
        name: &str,
        pointer: usize,
        code: cl_int,
    ) -> Verdict<Found> {
        let found = self.live_allocation(name, pointer, Rule::UseAfterRelease, code)?;
        if found.is_none() && !self.tracker.unseen.allocations {
            let shares_all =
                self.devices()?.iter().any(|it| it.svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0);
            require!(
                self,
                shares_all && !self.tracker.objects.is_owned(AnyHandle(pointer)),
                UnknownHandle,
                code,
                name,
                "{name} is {}, which is not memory from clSVMAlloc",
                self.tracker.describe(AnyHandle(pointer))
            );
            // Kernels now reach the host's own memory.
            self.tracker.unseen.writes = true;
        }
        Ok(found)
    }

    /// Any pointer may be given as unified shared memory, as long as the kernel does not follow it.
    pub(super) fn usm_pointer(
        &mut self,
        kernel: cl_kernel,
        name: &str,
        pointer: usize,
        code: cl_int,
    ) -> Verdict<Found> {
        if let Some((_, &allocation)) = self.tracker.allocation_at(pointer)
            && allocation.freed.is_some()
        {
            // The memory is in quarantine, so the kernel can do no harm with it.
            let finding =
                self.misused(Rule::UseAfterRelease, name, pointer, allocation, "was freed");
            self.report(finding);
            return Ok(None);
        }
        let found = self.live_allocation(name, pointer, Rule::UseAfterRelease, code)?;
        if found.is_some() {
            return Ok(found);
        }
        let (handle, tracker) = (AnyHandle(pointer), &mut *self.tracker);
        tracker.objects.kernel(kernel).ok_or(Stop::Blind)?.is_indirect = true;
        require!(
            self,
            !self.tracker.objects.is_owned(handle),
            WrongType,
            code,
            name,
            "{name} must point to memory, but is {}",
            self.tracker.describe(handle)
        );
        let shares_all =
            |it: &Arc<Device>| it.has_system_usm || it.svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0;
        let is_reachable =
            self.devices()?.iter().any(shares_all) && memory::obstacle(pointer, 1, false).is_none();
        if !is_reachable && !self.tracker.unseen.allocations {
            let message = format!(
                "{name} is {pointer:#x}, which is in no allocation that the device can reach"
            );
            self.report(self.finding(Rule::Dubious, message).about(name));
        }
        Ok(None)
    }

    /// Checks that a range which starts in an allocation ends in it.
    pub(super) fn svm_range(&mut self, name: &str, pointer: usize, size: usize) -> Verdict {
        let found = self.live_allocation(name, pointer, Rule::UseAfterRelease, CL_INVALID_VALUE)?;
        let Some((start, allocation)) = found else { return Ok(()) };
        let (bytes, room) = (PitchedBox::linear(pointer - start, size), allocation.size);
        if bytes.end() <= room {
            return Ok(());
        }
        let message = format!(
            "the call needs {bytes} of {} {start:#x}, which has {room} bytes",
            allocation.noun()
        );
        let finding = self.finding(Rule::PastBlock, message).about(name);
        self.refuse(
            finding.note("it was allocated here", allocation.created.site),
            CL_INVALID_VALUE,
        )
    }

    /// The allocation that starts at a pointer which is to be freed.
    fn allocation_to_free(&mut self, name: &str, pointer: usize) -> Verdict<Allocation> {
        let found = self.live_allocation(name, pointer, Rule::OverRelease, CL_INVALID_VALUE)?;
        let is_usm = self.call.attributes().usm;
        let fits =
            |(start, it): (usize, Allocation)| start == pointer && it.unified.is_some() == is_usm;
        require!(
            self,
            found.map_or(self.tracker.unseen.allocations, fits),
            UnknownHandle,
            CL_INVALID_VALUE,
            name,
            "{name} is {}, which {} did not return, or which was freed",
            self.tracker.describe(AnyHandle(pointer)),
            if is_usm { "an allocator of unified shared memory" } else { "clSVMAlloc" }
        );
        found.filter(|&it| fits(it)).map(|it| it.1).ok_or(Stop::Blind)
    }

    /// `waits` if the vendor is to wait for the commands that use the memory.
    pub(super) fn free(&mut self, name: &str, pointer: usize, waits: bool) -> Verdict {
        if pointer == 0 {
            return Ok(());
        }
        let Allocation { serial, size, context, unified, .. } =
            self.allocation_to_free(name, pointer)?;
        let Tracker { storages, transfers, order, indirect, unseen, .. } = &mut *self.tracker;
        let accesses = storages.remove(&serial).unwrap_or_default().accesses;
        let on_it = transfers
            .iter()
            .filter(|it| intersect(&it.region.bounds(), &(pointer..pointer + size)));
        let users =
            accesses.into_iter().map(|it| it.command).chain(on_it.map(|it| it.command.clone()));
        let users: Vec<Command> = users.filter(|it| !order.is_done(it.epoch)).collect();
        if waits && (!users.is_empty() || !order.has_ended(indirect) || unseen.commands) {
            let mut after = indirect.clone();
            users.iter().for_each(|user| order.merge(&mut after, &user.clock()));
            (self.work().after, self.actions.blocks) = (after, true);
            self.tracker.allocations.remove(&pointer);
            return Ok(());
        }
        let may_be_in_use = unified.is_some() && !order.has_ended(indirect) && !unseen.commands;
        let pending = users.first();
        let is_in_use = pending.is_some() && !self.tracker.unseen.commands;
        let keeps = match is_in_use {
            true => self.filter.checks(Rule::SvmFreedInUse),
            // A kernel may hold a pointer into it.
            false => [Rule::UseAfterRelease, Rule::KernelOutOfBounds]
                .iter()
                .any(|&it| self.filter.checks(it)),
        };
        if let Some(command) = pending.filter(|_| is_in_use) {
            let message =
                format!("{pointer:#x} is freed, but {} may still be using it", command.describe());
            let finding = self.finding(Rule::SvmFreedInUse, message).about(name);
            let note = "it was enqueued here, and nothing has waited for it";
            self.report(finding.note(note, command.origin.site));
        } else if may_be_in_use {
            let message = format!(
                "{pointer:#x} is freed, but a kernel with indirect access has not been waited for"
            );
            self.report(self.finding(Rule::Dubious, message).about(name));
        }
        // clSVMAlloc does not say why it fails, so it could not be tried again with more room.
        let largest = unified.map_or(MAX_BYTES_FOR_AN_ITEM, |_| MAX_BYTES_FOR_AN_ALLOCATION);
        if keeps && (is_in_use || size <= largest) {
            self.tracker.allocations.entry(pointer).and_modify(|it| it.freed = Some(self.site));
            self.actions.withheld = true;
            if !is_in_use {
                let item = Held::Svm { context, pointer, is_unified: unified.is_some() };
                self.tracker.quarantine.add(item, size, &mut self.actions.due);
            }
        } else {
            self.tracker.allocations.remove(&pointer);
        }
        Ok(())
    }

    pub(super) fn svm_enqueue_free(&mut self, pointers: List<usize>) -> Verdict {
        for pointer in pointers.read().into_iter().filter(|&pointer| pointer != 0) {
            let Allocation { serial, size, .. } = self.allocation_to_free("pointers", pointer)?;
            let (owner, region) = (Owner::Svm(pointer), PitchedBox::linear(0, size));
            self.work().uses.push(Use { owner, storage: serial, region, effect: Effect::Writes });
        }
        Ok(())
    }

    /// Behind a user event, the memory is still there for other commands.
    pub(super) fn record_enqueued_free(&mut self, freed: &[Use], blockers: &Blockers) {
        for usage in freed {
            let Owner::Svm(start) = usage.owner else { continue };
            if self.tracker.order.is_blocked(blockers) {
                self.tracker.pending_frees.push((blockers.clone(), start, usage.storage));
            } else {
                self.tracker.drop_allocation(start, usage.storage);
            }
        }
    }

    pub(super) fn svm_copy(&mut self, target: usize, source: usize, size: usize) -> Verdict {
        let bytes = PitchedBox::linear(0, size);
        self.use_host("dst_ptr", target, bytes, Effect::Writes)?;
        self.use_host("src_ptr", source, bytes, Effect::Reads)?;
        require!(
            self,
            !bytes.shifted(target).overlaps(&bytes.shifted(source)),
            CopyOverlap,
            CL_MEM_COPY_OVERLAP,
            "dst_ptr",
            "the {size} bytes at src_ptr ({source:#x}) and at dst_ptr ({target:#x}) overlap"
        );
        Ok(())
    }

    /// The allocation of a map or an unmap, if it is one that needs them.
    fn coarse_allocation(&mut self, pointer: usize) -> Verdict<(usize, Serial)> {
        let found = self.svm_pointer("svm_ptr", pointer, CL_INVALID_VALUE)?;
        let coarse = found.filter(|it| it.1.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER == 0);
        coarse.map(|(start, allocation)| (start, allocation.serial)).ok_or(Stop::Blind)
    }

    pub(super) fn svm_map(&mut self, flags: cl_map_flags, pointer: usize, size: usize) -> Verdict {
        require!(self, size != 0, InvalidValue, CL_INVALID_VALUE, "size", "size is 0");
        self.svm_range("svm_ptr", pointer, size)?;
        let (start, storage) = self.coarse_allocation(pointer)?;
        self.map(Owner::Svm(start), storage, PitchedBox::linear(pointer - start, size), flags)
    }

    pub(super) fn svm_unmap(&mut self, pointer: usize) -> Verdict {
        let (start, storage) = self.coarse_allocation(pointer)?;
        self.unmap(Owner::Svm(start), storage, pointer, "svm_ptr")
    }

    pub(super) fn svm_migrate(&mut self, pointers: List<usize>, sizes: List<usize>) -> Verdict {
        let sizes = sizes.read();
        for (index, pointer) in pointers.read().into_iter().enumerate() {
            let name = format!("pointers[{index}]");
            self.svm_pointer(&name, pointer, CL_INVALID_VALUE)?;
            self.svm_range(&name, pointer, sizes.get(index).copied().unwrap_or(0))?;
        }
        Ok(())
    }
}
