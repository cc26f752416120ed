//! Shows a tile's accesses to shadow memory, and to the record of what is initialised.

use cloison_ir::hook::MAX_ITEMS;

use super::cells::{Deed, Relation, Visit};
use super::order::{Order, Scope, global_number, ids_of_global_number};
use super::spans::{Span, Spans};
use super::tile::{MAX_SPAN, Tile, ids_in, unflatten};
use super::{Handler, Written};
use crate::legend::operand::{DETAIL, FENCES, POINTER};
use crate::legend::{Reach, Touch};

impl Handler<'_> {
    /// For an access that the kernel makes itself.
    pub(super) fn watch_access(&mut self, touch: Touch, spans: &mut Spans) {
        let tile = self.tile;
        // Two readers of one address are as good as all.
        let is_shared = !touch.writes && touch.size.is_some() && tile.stride(POINTER) == Some(0);
        spans.judge(self.session, tile, touch, if is_shared { 2 } else { MAX_SPAN });
        self.answers[..tile.layout.items()].fill(0);
        self.watch(touch, &spans.sound, &[]);
        for span in spans.sound.iter().filter(|_| is_shared) {
            let (first, width) =
                (tile.index(span.item) - span.item.column, tile.layout.span.into());
            let answer = self.answers[tile.index(span.item)];
            self.answers[first..][..width].fill(answer);
        }
        if touch.is_atomic && self.session.legend.synchronises != Reach::Nothing {
            self.state.group.acquire(tile, tile.first_value(FENCES));
        }
    }

    /// Records the spans, and stores `values` in them unless there are none.
    pub(super) fn watch(&mut self, touch: Touch, spans: &[Span], values: &[u8]) {
        let fences = self.tile.first_value(FENCES);
        self.state.group.note_fences(fences);
        for spans in spans.chunk_by(|a, b| a.object == b.object) {
            let is_local = self.session.extent(spans[0].object).is_local;
            if is_local {
                self.watch_local(touch, spans, values);
            } else {
                self.watch_global(touch, spans, values, fences);
            }
            if !self.state.clashes.is_empty() {
                self.settle_clashes(touch, is_local);
            }
        }
    }

    fn watch_local(&mut self, touch: Touch, spans: &[Span], values: &[u8]) {
        let (legend, tile, floor) = (&*self.session.legend, self.tile, self.state.group.floor);
        let local = self.state.group.local(self.session, spans[0].object);
        let clashes = &mut self.state.clashes;
        for span in spans {
            let stored = tile.values_of(span, values);
            if legend.checks.races {
                let visit =
                    visit(touch, span, span.offset, floor + tile.member(span.item) as u32, 0);
                let (scope, origin, first) = (Scope::Local { floor }, span.offset, visit.who);
                local.cells.visit(
                    &visit,
                    &mut Order { legend, tile, scope, span, origin, first, stored, clashes },
                );
            }
            if !stored.is_empty() {
                span.write(0, stored);
            }
        }
        let Some(written) = &local.written else { return };
        Marks { written, start: 0, touch, tile, site: self.site }.update(spans, self.answers, true);
        if !values.is_empty() && !tile.is_zero(DETAIL) {
            for span in spans {
                for (_, at) in span.items().filter(|&(item, _)| tile.value(DETAIL, item) != 0) {
                    written.forget(span.offset + at..span.offset + at + span.size);
                }
            }
        }
    }

    fn watch_global(&mut self, touch: Touch, spans: &[Span], values: &[u8], fences: u64) {
        let (legend, tile, extent) =
            (&*self.session.legend, self.tile, self.session.extent(spans[0].object));
        if let Some((written, start)) = &extent.written {
            Marks { written, start: *start, touch, tile, site: self.site }.update(
                spans,
                self.answers,
                false,
            );
        }
        let Some((shadow, start)) = extent.shadow else {
            return spans.iter().for_each(|span| span.write(0, tile.values_of(span, values)));
        };
        let (round, clashes) = (self.state.group.global_round(fences), &mut self.state.clashes);
        let mut pages = self.session.shadows[shadow].pages();
        for span in spans {
            let (stored, first) =
                (tile.values_of(span, values), global_number(tile.launch, tile.ids(span.item)));
            pages.for_each_piece(
                visit(touch, span, start + span.offset, first, round),
                |mut piece| {
                    let (scope, origin) =
                        (Scope::Global { round }, (start + span.offset).wrapping_sub(piece.start));
                    piece.record(&mut Order {
                        legend,
                        tile,
                        scope,
                        span,
                        origin,
                        first,
                        stored,
                        clashes,
                    });
                    // While the page is held, so that the next writer compares with this.
                    let at = piece.visit.offset.wrapping_sub(origin);
                    if let Some(bytes) = stored.get(at as usize..(at + piece.visit.length) as usize)
                    {
                        span.write(at, bytes);
                    }
                },
            );
        }
    }

    /// Reports those that no atomic can have ordered.
    #[cold]
    fn settle_clashes(&mut self, touch: Touch, is_local: bool) {
        let (tile, reach) = (self.tile, self.session.legend.synchronises);
        for (item, clash) in std::mem::take(&mut self.state.clashes) {
            let group = &self.state.group;
            let is_acquirer = group.is_acquirer(tile, tile.index(item));
            let is_ordered = match clash.relation {
                Relation::Stranger => is_acquirer || group.has_acquired,
                _ => is_acquirer && reach == Reach::Everything,
            };
            let rival = clash.rival.and_then(|number| match is_local {
                true => {
                    let local = unflatten((number - group.floor).into(), tile.launch.local_size);
                    Some(ids_in(tile.launch, tile.group, local))
                }
                false => ids_of_global_number(tile.launch, number),
            });
            // Where the cell stands for several accesses, any of the others may be the rival.
            let is_released =
                rival.is_none() || self.session.legend.marks[clash.mark].may_be_released;
            if !(is_ordered && is_released) {
                self.report_race(touch, item, &clash, rival);
            }
        }
    }
}

#[inline]
fn visit(touch: Touch, span: &Span, offset: u64, who: u32, round: u8) -> Visit {
    let deed = Deed::new(touch.mark.unwrap_or(0), touch.writes, touch.is_atomic);
    Visit { offset, length: span.length(), size: span.size, who, deed, round }
}

/// One object's part of a record of initialised bytes.
struct Marks<'a> {
    written: &'a Written,
    start: u64,
    touch: Touch,
    tile: &'a Tile<'a>,
    site: u32,
}

impl Marks<'_> {
    /// Answers with the poison of what is read. A sum that starts from nothing `stays_blank` where
    /// that is not reported at once.
    #[inline]
    fn update(&self, spans: &[Span], answers: &mut [u32; MAX_ITEMS], stays_blank: bool) {
        let Self { written, touch, .. } = *self;
        for span in spans.iter().take_while(|_| !written.is_complete()) {
            let start = self.start + span.offset;
            if touch.writes && !touch.is_atomic {
                written.mark(start..start + span.length());
            } else if !written.has_all_of(start..start + span.length()) {
                for (item, at) in span.items() {
                    let bytes = start + at..start + at + span.size;
                    let is_blank = written.has_none_of(bytes.clone());
                    answers[self.tile.index(item)] = if is_blank { self.site + 1 } else { 0 };
                    if touch.writes && !(is_blank && touch.accumulates && stays_blank) {
                        written.mark(bytes);
                    }
                }
            }
        }
    }
}
