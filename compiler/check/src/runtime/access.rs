//! Judges a tile's accesses, shows them to shadow memory, and makes those that the kernel leaves to it.

use std::ops::Range;
use std::ptr::{copy_nonoverlapping, with_exposed_provenance, with_exposed_provenance_mut};

use cloison_ir::hook::Form;

use super::cells::{Cells, Deed, Relation, Visit};
use super::group::Local;
use super::order::{Order, Scope, global_number, ids_of_global_number};
use super::session::{Extent, UNKNOWN_EXTENT};
use super::tile::{Item, ids_in, unflatten};
use super::{Handler, State, Written};
use crate::legend::operand::{DETAIL, FENCES, OBJECT, POINTER, START};
use crate::legend::{Reach, Touch, UNKNOWN};

/// Accesses by neighbouring work-items to neighbouring bytes, which all lie within their object.
#[derive(Clone, Copy)]
struct Span {
    item: Item,
    count: usize,
    size: u64,
    address: u64,
    object: usize,
    offset: u64,
}

impl Span {
    #[inline]
    fn length(&self) -> u64 {
        self.count as u64 * self.size
    }

    /// Compares the memory that lies this far into the span.
    #[inline]
    fn holds(&self, at: u64, bytes: &[u8]) -> bool {
        assert!(at + bytes.len() as u64 <= self.length());
        let start: *const u8 = with_exposed_provenance((self.address + at) as usize);
        // SAFETY: the bytes lie in one of the kernel's objects, which outlive the launch.
        bytes
            .iter()
            .enumerate()
            .all(|(index, &byte)| unsafe { start.add(index).read_volatile() } == byte)
    }

    #[inline]
    fn write(&self, at: u64, bytes: &[u8]) {
        assert!(at + bytes.len() as u64 <= self.length());
        let to: *mut u8 = with_exposed_provenance_mut((self.address + at) as usize);
        // SAFETY: as above, and the kernel may write there. A word is stored whole, and in line.
        unsafe {
            match <[u8; 4]>::try_from(bytes) {
                Ok(word) => to.cast::<[u8; 4]>().write(word),
                Err(_) => copy_nonoverlapping(bytes.as_ptr(), to, bytes.len()),
            }
        }
    }

    fn read(&self, at: u64, bytes: &mut [u8]) {
        assert!(at + bytes.len() as u64 <= self.length());
        let from: *const u8 = with_exposed_provenance((self.address + at) as usize);
        // SAFETY: as above.
        unsafe { copy_nonoverlapping(from, bytes.as_mut_ptr(), bytes.len()) }
    }
}

impl<'a> Handler<'a> {
    #[inline]
    pub(super) fn extent(&self, object: usize) -> &'a Extent {
        self.session.extents.get(object).unwrap_or(&UNKNOWN_EXTENT)
    }

    #[inline]
    pub(super) fn length(&self, touch: Touch, item: Item) -> u64 {
        touch.size.map_or_else(|| self.tile.value(DETAIL, item), u64::from)
    }

    /// Offers the sound accesses in as few spans as it can, and the others one by one.
    #[inline]
    fn for_each_span(&mut self, touch: Touch, mut each: impl FnMut(&mut Self, Result<Span, Item>)) {
        let tile = self.tile;
        let has_one_object = [START, OBJECT].map(|it| tile.form(it)) == [Form::SHARED; 2];
        let is_dense = has_one_object
            && touch.size.is_some_and(|size| {
                tile.stride(POINTER) == Some(size.into()) && size % touch.align == 0
            });
        let bounds = |item| {
            let object = tile.value(OBJECT, item) as usize;
            let extent = self.session.extents.get(object).unwrap_or(&UNKNOWN_EXTENT);
            (object, tile.value(START, item), extent.limits[usize::from(touch.writes)])
        };
        let shared = has_one_object.then(|| bounds(Item::default()));
        for row in tile.rows() {
            // Where a span is not sound as a whole, its work-items go singly.
            let (mut mask, mut joins) = (tile.mask(row), is_dense);
            while mask != 0 {
                let item = Item { row, column: mask.trailing_zeros() as usize };
                let count = match joins {
                    true => {
                        tile.left_in_row(item).min((mask >> item.column).trailing_ones() as usize)
                    }
                    false => 1,
                };
                let (object, start, limit) = shared.unwrap_or_else(|| bounds(item));
                let (address, size) = (tile.value(POINTER, item), self.length(touch, item));
                let span = Span {
                    item,
                    count,
                    size,
                    address,
                    object,
                    offset: address.wrapping_sub(start),
                };
                let is_sound = span.offset & u64::from(touch.align - 1) == 0
                    && limit.checked_sub(span.length()).is_some_and(|last| span.offset <= last);
                if !is_sound && count > 1 {
                    joins = false;
                    continue;
                }
                each(self, if is_sound { Ok(span) } else { Err(item) });
                mask &= u64::MAX.unbounded_shl((item.column + count) as u32);
            }
        }
    }

    pub(super) fn make_access(&mut self, touch: Touch) {
        if touch.writes { self.store(touch) } else { self.load(touch) }
    }

    /// Where a field of a work-item's value lies in the frame's data.
    fn field(&self, index: usize, field: usize) -> Range<usize> {
        let size = usize::from(self.tile.layout.field_bytes);
        let start = (field * self.tile.layout.items() + index) * size;
        start..start + size
    }

    /// A faulty load gives zero. The kernel may read a shared value from a work-item that is off.
    fn load(&mut self, touch: Touch) {
        let (tile, fields) = (self.tile, usize::from(self.tile.layout.fields));
        let all = self.field(0, fields).start;
        self.data[..all].fill(0);
        self.for_each_span(touch, |this, span| match span {
            Err(item) => this.report_fault(touch, item),
            Ok(span) => {
                for piece in 0..span.count * fields {
                    let place = this.field(tile.index(span.item) + piece / fields, piece % fields);
                    span.read((piece * place.len()) as u64, &mut this.data[place]);
                }
            }
        });
        for row in tile.rows().filter(|&row| tile.mask(row) & 1 == 0) {
            let Some(active) = tile.items_of(row).chain(tile.items()).next() else { return };
            for field in 0..fields {
                let from = self.field(tile.index(active), field);
                let to = self.field(tile.index(Item { row, column: 0 }), field);
                self.data.copy_within(from, to.start);
            }
        }
    }

    fn store(&mut self, touch: Touch) {
        let mut stored = std::mem::take(&mut self.state.stored);
        self.gather_fields(&mut stored);
        let fences = touch.mark.map(|_| self.tile.first_value(FENCES));
        fences.inspect(|&fences| self.state.group.note_fences(fences));
        self.for_each_span(touch, |this, span| match span {
            Err(item) => this.report_fault(touch, item),
            Ok(span) => {
                let bytes = &stored[this.tile.index(span.item) * span.size as usize..];
                let bytes = &bytes[..span.length() as usize];
                match fences {
                    Some(fences) => this.watch(touch, span, fences, Some(bytes)),
                    None => span.write(0, bytes),
                }
            }
        });
        self.state.stored = stored;
    }

    /// Puts the fields of each work-item's value side by side.
    fn gather_fields(&self, values: &mut Vec<u8>) {
        fn gather<const SIZE: usize>(data: &[u8], fields: usize, values: &mut [u8]) {
            let (data, values) = (data.as_chunks::<SIZE>().0, values.as_chunks_mut::<SIZE>().0);
            for (field, data) in data.chunks_exact(data.len() / fields).enumerate() {
                values.chunks_exact_mut(fields).zip(data).for_each(|(to, from)| to[field] = *from);
            }
        }
        let fields = usize::from(self.tile.layout.fields);
        let data = &self.data[..self.field(0, fields).start];
        values.resize(values.len().max(data.len()), 0);
        let values = &mut values[..data.len()];
        match self.tile.layout.field_bytes {
            _ if fields == 1 => values.copy_from_slice(data),
            1 => gather::<1>(data, fields, values),
            2 => gather::<2>(data, fields, values),
            4 => gather::<4>(data, fields, values),
            _ => gather::<8>(data, fields, values),
        }
    }

    pub(super) fn watch_access(&mut self, touch: Touch) {
        let (tile, fences) = (self.tile, self.tile.first_value(FENCES));
        self.answers[..tile.layout.items()].fill(0);
        self.state.group.note_fences(fences);
        // Two readers of one address are as good as all.
        let is_shared = !touch.writes && touch.size.is_some() && tile.stride(POINTER) == Some(0);
        let mut readers = [Item { row: usize::MAX, column: 0 }; 2];
        self.for_each_span(touch, |this, span| {
            let Some(span) = span.ok().filter(|span| span.size > 0) else { return };
            if is_shared && readers[0].row == span.item.row {
                this.answers[tile.index(span.item)] = this.answers[tile.index(readers[0])];
                return;
            }
            readers = [readers[1], span.item];
            this.watch(touch, span, fences, None);
        });
        if touch.is_atomic && self.session.legend.synchronises != Reach::Nothing {
            self.state.group.acquire(tile, fences);
        }
    }

    /// Records a span, and stores `data` in it if there is any.
    #[inline]
    fn watch(&mut self, touch: Touch, mut span: Span, fences: u64, data: Option<&[u8]>) {
        if span.object == UNKNOWN as usize
            && let Some(found) = self.session.find(span.address, span.length())
        {
            (span.object, span.offset) = found;
        }
        let (session, tile, extent) = (self.session, self.tile, self.extent(span.object));
        let (legend, State { group, clashes, .. }) = (&*session.legend, &mut *self.state);
        let deed = Deed::new(touch.mark.unwrap_or(0), touch.writes, touch.is_atomic);
        let mut visit = Visit {
            offset: span.offset,
            length: span.length(),
            size: span.size,
            who: 0,
            deed,
            round: 0,
        };
        // `origin` is the offset, in the terms of the shadow, of the span's first byte.
        let repeats = |origin: u64| {
            move |bytes: Range<u64>| {
                let (at, end) = (bytes.start.wrapping_sub(origin), bytes.end.wrapping_sub(origin));
                data.is_some_and(|data| span.holds(at, &data[at as usize..end as usize]))
            }
        };
        let mut marks = Marks {
            touch,
            span,
            site: self.site,
            answers: &mut self.answers[tile.index(span.item)..],
        };
        if extent.is_local {
            if group.locals.len() <= span.object {
                group.locals.resize_with(span.object + 1, || None);
            }
            let local = group.locals[span.object].get_or_insert_with(|| {
                let size = extent.size.unwrap_or(0);
                let is_tracked = legend.treatments[span.object].reads_may_be_blank;
                Local {
                    cells: Cells::new(size),
                    written: is_tracked.then(|| Written::new(size)).flatten(),
                }
            });
            if legend.checks.races {
                let (scope, repeats) = (Scope::Local { floor: group.floor }, repeats(span.offset));
                visit.who = group.floor + tile.member(span.item) as u32;
                local.cells.visit(&visit, &mut Order { legend, tile, scope, repeats, clashes });
            }
            data.inspect(|data| span.write(0, data));
            if let Some(written) = &local.written {
                marks.update(written, span.offset, true);
                if data.is_some()
                    && (tile.form(DETAIL) != Form::SHARED || tile.first_value(DETAIL) != 0)
                {
                    let poison = |index| {
                        tile.value(DETAIL, Item { column: span.item.column + index, ..span.item })
                    };
                    marks.forget_where(written, |index| poison(index) != 0);
                }
            }
        } else {
            if let Some((written, start)) = &extent.written {
                marks.update(written, start + span.offset, false);
            }
            let Some((shadow, start)) = extent.shadow else {
                return data.into_iter().for_each(|data| span.write(0, data));
            };
            group.note_global_access(fences);
            visit = Visit {
                offset: start + span.offset,
                who: global_number(tile.launch, tile.ids(span.item)),
                round: group.round,
                ..visit
            };
            let scope = Scope::Global { round: group.round };
            session.shadows[shadow].for_each_piece(visit, |mut piece| {
                let origin = visit.offset.wrapping_sub(piece.start);
                piece.record(&mut Order { legend, tile, scope, repeats: repeats(origin), clashes });
                // While the page is held, so that the next writer compares with this.
                let at = piece.visit.offset.wrapping_sub(origin);
                data.inspect(|data| {
                    span.write(at, &data[at as usize..][..piece.visit.length as usize])
                });
            });
        }
        if !clashes.is_empty() {
            self.settle_clashes(touch, span, visit.who);
        }
    }

    /// Reports those that no atomic can have ordered.
    #[cold]
    fn settle_clashes(&mut self, touch: Touch, span: Span, first: u32) {
        let (tile, reach) = (self.tile, self.session.legend.synchronises);
        for clash in std::mem::take(&mut self.state.clashes) {
            let item = Item {
                column: span.item.column + clash.who.wrapping_sub(first) as usize,
                ..span.item
            };
            let group = &self.state.group;
            let is_acquirer = group.is_acquirer(tile, tile.index(item));
            let is_ordered = match clash.relation {
                Relation::Stranger => is_acquirer || group.has_acquired,
                _ => is_acquirer && reach == Reach::Everything,
            };
            let rival = clash.rival.and_then(|number| match self.extent(span.object).is_local {
                true => {
                    let local = unflatten((number - group.floor).into(), tile.launch.local_size);
                    Some(ids_in(tile.launch, tile.group, local))
                }
                false => ids_of_global_number(tile.launch, number),
            });
            if !is_ordered {
                self.report_race(touch, item, &clash, rival);
            }
        }
    }
}

/// What a span means for the record of initialised bytes.
struct Marks<'a> {
    touch: Touch,
    span: Span,
    site: u32,
    /// From the span's first work-item on.
    answers: &'a mut [u32],
}

impl Marks<'_> {
    #[inline]
    fn items(&self, start: u64) -> impl Iterator<Item = (usize, Range<u64>)> + use<> {
        let size = self.span.size;
        (0..self.span.count).map(move |index| {
            (index, start + index as u64 * size..start + (index as u64 + 1) * size)
        })
    }

    /// A sum that starts from nothing `stays_blank` where that is not reported at once.
    #[inline]
    fn update(&mut self, written: &Written, start: u64, stays_blank: bool) {
        let (touch, bytes) = (self.touch, start..start + self.span.length());
        if touch.writes && !touch.is_atomic {
            return written.mark(bytes);
        }
        if written.has_all_of(bytes) {
            return;
        }
        for (index, bytes) in self.items(start) {
            let is_blank = written.has_none_of(bytes.clone());
            self.answers[index] = if is_blank { self.site + 1 } else { 0 };
            if touch.writes && !(is_blank && touch.accumulates && stays_blank) {
                written.mark(bytes);
            }
        }
    }

    fn forget_where(&self, written: &Written, is_poison: impl Fn(usize) -> bool) {
        let items = self.items(self.span.offset);
        items.filter(|(index, _)| is_poison(*index)).for_each(|(_, bytes)| written.forget(bytes));
    }
}
