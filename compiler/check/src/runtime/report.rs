//! The wording of findings.

use cloison_ir::Loc;

use super::Handler;
use super::shadow::Record;
use crate::{Finding, Place, Rule, Touch, UNKNOWN_START};

fn verb(touch: Touch) -> &'static str {
    match (touch.is_atomic, touch.writes) {
        (true, true) => "atomically updates",
        (true, false) => "atomically reads",
        (false, true) => "writes",
        (false, false) => "reads",
    }
}

fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

impl Handler<'_> {
    fn loc(&self, site: u64) -> Loc {
        self.legend.sites.get(site as usize).map_or(Loc::default(), |site| site.loc)
    }

    fn place(&self, Loc { file, line, column }: Loc) -> Place {
        let file = self.legend.files.get(usize::from(file)).cloned().unwrap_or_default();
        Place { file, line, column: column.into() }
    }

    fn tuple(&self, ids: [u64; 3]) -> String {
        let ids: Vec<_> =
            ids.iter().take(self.launch.work_dim as usize).map(u64::to_string).collect();
        if let [only] = &ids[..] { only.clone() } else { format!("({})", ids.join(", ")) }
    }

    fn work_item(&self, group: u64, member: u64) -> String {
        let split = |linear: u64, [x, y, _]: [u64; 3]| [linear % x, linear / x % y, linear / x / y];
        let (launch, step) = (self.launch, self.launch.enqueued_local_size);
        let group = split(group, launch.num_groups);
        let size = [0, 1, 2]
            .map(|d| step[d].min(launch.global_size[d].saturating_sub(group[d] * step[d])).max(1));
        let local = split(member, size);
        let global =
            [0, 1, 2].map(|d| launch.global_offset[d].wrapping_add(group[d] * step[d] + local[d]));
        let [global, local, group] = [global, local, group].map(|ids| self.tuple(ids));
        format!("work-item {global} (local id {local} in group {group})")
    }

    /// Counts an occurrence, and describes it if it is the first at its place.
    pub(super) fn report(
        &mut self,
        rule: Rule,
        other: Option<u64>,
        deed: impl FnOnce(&Self) -> String,
    ) {
        let loc = self.loc(self.call.site);
        let key = (loc.line, loc.column, loc.file, rule);
        if let Some(finding) = self.state.findings.get_mut(&key) {
            finding.count += 1;
            return;
        }
        let message =
            format!("{} {}", self.work_item(self.call.group(), self.call.member()), deed(self));
        let other =
            other.map(|site| self.loc(site)).filter(|loc| loc.line != 0).map(|loc| self.place(loc));
        self.state
            .findings
            .insert(key, Finding { rule, message, place: self.place(loc), other, count: 1 });
    }

    /// "reads 4 bytes at offset 16 of argument 'a'"
    fn deed(&self, touch: Touch, length: u64) -> String {
        let address = self.call.details[1].wrapping_add(UNKNOWN_START);
        let place = match self
            .target()
            .and_then(|(index, at)| Some((index, self.legend.objects.get(index)?, at)))
        {
            Some((index, object, _))
                if object.is_pointer_argument && self.session.memory(index).is_none() =>
            {
                format!("address {address:#x} through {}", object.description)
            }
            Some((_, object, offset)) => {
                format!("offset {} of {}", offset as i64, object.description)
            }
            None => format!("address {address:#x}"),
        };
        format!("{} {} at {place}", verb(touch), bytes(length))
    }

    pub(super) fn report_fault(&mut self, touch: Touch) {
        let [_, raw_offset, length] = self.call.details;
        if length == 0 {
            return;
        }
        let extent = self.target().and_then(|(index, offset)| match self.session.memory(index) {
            Some(it) => Some((offset, it.size)),
            None => self
                .legend
                .objects
                .get(index)
                .filter(|it| !it.is_pointer_argument)
                .map(|it| (offset, it.size)),
        });
        let rule = match extent {
            None if raw_offset >= crate::UNKNOWN_SIZE => Rule::NullPointer,
            None => Rule::Misaligned,
            Some((offset, size)) if offset.checked_add(length).is_none_or(|end| end > size) => {
                Rule::OutOfBounds
            }
            Some((offset, _)) if !offset.is_multiple_of(touch.align.into()) => Rule::Misaligned,
            Some(_) if touch.writes => Rule::ReadOnly,
            Some(_) => Rule::WriteOnly,
        };
        self.report(rule, None, |this| {
            let why = match rule {
                Rule::NullPointer => "a null pointer".into(),
                Rule::OutOfBounds => format!("which has {}", bytes(extent.map_or(0, |it| it.1))),
                Rule::Misaligned => {
                    format!("which is not aligned to {}", bytes(touch.align.into()))
                }
                Rule::ReadOnly => "which is read-only".into(),
                _ => "which is write-only".into(),
            };
            format!("{}, {why}", this.deed(touch, length))
        });
    }

    pub(super) fn report_race(&mut self, touch: Touch, length: u64, rival: Record, wrote: bool) {
        self.report(Rule::DataRace, Some(rival.site.into()), |this| {
            let groups = &this.state.groups;
            let group =
                groups[groups.partition_point(|it| it.0 <= rival.stretch).saturating_sub(1)].1;
            let who = match (group, rival.member()) == (this.call.group(), this.call.member()) {
                true => "another work-item of its group".into(),
                false => this.work_item(group, rival.member()),
            };
            let (deed, other) = (this.deed(touch, length), if wrote { "writes" } else { "reads" });
            format!("{deed}, which {who} {other} with nothing to order the two")
        });
    }

    pub(super) fn report_divergence(&mut self, arrived: usize, members: usize, absent: u64) {
        self.report(Rule::BarrierDivergence, None, |this| {
            let absent = this.work_item(this.call.group(), absent);
            format!("is in a group of {members} of which only {arrived} reach this barrier or work-group function; {absent} does not")
        });
    }

    pub(super) fn report_use(&mut self, how: &str) {
        let origin = self.call.details[0].checked_sub(1);
        self.report(Rule::Uninitialised, origin, |_| {
            format!("{how} a value that was never initialised")
        });
    }

    pub(super) fn report_image(&mut self, writes: bool) {
        let ([x, y, z], verb) =
            (self.call.details.map(|it| it as i64), if writes { "writes" } else { "reads" });
        self.report(Rule::ImageOutOfBounds, None, |_| {
            format!("{verb} an image at ({x}, {y}, {z}), which is outside it")
        });
    }
}
