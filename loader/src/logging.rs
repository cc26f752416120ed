//! `CLOISON_LOG`, and the other loaders' variables for the same purpose.
#![forbid(unsafe_code)]

use cloison_config::Settings;
use cloison_os::env;

/// The Khronos loader's idea of true.
pub(crate) fn is_true(variable: &str) -> bool {
    env::var(variable).is_some_and(|value| ["1", "T", "true", "True"].contains(&value.as_str()))
}

/// `OCL_ICD_DEBUG`: 1 for warnings, 2 for a log, 4 for calls, 8 for everything.
fn debug_mask() -> u32 {
    env::var("OCL_ICD_DEBUG").map_or(0, |value| value.trim().parse().unwrap_or(1))
}

pub(crate) fn other_loaders_trace_calls() -> bool {
    debug_mask() & 4 != 0
}

pub(crate) fn start(settings: &Settings) {
    let inherited = match debug_mask() {
        mask if mask & 8 != 0 => Some("trace"),
        mask if mask & 2 != 0 || is_true("OCL_ICD_ENABLE_TRACE") => Some("cloison_loader=debug"),
        mask => (mask & 1 != 0).then_some("warn"),
    };
    if let Some(filter) = settings.log.as_deref().or(inherited) {
        cloison_config::start_log(filter);
    }
}
