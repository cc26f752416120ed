//! Remembering reports for as long as they hold.
//!
//! A report is filed under the machine's circumstances and the values of the environment variables
//! that the vendor was seen to read. It holds while none of the files involved has changed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cloison_os::{conditions, files, search};
use serde::{Deserialize, Serialize};

use super::{Ending, Report, Trial};
use crate::discovery::Candidate;
use crate::store::{self, Store};

/// Failures may have causes that we cannot see, so they are tried again: a hang soon, since a busy
/// device can look like one.
const HANG_LIFETIME: Duration = Duration::from_secs(5 * 60);
const FAILURE_LIFETIME: Duration = Duration::from_secs(60 * 60);

#[derive(Serialize, Deserialize)]
struct Record {
    report: Report,
    files: u64,
    made: SystemTime,
}

pub(super) fn circumstances() -> u64 {
    let mut hasher = DefaultHasher::new();
    conditions::hash_circumstances(&mut hasher);
    store::digest((hasher.finish(), search::LINKER_VARIABLES.map(std::env::var_os)))
}

/// One vendor's place in the cache.
pub(super) struct Shelf<'a> {
    store: &'a Store,
    candidate: &'a Candidate,
    vendor: u64,
}

impl<'a> Shelf<'a> {
    pub fn new(store: &'a Store, candidate: &'a Candidate, circumstances: u64) -> Self {
        Self { store, candidate, vendor: store::digest((circumstances, &candidate.library)) }
    }

    fn variables(&self) -> BTreeSet<OsString> {
        self.store.get(self.vendor, "variables").unwrap_or_default()
    }

    pub fn key(&self) -> u64 {
        self.key_given(&self.variables())
    }

    fn key_given(&self, variables: &BTreeSet<OsString>) -> u64 {
        let values: Vec<_> = variables.iter().map(|name| (name, std::env::var_os(name))).collect();
        store::digest((self.vendor, values))
    }

    pub fn get(&self, key: u64, limit: Duration) -> Option<Report> {
        let Record { report, files, made } = self.store.get(key, "report")?;
        let lifetime = match report.failure.as_ref().map(|failure| &failure.ending) {
            Some(Ending::Hung(waited)) if *waited < limit => Duration::ZERO,
            Some(Ending::Hung(_) | Ending::Killed) => HANG_LIFETIME,
            None if report.refusal.is_none() => Duration::MAX,
            _ => FAILURE_LIFETIME,
        };
        let is_young = lifetime == Duration::MAX || made.elapsed().is_ok_and(|age| age < lifetime);
        (is_young && files == self.digest_files(&report)).then_some(report)
    }

    /// Files a finished trial, and gives its report the key of its footprint.
    pub fn put(&self, trial: &mut Trial) {
        let files = self.digest_files(&trial.report);
        trial.report.footprint = store::digest((files, &trial.footprint));
        let mut variables = self.variables();
        variables.append(&mut trial.variables);
        let record = Record { report: trial.report.clone(), files, made: SystemTime::now() };
        // In this order, whoever finds one file finds those that it leads to.
        if self.store.put(record.report.footprint, "footprint", &trial.footprint)
            && self.store.put(self.key_given(&variables), "report", &record)
        {
            self.store.put(self.vendor, "variables", &variables);
        }
    }

    /// Covers the files that were loaded, and the places where another could take their place.
    fn digest_files(&self, report: &Report) -> u64 {
        let loaded: Vec<&Path> =
            report.libraries.iter().map(Path::new).chain(self.candidate.file.as_deref()).collect();
        let mut watched: Vec<PathBuf> = loaded.iter().map(PathBuf::from).collect();
        for folder in search::environment_folders() {
            watched.extend(loaded.iter().filter_map(|it| it.file_name()).map(|it| folder.join(it)));
        }
        if report.failure.is_some() || report.refusal.is_some() {
            // What was missing may turn up.
            watched
                .extend(self.candidate.file.as_deref().and_then(Path::parent).map(PathBuf::from));
            watched.extend(search::environment_folders());
        }
        store::digest(watched.iter().map(|path| files::stamp(path)).collect::<Vec<_>>())
    }
}
