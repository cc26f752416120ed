//! The counting and wording of findings.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use cloison_ir::abi::Launch;
use cloison_ir::{Loc, Space};

use super::gang::{Gang, Ids, Item, ids_in, unflatten};
use super::group::{Arrivals, Group};
use super::object_table::ObjectTable;
use super::spans::broken_rule;
use crate::race::{Race, Relation};
use crate::sites::operand::OBJECT;
use crate::sites::{AccessInfo, Event, Poison, SiteTable, UNKNOWN_START, Use};
use crate::{Finding, Location, Rule};

/// The line, column, file and rule of a finding.
pub type Key = (u32, u16, u16, Rule);

/// One thread's findings.
#[derive(Default)]
pub struct Reports {
    /// Each with the [`rank`] of the work-item that it describes.
    pub findings: BTreeMap<Key, (Finding, Ids)>,
    /// The findings about stores of uninitialised values, with the objects that those went to.
    pub tainted: BTreeSet<(usize, Key)>,
}

fn key(loc: Loc, rule: Rule) -> Key {
    (loc.line, loc.column, loc.file, rule)
}

fn rule_of(poison: Poison) -> Rule {
    if poison.is_certain() { Rule::Uninitialised } else { Rule::PossiblyUninitialised }
}

struct Occurrence<'a> {
    site_table: &'a SiteTable,
    launch: &'a Launch,
    site: u32,
    ids: Ids,
    rule: Rule,
    other: Loc,
}

fn verb(access: AccessInfo) -> &'static str {
    match (access.is_atomic, access.writes) {
        (true, true) => "atomically updates",
        (true, false) => "atomically reads",
        (false, true) => "writes",
        (false, false) => "reads",
    }
}

fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

fn work_item(launch: &Launch, ids: Ids) -> String {
    let step = launch.enqueued_local_size;
    let tuple = |id: &dyn Fn(usize) -> u64| {
        let ids: Vec<_> = (0..launch.work_dim as usize).map(|axis| id(axis).to_string()).collect();
        if let [only] = &ids[..] { only.clone() } else { format!("({})", ids.join(", ")) }
    };
    let global = tuple(&|axis| launch.global_offset[axis].wrapping_add(ids[axis]));
    let (local, group) =
        (tuple(&|axis| ids[axis] % step[axis]), tuple(&|axis| ids[axis] / step[axis]));
    format!("work-item {global} (local id {local} in group {group})")
}

/// Orders work-items by their groups, as one thread would run them.
fn rank(launch: &Launch, ids: Ids) -> Ids {
    [2, 1, 0].map(|axis| ids[axis] / launch.enqueued_local_size[axis])
}

impl Reports {
    /// Counts an occurrence, and describes it if it is the first at its place in the lowest group.
    /// Threads steal groups, so one thread may meet them in any order.
    fn add(&mut self, it: Occurrence, describe: impl FnOnce() -> String) {
        let loc = it.site_table.sites[it.site as usize].loc;
        let location = |Loc { file, line, column }: Loc| {
            let file = it.site_table.files.get(usize::from(file)).cloned().unwrap_or_default();
            Location { file, line, column: column.into() }
        };
        let rank = rank(it.launch, it.ids);
        let described = |count| {
            let message = format!("{} {}", work_item(it.launch, it.ids), describe());
            let other = (it.other.line != 0).then(|| location(it.other));
            (Finding { rule: it.rule, message, location: location(loc), other, count }, rank)
        };
        match self.findings.entry(key(loc, it.rule)) {
            Entry::Vacant(entry) => drop(entry.insert(described(1))),
            Entry::Occupied(entry) => match entry.into_mut() {
                kept if rank < kept.1 => *kept = described(kept.0.count + 1),
                kept => kept.0.count += 1,
            },
        }
    }

    /// Of several descriptions of one place, that from the lowest group stands.
    pub fn merge(all: impl Iterator<Item = Self>) -> Self {
        let Self { findings: mut merged, mut tainted } = Self::default();
        let all = all.flat_map(|reports| {
            tainted.extend(reports.tainted);
            reports.findings
        });
        for (key, mut new) in all {
            match merged.entry(key) {
                Entry::Vacant(entry) => drop(entry.insert(new)),
                Entry::Occupied(mut entry) => {
                    let kept = entry.get_mut();
                    if new.1 < kept.1 {
                        std::mem::swap(kept, &mut new);
                    }
                    kept.0.count += new.0.count;
                }
            }
        }
        Self { findings: merged, tainted }
    }

    pub fn divergence(
        &mut self,
        site_table: &SiteTable,
        group: &Group,
        Arrivals { site, members }: &Arrivals,
    ) {
        let launch = &group.launch;
        let first = |has_arrived: bool| {
            let member = members.iter().position(|&it| it == has_arrived)?;
            Some(ids_in(launch, group.id?, unflatten(member as u64, launch.local_size)))
        };
        let Some((ids, absent)) = first(true).zip(first(false)) else { return };
        let (rule, other) = (Rule::BarrierDivergence, Loc::default());
        self.add(Occurrence { site_table, launch, site: *site, ids, rule, other }, || {
            let (all, arrived) = (members.len(), members.iter().filter(|&&it| it).count());
            let absent = work_item(launch, absent);
            format!("is in a group of {all} of which only {arrived} reach this barrier or work-group function; {absent} does not")
        });
    }
}

/// "reads 4 bytes at offset 16 of argument 'a'"
fn describe_access(objects: &ObjectTable, gang: &Gang, access: AccessInfo, item: Item) -> String {
    let (index, offset) = (gang.value(OBJECT, item) as usize, gang.offset(item));
    let address = offset.wrapping_add(UNKNOWN_START);
    let object = objects.site_table.objects.get(index);
    let name = object.map_or("an SVM allocation", |it| &it.description);
    let target = match objects.extent(index).size {
        Some(_) => format!("offset {} of {name}", offset as i64),
        None if object.is_none() => format!("address {address:#x}"),
        None => format!("address {address:#x} through {name}"),
    };
    format!("{} {} at {target}", verb(access), bytes(gang.length(access, item)))
}

/// Reports on the work-items of one call.
pub struct Reporter<'a> {
    pub objects: &'a ObjectTable,
    pub gang: &'a Gang<'a>,
    pub site: u32,
    pub reports: &'a mut Reports,
}

impl Reporter<'_> {
    fn report(&mut self, item: Item, rule: Rule, other: Loc, describe: impl FnOnce() -> String) {
        let (site_table, launch) = (&*self.objects.site_table, self.gang.launch);
        let (site, ids) = (self.site, self.gang.ids(item));
        self.reports.add(Occurrence { site_table, launch, site, ids, rule, other }, describe);
    }

    #[cold]
    pub fn bad_access(&mut self, access: AccessInfo, item: Item) {
        let Self { objects, gang, .. } = *self;
        let rule = broken_rule(objects, gang, access, item);
        if gang.length(access, item) == 0 || objects.site_table.checks.lets_through(rule) {
            return;
        }
        if objects.note_if_stray(gang.value(OBJECT, item)) {
            return;
        }
        let extent = objects.extent(gang.value(OBJECT, item) as usize);
        self.report(item, rule, Loc::default(), || {
            let why = match rule {
                Rule::NullPointer => "a null pointer".into(),
                Rule::OutOfBounds if extent.is_freed => "which has been freed".into(),
                Rule::OutOfBounds => format!("which has {}", bytes(extent.size.unwrap_or(0))),
                Rule::Misaligned => {
                    format!("which is not aligned to {}", bytes(access.align.into()))
                }
                Rule::ReadOnly => "which is read-only".into(),
                _ => "which is write-only".into(),
            };
            format!("{}, {why}", describe_access(objects, gang, access, item))
        });
    }

    pub fn race(
        &mut self,
        rule: Rule,
        access: AccessInfo,
        item: Item,
        race: &Race,
        other_item: Option<Ids>,
    ) {
        let Self { objects, gang, .. } = *self;
        let other = objects.site_table.access_sites[race.other_site].loc;
        self.report(item, rule, other, || {
            let other_item = match (other_item, race.relation) {
                (Some(ids), _) => work_item(gang.launch, ids),
                (None, Relation::SameGroup) => "another work-item of its group".into(),
                (None, _) => "another work-item".into(),
            };
            let own = describe_access(objects, gang, access, item);
            let verb = if race.other_wrote { "writes" } else { "reads" };
            format!("{own}, which {other_item} {verb} with nothing to order the two")
        });
    }

    pub fn uninitialised(&mut self, how: Use, item: Item, poison: Poison) {
        let site_table = &*self.objects.site_table;
        let origin = site_table.sites.get(poison.site()).map_or(Loc::default(), |it| it.loc);
        self.report(item, rule_of(poison), origin, || {
            let how = match how {
                Use::Branch => "branches on",
                Use::Address | Use::Table => "takes an address from",
                Use::Store => "writes to global memory",
                Use::AtomicOperand => "updates memory atomically by",
                Use::AtomicTarget => "atomically updates",
            };
            let object = poison.object().and_then(|index| site_table.objects.get(index));
            let source = match (object, poison.is_certain()) {
                (Some(it), true) if it.space == Space::Local => {
                    format!("{} in local memory, which does not start as zero", it.description)
                }
                (Some(it), true) => it.description.clone(),
                (Some(it), false) => format!("a part of {} that nothing wrote", it.description),
                (None, true) => "a private variable".into(),
                (None, false) => "a part of a buffer that nothing wrote".into(),
            };
            format!("{how} a value that was never initialised: it comes from {source}")
        });
    }

    /// Notes that the store in hand has left this poison in an object.
    pub fn note_tainted(&mut self, object: usize, poison: Poison) {
        let loc = self.objects.site_table.sites[self.site as usize].loc;
        self.reports.tainted.insert((object, key(loc, rule_of(poison))));
    }

    /// The finding's place is that of the cause.
    pub fn blamed(&mut self, item: Item) {
        let [cause, is_nan] = [0, 1].map(|operand| self.gang.value(operand, item) as u32);
        let sites = &self.objects.site_table.sites;
        let used_at = sites[std::mem::replace(&mut self.site, cause) as usize].loc;
        match sites.get(cause as usize).map(|it| it.event) {
            Some(Event::NonFinite(name)) if is_nan != 0 => self.report(item, Rule::Nan, used_at, || {
                format!(
                    "stores a NaN, which began where {name} made a NaN or an infinity of numbers"
                )
            }),
            Some(Event::Overflow(noun)) => self.report(item, Rule::SignedOverflow, used_at, || {
                format!("uses a {noun} that does not fit its signed type")
            }),
            _ => {}
        }
    }

    pub fn subscript(&mut self, length: u64, item: Item) {
        let index = self.gang.value(0, item) as i64;
        self.report(item, Rule::Subscript, Loc::default(), || {
            format!("uses index {index} of a row or a member that has {length} elements")
        });
    }

    pub fn outside_image(&mut self, writes: bool, item: Item) {
        let [x, y, z] = [0, 1, 2].map(|axis| self.gang.value(axis, item) as i32);
        let verb = if writes { "writes" } else { "reads" };
        self.report(item, Rule::ImageOutOfBounds, Loc::default(), || {
            format!("{verb} an image at ({x}, {y}, {z}), which is outside it")
        });
    }

    pub fn short_sub_group(&mut self) {
        let Some(item) = self.gang.items().next() else { return };
        let [all, arrived] = [0, 1].map(|operand| self.gang.value(operand, item));
        self.report(item, Rule::BarrierDivergence, Loc::default(), || {
            format!("is in a sub-group of {all} of which only {arrived} reach this barrier")
        });
    }

    pub fn division_by_zero(&mut self, item: Item) {
        self.report(item, Rule::DivisionByZero, Loc::default(), || "divides by zero".into());
    }
}
