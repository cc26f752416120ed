//! What validation says about kernels, with the CPU device's help. It asks the vendor, so no lock
//! is held.

use cloison_api::*;
use cloison_layers_interface::*;

use super::Validator;
use crate::call::{Args, Call};
use crate::vendor::Info;
use crate::{Finding, Rule, Site, chassis, thread};

pub(super) struct BuiltIn {
    device: &'static dyn CpuDevice,
    checks_kernels: bool,
}

impl Validator {
    pub fn connect(&'static self, device: &'static dyn CpuDevice) {
        self.built_in
            .get_or_init(|| BuiltIn { device, checks_kernels: device.check_kernels(self) });
    }

    pub(super) fn cpu_device(&self) -> Option<&'static dyn CpuDevice> {
        self.built_in.get().map(|it| it.device)
    }

    /// For a call whose handles are sound.
    pub(super) fn look_at_kernels(&self, call: &Call, site: Site) {
        use Function::*;
        match (call.function(), self.built_in.get()) {
            (clBuildProgram | clCompileProgram, Some(it)) => self.review(it.device, call, site),
            (clEnqueueNDRangeKernel | clEnqueueTask | clEnqueueCommandBufferKHR, Some(it))
                if it.checks_kernels =>
            {
                thread::with(|thread| thread.launch_site.set(site));
            }
            _ => {}
        }
    }

    fn review(&self, device: &dyn CpuDevice, call: &Call, site: Site) {
        let (Args::clBuildProgram { program, options, .. }
        | Args::clCompileProgram { program, options, .. }) = call.args()
        else {
            return;
        };
        let needs_review = [
            Rule::ForbiddenSource,
            Rule::SuspiciousSource,
            Rule::PossibleRace,
            Rule::PossibleUseWhileMapped,
        ];
        if !needs_review
            .iter()
            .chain(crate::checks::NEED_SUMMARIES)
            .any(|&rule| self.is_checking(rule))
        {
            return;
        }
        let source = program.list::<u8>(CL_PROGRAM_SOURCE);
        let options = as_on_its_devices(program, &options.read_lossy().unwrap_or_default());
        let SourceReview { forbidden, suspicious, unwritten, kernels } =
            device.review_source(&source, &options);
        self.track(|tracker| tracker.objects.program(program).map(|it| it.unwritten = unwritten));
        self.track(|tracker| tracker.objects.program(program).map(|it| it.summaries = kernels));
        let remarks = forbidden.into_iter().map(|it| (Rule::ForbiddenSource, it));
        let remarks = remarks.chain(suspicious.into_iter().map(|it| (Rule::SuspiciousSource, it)));
        for (rule, Remark { message, file, line, column, excerpt }) in remarks {
            let finding = Finding::new(rule, call.name(), message).at(site);
            // The position keeps the findings of one build apart.
            let finding = finding.about(format_args!("{file}:{line}:{column}"));
            self.report(Finding { excerpt: Some(excerpt), ..finding });
        }
    }
}

/// Build options with which our compiler picks the same types as the program's own.
pub(super) fn as_on_its_devices(program: cl_program, options: &str) -> String {
    let devices = program.list::<cl_device_id>(CL_PROGRAM_DEVICES);
    let lists: Vec<_> = devices.iter().filter_map(|it| it.text(CL_DEVICE_EXTENSIONS)).collect();
    let is_missing = |kind: &&str| !lists.iter().any(|it| it.contains(&format!("cl_khr_{kind}")));
    let missing = ["fp16", "fp64"].into_iter().filter(is_missing);
    missing.map(|it| format!("-Ucl_khr_{it} -U__opencl_c_{it} ")).collect::<String>() + options
}

impl KernelObserver for Validator {
    fn wants(&self, rule: KernelRule) -> bool {
        self.is_checking(rule.into())
    }

    fn launch_enqueued(&self) -> FindingSink {
        let site = thread::with(|thread| thread.launch_site.get());
        Box::new(move |KernelFinding { rule, kernel, remark, count }| {
            let Remark { message, line, column, excerpt, .. } = remark;
            let message = format!("in kernel '{kernel}', {message}");
            let finding = Finding::new(rule.into(), "clEnqueueNDRangeKernel", message).at(site);
            // The position keeps the findings of one enqueue apart.
            let finding = finding.about(format_args!("{kernel}:{line}:{column}"));
            let finding = Finding { excerpt: Some(excerpt), count, ..finding };
            // A fork or a bug may have turned validation off since the enqueue.
            super::active().and_then(|validator| chassis::guarded(|| validator.report(finding)));
        })
    }

    fn freed_allocations(&self) -> Vec<usize> {
        let allocations = &self.tracker.lock().allocations;
        allocations.iter().filter(|it| it.1.freed.is_some()).map(|it| *it.0).collect()
    }
}

impl From<KernelRule> for Rule {
    fn from(rule: KernelRule) -> Self {
        match rule {
            KernelRule::OutOfBounds => Self::KernelOutOfBounds,
            KernelRule::NullPointer => Self::KernelNullPointer,
            KernelRule::Misaligned => Self::KernelMisaligned,
            KernelRule::ReadOnly => Self::KernelReadOnly,
            KernelRule::WriteOnly => Self::KernelWriteOnly,
            KernelRule::ImageOutOfBounds => Self::KernelImageOutOfBounds,
            KernelRule::DataRace => Self::KernelDataRace,
            KernelRule::BarrierDivergence => Self::KernelBarrierDivergence,
            KernelRule::Uninitialised => Self::KernelUninitialised,
            KernelRule::DivisionByZero => Self::KernelDivisionByZero,
            KernelRule::PossibleRace => Self::KernelPossibleRace,
            KernelRule::PossiblyUninitialised => Self::KernelPossiblyUninitialised,
            KernelRule::Subscript => Self::KernelSubscript,
            KernelRule::SignedOverflow => Self::KernelSignedOverflow,
            KernelRule::Nan => Self::KernelNan,
        }
    }
}
