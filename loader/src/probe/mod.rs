//! Meeting each vendor in a helper process before it is let near the application.
#![forbid(unsafe_code)]

mod cache;
pub mod protocol;
mod trial;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cloison_config::Settings;
use cloison_os::helper::{Command, signal_name};
use cloison_os::layout;
use serde::{Deserialize, Serialize};

use crate::clash::Footprint;
use crate::discovery::Candidate;
use crate::icd::Refusal;
use crate::store::{Claim, Store};
use cache::Shelf;
use protocol::{EXIT_STEP, Frame, PlatformFacts};
pub use trial::Trial;

/// How long one step may take, unless `probe_timeout` says otherwise.
pub const DEFAULT_LIMIT: Duration = Duration::from_secs(10);

pub const EXECUTABLE: &str = "cloison-probe";
pub use layout::LOADER;

/// A loader that a vendor calls from a helper must find nothing to load, check or trace.
pub const INERT_LOADER: [(&str, &str); 9] = [
    ("OCL_ICD_VENDORS", "/nonexistent"),
    ("OCL_ICD_FILENAMES", ""),
    ("OPENCL_LAYERS", ""),
    ("OPENCL_LAYER_PATH", "/nonexistent"),
    ("CLOISON_REGISTRY", "off"),
    ("CLOISON_CPU", "off"),
    ("CLOISON_VALIDATE", "off"),
    ("CLOISON_TRACE", "off"),
    ("CLOISON_TRACE_SUMMARY", "off"),
];

/// What the probe found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub failure: Option<Failure>,
    pub refusal: Option<Refusal>,
    pub platforms: Vec<PlatformFacts>,
    /// The files that the vendor brings into a process.
    pub libraries: Vec<OsString>,
    /// The signals whose handlers it replaces.
    pub signals: Vec<i32>,
    /// The key of its [`Footprint`], which is large and seldom needed.
    pub(crate) footprint: u64,
}

/// How a vendor brought the probe down.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// The call that it was in.
    pub step: String,
    pub ending: Ending,
    pub backtrace: Vec<Frame>,
    pub last_words: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Crashed(i32),
    Exited(i32),
    Hung(Duration),
    /// It closed or wrote to a descriptor of the probe's.
    Meddled,
    Killed,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.ending {
            Ending::Crashed(signal) => write!(f, "it crashed with {}", signal_name(*signal)),
            Ending::Exited(status) => write!(f, "it ended the process with status {status}"),
            Ending::Hung(limit) => write!(f, "it hung for {} s", limit.as_secs_f64()),
            Ending::Meddled => f.write_str("it used a file descriptor that was not its own"),
            Ending::Killed => f.write_str("it was killed"),
        }?;
        let is_crash = matches!(self.ending, Ending::Crashed(_));
        // Windows names the module of every crash, and its users look for that.
        if let Some(frame) = self.backtrace.first().filter(|_| cfg!(windows) && is_crash) {
            let module = Path::new(&frame.module).file_name().unwrap_or_default();
            write!(f, " at {}+{:#x}", module.display(), frame.offset)?;
        }
        match self.step.as_str() {
            "dlopen" => f.write_str(" while it was being loaded"),
            EXIT_STEP => f.write_str(" when the process exited"),
            call => write!(f, " in {call}"),
        }
    }
}

/// Whether earlier reports will do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    Cached,
    Fresh,
}

/// A report, with its footprint if that has only just been taken.
pub(crate) type Findings = (Report, Option<Footprint>);

/// The command for a probe, whose remaining arguments say what to do.
pub fn command() -> Option<Command> {
    let mut command = Command::new(layout::helper(EXECUTABLE)?);
    command.arg(protocol::VERSION).arg(loader_file().unwrap_or_default());
    Some(command)
}

/// Our `libOpenCL.so.1` or `OpenCL.dll`.
pub fn loader_file() -> Option<PathBuf> {
    if layout::in_shared_library() { layout::own_file() } else { layout::library(LOADER) }
}

enum State {
    Waiting,
    Running(Box<Trial>, Claim),
    /// With nothing, if no probe can be run.
    Done(Option<Findings>),
}

/// Probes all the vendors at once, on this thread. Of the processes that share a cache and need the
/// same report at the same time, one makes it and the others wait.
pub(crate) fn run_all(
    candidates: &[&Candidate],
    store: &Store,
    settings: &Settings,
    freshness: Freshness,
) -> Vec<Option<Findings>> {
    let limit = settings.probe_timeout.unwrap_or(DEFAULT_LIMIT);
    let prober = Prober { store, limit, freshness, began: Instant::now() };
    let circumstances = cache::circumstances();
    let mut states: Vec<State> = candidates.iter().map(|_| State::Waiting).collect();
    loop {
        for (state, candidate) in states.iter_mut().zip(candidates) {
            let shelf = Shelf::new(store, candidate, circumstances);
            *state = match std::mem::replace(state, State::Waiting) {
                State::Waiting => prober.begin(candidate, &shelf),
                State::Running(trial, claim) => prober.advance(trial, claim, &shelf),
                done => done,
            };
        }
        if states.iter().all(|state| matches!(state, State::Done(_))) {
            let findings = |state| if let State::Done(findings) = state { findings } else { None };
            return states.into_iter().map(findings).collect();
        }
        Trial::wait_for_any(states.iter().filter_map(|state| match state {
            State::Running(trial, _) => Some(&**trial),
            _ => None,
        }));
    }
}

struct Prober<'a> {
    store: &'a Store,
    limit: Duration,
    freshness: Freshness,
    began: Instant,
}

impl Prober<'_> {
    fn begin(&self, candidate: &Candidate, shelf: &Shelf<'_>) -> State {
        let key = shelf.key();
        let cached = || shelf.get(key, self.limit).filter(|_| self.freshness == Freshness::Cached);
        if let Some(report) = cached() {
            tracing::debug!("{}: the cached report holds", candidate.name);
            return State::Done(Some((report, None)));
        }
        // The process that has the claim may have been stopped.
        let impatient = self.freshness == Freshness::Fresh || self.began.elapsed() > self.limit * 2;
        let Some(claim) = self.store.claim(key).or_else(|| impatient.then(Claim::default)) else {
            return State::Waiting;
        };
        if shelf.key() != key || cached().is_some() {
            return State::Waiting;
        }
        let Some(mut command) = command() else {
            tracing::info!("{}: not probed, since {EXECUTABLE} is not installed", candidate.name);
            return State::Done(None);
        };
        command.arg("vendor").arg(&candidate.library);
        for (name, value) in INERT_LOADER {
            command.env(name, value);
        }
        tracing::debug!("{}: probing {}", candidate.name, candidate.library.display());
        match Trial::start(&mut command, self.limit, self.freshness == Freshness::Fresh) {
            Ok(trial) => State::Running(Box::new(trial), claim),
            Err(error) => {
                tracing::warn!("{}: not probed: {error}", candidate.name);
                State::Done(None)
            }
        }
    }

    fn advance(&self, mut trial: Box<Trial>, claim: Claim, shelf: &Shelf<'_>) -> State {
        if !trial.advance() {
            return State::Running(trial, claim);
        }
        if trial.report().is_none() {
            return State::Done(None);
        }
        shelf.put(&mut trial);
        drop(claim);
        self.store.sweep();
        State::Done(Some((trial.report, Some(trial.footprint))))
    }
}
