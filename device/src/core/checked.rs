//! Checked kernels: what the checks need to know about memory, and where their findings go.

use std::ops::Range;
use std::sync::Arc;

use cloison_driver::check::{Allocation, Checks, Finding, InitTracker, Location, Memory, Rule};
use cloison_driver::{Gutter, Launch, Span};
use cloison_layers_interface::{KernelFinding, KernelObserver, KernelRule, Remark};
use cloison_rules::flags::MemFlags;

use super::{Context, Mem, Origin, Program, Shared};
use crate::raw::transfer::Transfer;
use crate::raw::work::Epilogue;

/// The checks that are compiled into kernels, and who wants them.
pub struct Checking {
    pub checks: Checks,
    observer: &'static dyn KernelObserver,
}

impl Checking {
    /// `None` if it wants no check.
    pub fn wanted_by(observer: &'static dyn KernelObserver) -> Option<Self> {
        let checks = Checks::of(|rule| observer.wants(kernel_rule(rule)));
        (checks != Checks::default()).then_some(Self { checks, observer })
    }

    /// Describes SVM and USM, each given by the application's address and the bytes that a launch sees.
    pub fn allocations(&self, all: impl IntoIterator<Item = (u64, Range<u64>)>) -> Vec<Allocation> {
        let freed = self.observer.freed_allocations();
        let is_freed = |address| freed.binary_search(&(address as usize)).is_ok();
        all.into_iter().map(|(at, bytes)| Allocation { bytes, is_freed: is_freed(at) }).collect()
    }

    /// Passes on the findings of a launch that is being enqueued.
    #[cold]
    pub fn reporter(&self, program: &Shared<Program>, kernel: &str) -> Epilogue<Launch> {
        let sink = Arc::new(self.sink(program, kernel));
        Box::new(move |launch| {
            launch.findings().into_iter().for_each(&*sink);
            for suspicion in launch.suspicions() {
                let (sink, finding) = (sink.clone(), suspicion.confirmed());
                suspicion.when_read(move || sink(finding));
            }
        })
    }

    /// The same for one finding at a time.
    #[cold]
    pub fn sink(
        &self,
        program: &Shared<Program>,
        kernel: &str,
    ) -> Box<dyn Fn(Finding) + Send + Sync> {
        let (sink, program, kernel) =
            (self.observer.launch_enqueued(), program.clone(), kernel.to_owned());
        Box::new(move |finding| {
            let source =
                if let Origin::Source(it) = &program.origin { Some(&it[..]) } else { None };
            sink(describe(source, &kernel, finding));
        })
    }
}

fn kernel_rule(rule: Rule) -> KernelRule {
    match rule {
        Rule::OutOfBounds => KernelRule::OutOfBounds,
        Rule::NullPointer => KernelRule::NullPointer,
        Rule::Misaligned => KernelRule::Misaligned,
        Rule::ReadOnly => KernelRule::ReadOnly,
        Rule::WriteOnly => KernelRule::WriteOnly,
        Rule::ImageOutOfBounds => KernelRule::ImageOutOfBounds,
        Rule::DataRace => KernelRule::DataRace,
        Rule::BarrierDivergence => KernelRule::BarrierDivergence,
        Rule::Uninitialised => KernelRule::Uninitialised,
        Rule::DivisionByZero => KernelRule::DivisionByZero,
        Rule::PossibleRace => KernelRule::PossibleRace,
        Rule::PossiblyUninitialised => KernelRule::PossiblyUninitialised,
        Rule::Subscript => KernelRule::Subscript,
        Rule::SignedOverflow => KernelRule::SignedOverflow,
        Rule::Nan => KernelRule::Nan,
    }
}

/// A record of what is written of a new buffer, if anyone cares.
pub fn new_record(context: &Context, is_blank: bool, size: usize) -> Option<Arc<InitTracker>> {
    context.checking.filter(|it| it.checks.uninitialised)?;
    let size = size as u64;
    if is_blank { InitTracker::new(size) } else { Some(InitTracker::complete(size)) }.map(Arc::new)
}

impl Mem {
    /// The record of the storage that it is part of, and the address at which that starts.
    fn record(&self) -> Option<(&Arc<InitTracker>, usize)> {
        let root = self.root();
        Some((root.written.as_ref()?, root.address()))
    }

    /// Notes that the host gives values to these bytes, by address and length, where they are its
    /// own. That happens at the enqueue, which may hide a fault but cannot invent one.
    #[inline]
    pub fn note_written(&self, ranges: impl IntoIterator<Item = (usize, usize)>) {
        let Some((written, start)) = self.context.checking.and_then(|_| self.record()) else {
            return;
        };
        for (address, length) in ranges.into_iter().filter(|&(address, _)| address >= start) {
            let offset = (address - start) as u64;
            written.mark(offset..offset.saturating_add(length as u64));
        }
    }

    /// Settles the suspicions about bytes that the host has mapped.
    pub fn note_mapped(&self, address: usize, length: usize, reads: bool) {
        if let Some((record, start)) = self.context.checking.and_then(|_| self.record()) {
            settle(record, start, [(address, length)], reads);
        }
    }

    /// For a kernel that is about to use it.
    pub fn describe(&self) -> Option<Memory> {
        // Writes to pixels, and through addresses that the application keeps, go unseen.
        if self.image.is_some() || self.has_device_address() {
            self.note_written([(self.address(), self.size())]);
        }
        self.image.is_none().then(|| Memory {
            address: self.address() as u64,
            size: self.size() as u64,
            readable: !self.flags.contains(MemFlags::WRITE_ONLY),
            writable: !self.flags.contains(MemFlags::READ_ONLY),
            is_lent: self.flags.contains(MemFlags::USE_HOST_PTR),
            is_at_start: true,
            written: self.record().map(|(it, start)| (it.clone(), (self.address() - start) as u64)),
        })
    }
}

/// The records of a copy's two buffers, each with the address at which it starts.
struct Carry([(Arc<InitTracker>, usize); 2]);

/// Confirms the suspicions about these rows, or ends them, where they lie in a record's buffer.
fn settle(
    record: &InitTracker,
    start: usize,
    rows: impl IntoIterator<Item = (usize, usize)>,
    reads: bool,
) {
    let rows = rows.into_iter().take_while(|_| record.is_under_suspicion());
    for (address, length) in rows.filter(|&(address, _)| address >= start) {
        let offset = (address - start) as u64;
        let bytes = offset..offset.saturating_add(length as u64);
        if reads { record.note_read(bytes) } else { record.note_overwritten(bytes) }
    }
}

/// Marks what a transfer writes. If it may copy uninitialised bytes, that has to wait until it has run,
/// as do the suspicions of the launches ahead of it.
#[cold]
pub fn note_transfer(transfer: &Transfer, mems: &[&Shared<Mem>]) -> Option<Epilogue<Transfer>> {
    let mut carry = None;
    if let [source, target] = mems
        && mems.iter().all(|mem| mem.image.is_none())
        && let Some(records) = source.record().zip(target.record())
        && !records.0.0.is_complete()
    {
        carry = Some(Carry(<[_; 2]>::from(records).map(|(it, start)| (it.clone(), start))));
    } else {
        mems.iter().for_each(|mem| mem.note_written(transfer.target_rows()));
    }
    let (record, start) = mems.last()?.record().map(|(it, start)| (it.clone(), start))?;
    let involves_host = mems.len() == 1;
    Some(Box::new(move |done| {
        carry.iter().for_each(|it| it.apply(done));
        settle(&record, start, done.target_rows(), false);
        let sources = done.source_rows().filter(|_| involves_host).into_iter().flatten();
        settle(&record, start, sources.zip(done.target_rows().map(|row| row.1)), true);
    }))
}

impl Carry {
    #[cold]
    fn apply(&self, copy: &Transfer) {
        let [(source, source_start), (target, target_start)] = &self.0;
        for (from, (to, length)) in copy.source_rows().into_iter().flatten().zip(copy.target_rows())
        {
            let (from, to) = ((from - source_start) as u64, (to - target_start) as u64);
            target.mark_like(to, source, from..from + length as u64);
        }
    }
}

pub fn describe(source: Option<&[u8]>, kernel: &str, finding: Finding) -> KernelFinding {
    let Finding { rule, message, location, other, count } = finding;
    let mut excerpt = quote(source, &location, "here");
    excerpt.extend(other.map(|other| quote(source, &other, rule.other_label())));
    let Location { file, line, column } = location;
    let remark = Remark { message, file, line, column, excerpt };
    KernelFinding { rule: kernel_rule(rule), kernel: kernel.to_owned(), remark, count }
}

/// A position, and its line with a caret if that is in the program's own source.
fn quote(source: Option<&[u8]>, Location { file, line, column }: &Location, label: &str) -> String {
    let Some(index) = line.checked_sub(1) else { return String::new() };
    let text = match source {
        Some(source) if file == cloison_driver::UNNAMED_SOURCE => {
            source.split(|&byte| byte == b'\n').nth(index as usize)
        }
        _ => None,
    };
    Span::new(file, *line, *column, text).quote(label, Gutter::Plain)
}
