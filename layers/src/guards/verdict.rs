//! Judging what an inspection has seen, and telling of it.

use super::Guards;
use super::kernels::Suspect;
use super::schedule::{Case, Inspection};
use super::zones::{Contents, Damage, ZONE, Zones};
use crate::locks::{Leaf, Mutex};
use crate::{Finding, Rule, vendor};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

/// An inspection that has been started, with its number.
type Started<'a> = Option<(u64, &'a Inspection)>;

/// The writes out of bounds that checks inside kernels have found, with a line and a work-item: each
/// message, by `KERNEL:LINE:COLUMN`.
static TOLD: Mutex<BTreeMap<String, String>, Leaf> = Mutex::new(BTreeMap::new());

/// Takes note of any finding, so that no overrun is told twice.
pub fn hear_of(finding: &Finding) {
    if let Finding {
        rule: Rule::KernelOutOfBounds,
        parameter: Some(place),
        message,
        excerpt: Some(_),
        ..
    } = finding
        && !message.contains(" reads ")
    {
        TOLD.lock().entry(place.clone()).or_insert_with(|| message.clone());
    }
}

fn is_told(Suspect { parameter, .. }: &Suspect) -> bool {
    let (kernel, has_name) = (format!("{}:", parameter.kernel), parameter.name.ends_with('\''));
    let is_same = |(place, message): (&String, &String)| {
        place.starts_with(&kernel) && (!has_name || message.contains(&parameter.name))
    };
    TOLD.lock().iter().any(is_same)
}

impl Guards {
    /// For an inspection that has ended.
    pub(super) fn conclude(&self, number: u64) {
        self.judges.fetch_add(1, SeqCst);
        let inspection = self.schedule.lock().started.remove(&number);
        inspection.iter().for_each(|it| self.judge(&it.case, Some((number, it))));
        self.judges.fetch_sub(1, SeqCst);
    }

    pub(super) fn is_judging(&self) -> bool {
        self.judges.load(SeqCst) > 0
    }

    /// Judges an inspection that has ended, or without one looks at the zones now.
    pub(super) fn judge(&self, case: &Case, started: Started) {
        let Case { zones, filling, .. } = case;
        // One that has failed, as behind a user event, has left whatever was there.
        if !filling.is_complete() {
            return zones.discard(filling);
        }
        self.compare(case, started);
        // A launch that is yet to run would damage a new filling, and the next would get the blame.
        if filling.is_damaged() && !self.schedule.lock().is_watching(zones) {
            zones.discard(filling);
        }
    }

    /// At exit, when the vendor can no longer be called.
    pub(super) fn judge_what_is_left(&self) {
        // Another thread may have been stopped in the middle of a call.
        let Some(schedule) = self.schedule.try_lock_for(Duration::from_secs(1)) else { return };
        let (started, due) = (schedule.started.clone(), Vec::from_iter(schedule.due().cloned()));
        drop(schedule);
        let is_filled = |case: &&Case| case.filling.is_known_complete();
        let copies =
            started.iter().filter(|(_, it)| is_filled(&&it.case) && it.snapshot.is_mapped());
        for (&number, inspection) in copies {
            self.compare(&inspection.case, Some((number, inspection)));
        }
        let cases = started.values().map(|inspection| &inspection.case).chain(&due);
        cases.filter(is_filled).for_each(|case| self.compare(case, None));
        std::mem::forget((started, due));
        // A vendor's thread may be looking up the lines for a finding.
        vendor::poll_until(Duration::from_secs(30), || !self.is_judging());
    }

    fn compare(&self, Case { zones, filling, suspects, .. }: &Case, started: Started) {
        let copied = started.map(|(_, inspection)| inspection.snapshot.contents());
        let Some(contents): Option<Contents> = copied.or_else(|| zones.look()) else { return };
        let damage = filling.compare(zones, &contents);
        if damage == Damage::default() {
            return;
        }
        zones.was_damaged.store(true, Relaxed);
        let rivals = self.schedule.lock().rivals(zones, started);
        let mut all = Vec::new();
        for suspect in suspects.iter().rev().chain(&rivals) {
            if !all.contains(&suspect) {
                all.push(suspect);
            }
        }
        if let Some((first, others)) =
            all.split_first().filter(|_| !all.iter().all(|it| is_told(it)))
        {
            self.validator.report(finding(zones, damage, first, others));
        }
    }
}

fn finding(zones: &Zones, damage: Damage, suspect: &Suspect, others: &[&Suspect]) -> Finding {
    let Suspect { parameter, bytes, call, site } = suspect;
    let offset = |at: usize| at as i128 - bytes.start as i128;
    let edges = [zones.inside.start - ZONE, zones.inside.end + ZONE];
    let goes_on = damage.iter().flatten().any(|it| it.start == edges[0] || it.end == edges[1]);
    let runs = damage.into_iter().flatten().map(|run| match run.len() {
        1 => format!("offset {}", offset(run.start)),
        _ => format!("offsets {} to {}", offset(run.start), offset(run.end - 1)),
    });
    let mut message = format!(
        "in kernel '{}', a write changes {} of {}, which has {} bytes",
        parameter.kernel,
        Vec::from_iter(runs).join(" and "),
        parameter.name,
        bytes.len()
    );
    if goes_on {
        message += "; the guard zone ends there, and other memory may be damaged";
    }
    let name =
        |it: &Suspect| format!("kernel '{}' through {}", it.parameter.kernel, it.parameter.name);
    let mut names = vec![name(suspect)];
    for other in others.iter().map(|other| name(other)) {
        if !names.contains(&other) {
            message += &format!("; or else it is {other}");
            names.push(other);
        }
    }
    let finding = Finding::new(Rule::KernelOutOfBounds, call, message).at(*site);
    let finding = finding.about(format_args!("{} of {}", parameter.name, parameter.kernel));
    let elsewhere = others.iter().filter(|other| other.site != *site);
    elsewhere.fold(finding, |finding, other| {
        finding
            .note(format!("it may also be this launch of '{}'", other.parameter.kernel), other.site)
    })
}
