//! Creating and building programs.

use super::*;
use crate::memory;

/// Makes vendors tell a kernel's signature, which the checks of its arguments need.
const ARGUMENT_INFO: &str = "-cl-kernel-arg-info";

impl Checker<'_> {
    pub(super) fn create_program(&mut self) -> Verdict {
        let is_source = self.call.function == Function::clCreateProgramWithSource;
        let name = if is_source { "strings" } else { "binaries" };
        let (count, list, lengths) =
            (self.call.word(1), self.call.named(name), self.call.named("lengths"));
        require!(self, count != 0, InvalidValue, CL_INVALID_VALUE, "count", "count is 0");
        require!(self, list != 0, InvalidValue, CL_INVALID_VALUE, name, "{name} is NULL");
        require!(
            self,
            is_source || lengths != 0,
            InvalidValue,
            CL_INVALID_VALUE,
            "lengths",
            "lengths is NULL"
        );
        let lengths = memory::read_array::<usize>(lengths, count);
        for (index, start) in memory::read_array::<usize>(list, count).into_iter().enumerate() {
            let name = format!("{name}[{index}]");
            match lengths.get(index) {
                Some(&length @ 1..) => {
                    self.check_host_range(&name, start, length, Effect::Reads, CL_INVALID_VALUE)?;
                }
                _ if is_source => self.check_string(&name, start)?,
                _ => require!(
                    self,
                    false,
                    InvalidValue,
                    CL_INVALID_VALUE,
                    "lengths",
                    "lengths[{index}] is 0"
                ),
            }
        }
        Ok(())
    }

    pub(super) fn build_program(&mut self) -> Verdict {
        let [handle, _, _, options] = self.call.words();
        for (index, name) in
            memory::read_array(self.call.named("header_names"), self.call.named("num_headers"))
                .into_iter()
                .enumerate()
        {
            self.check_string(&format!("header_names[{index}]"), name)?;
        }
        let object = self.tracker.objects.get(handle).ok_or(Stop::Blind)?;
        let serial = object.serial;
        let is_its_kernel = |it: &Object| {
            it.kind == HandleKind::Kernel
                && it.parents.first().is_some_and(|it| it.serial == serial)
        };
        if object.holders > 0
            && let Some(site) = self.tracker.objects.find(is_its_kernel).map(|it| it.created.site)
        {
            let message = format!("program {handle:#x} cannot be built again while it has kernels");
            let finding = self.finding(Rule::InvalidOperation, message).about("program");
            self.refuse(finding.note("one was created here", site), CL_INVALID_OPERATION)?;
        }
        let program = self.tracker.objects.program(handle).ok_or(Stop::Blind)?;
        // Its released kernels would still count as attached.
        if std::mem::replace(&mut program.was_built, true) {
            self.tracker.quarantine.drain(&mut self.plan.due);
        }
        if !program.from_source {
            return Ok(());
        }
        let options = memory::read_string(options).unwrap_or_default();
        let text = String::from_utf8_lossy(&options);
        let has = |prefix| text.split_whitespace().any(|option| option.starts_with(prefix));
        program.uniform_groups =
            has("-cl-uniform-work-group-size") || !has("-cl-std=") || has("-cl-std=CL1");
        program.own_options = None;
        if !has(ARGUMENT_INFO) {
            // In front, so that an unfinished last option stays the vendor's to refuse.
            let gap = if options.is_empty() { "" } else { " " };
            self.plan.options =
                Some([ARGUMENT_INFO.as_bytes(), gap.as_bytes(), &options, &[0]].concat());
            program.own_options = Some([&options[..], &[0]].concat());
        }
        Ok(())
    }

    pub(super) fn get_build_info(&mut self) -> Verdict {
        if self.call.word(2) == CL_PROGRAM_BUILD_OPTIONS as usize {
            let program = self.tracker.objects.program(self.call.word(0));
            self.plan.answer = program.and_then(|program| program.own_options.clone());
        }
        Ok(())
    }

    /// The answer to `CL_PROGRAM_BINARIES` goes through pointers that the application supplies.
    pub(super) fn get_program_info(&mut self) -> Verdict {
        let [_, name, size, value] = self.call.words();
        if name == CL_PROGRAM_BINARIES as usize && size >= size_of::<usize>() {
            let first = memory::read::<usize>(value).filter(|&first| first != 0);
            if let Some(first) = first {
                self.check_host_range("value[0]", first, 1, Effect::Writes, CL_INVALID_VALUE)?;
            }
        }
        self.count_reference()
    }
}
