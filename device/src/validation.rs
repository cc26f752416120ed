//! What the device does for the validation layer.

mod structures;

use std::sync::Arc;

use cloison_api::cl_platform_id;
use cloison_driver::{Diagnostic, Gutter};
use cloison_layers_interface::*;

use crate::api::platform;
use crate::core::checked::Checking;
use crate::shadow::{Record, Shadow};

pub struct ForValidation;

impl CpuDevice for ForValidation {
    fn platform(&self) -> cl_platform_id {
        platform().handle()
    }

    fn review_source(&self, source: &[u8], options: &str) -> SourceReview {
        let review = cloison_driver::review_source(source, options);
        let remark = |Diagnostic { span, message, .. }| {
            let span = span?;
            let excerpt = span.quote("here", Gutter::Numbered);
            Some(Remark { message, file: span.file, line: span.line, column: span.column, excerpt })
        };
        let forbidden = review.forbidden.into_iter().filter_map(remark).collect();
        let suspicious = review.suspicious.into_iter().filter_map(remark).collect();
        SourceReview { forbidden, suspicious, unwritten: review.unwritten, kernels: review.kernels }
    }

    fn structure(
        &self,
        source: &[u8],
        options: &str,
        argument: (&str, usize),
    ) -> Option<Structure> {
        structures::of_argument(source, options, argument)
    }

    fn check_kernels(&self, observer: &'static dyn KernelObserver) -> bool {
        Checking::wanted_by(observer).map(|it| platform().checking.get_or_init(|| it)).is_some()
    }

    fn build_shadow(
        &self,
        recipe: &Recipe,
        like: &Imitation,
    ) -> Result<Box<dyn ShadowProgram>, String> {
        let checking = platform().checking.get().ok_or("no check is wanted")?;
        Ok(Box::new(Shadow::build(recipe, like, checking)?))
    }

    fn new_record(&self, size: usize) -> Option<Arc<dyn InitRecord>> {
        Some(Arc::new(Record::new(size)?))
    }
}
