//! The lines that `CLOISON_LOG` asks for.

use std::fmt::{self, Write};
use std::time::Instant;

use cloison_os::stderr;
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Sends this library's events that pass `filter` to stderr. Call it once.
pub fn start_log(filter: &str) {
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
