//! `CLOISON_LOG`, and the other loaders' variables for the same purpose.
#![forbid(unsafe_code)]

use std::fmt::{self, Write};
use std::time::Instant;

use cloison_config::Settings;
use cloison_os::{env, stderr};
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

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
    let Some(filter) = settings.log.as_deref().or(inherited) else { return };
    match filter.parse::<Targets>() {
        Ok(targets) => {
            let lines = Lines { started: Instant::now() };
            let subscriber = tracing_subscriber::registry().with(lines).with(targets);
            let _ = tracing::subscriber::set_global_default(subscriber);
        }
        Err(error) => stderr::warn(format_args!("CLOISON_LOG: {filter:?} is ignored: {error}")),
    }
}

/// The stock formatter keeps a buffer for each thread, which is gone by the time exit handlers run.
struct Lines {
    started: Instant,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (source, millis) = (event.metadata(), self.started.elapsed().as_secs_f64() * 1e3);
        let mut line = format!("{millis:8.2} ms {:5} {}:", source.level(), source.target());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        stderr::warn(line);
    }
}
