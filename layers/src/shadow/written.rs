//! Which bytes of a buffer have been given a value.
//!
//! Whatever may write a buffer marks it when it is enqueued, and a launch that is not followed exactly
//! marks all of its buffers. That can hide a fault, but cannot invent one.

use super::Shadow;
use super::objects::Buffer;
use crate::call::{Args, Call};
use crate::locks::{self, Mutex};
use cloison_api::*;
use cloison_layers_interface::InitRecord;
use cloison_rules::PitchedBox;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What a buffer shares with its sub-buffers.
pub struct Storage {
    size: usize,
    written: Mutex<Written, locks::Leaf>,
}

/// A record has a bit for each byte, so it waits until a check needs it, or the ranges are too many.
enum Written {
    Ranges(Vec<Range<u64>>),
    Part(Arc<dyn InitRecord>),
    All,
}

const MOST_RANGES: usize = 64;

impl Storage {
    pub fn new(size: usize, is_blank: bool) -> Self {
        let written = if is_blank { Written::Ranges(Vec::new()) } else { Written::All };
        Self { size, written: Mutex::new(written) }
    }
}

/// Some of a buffer's bytes as its storage counts them, as far as they lie inside.
fn part(buffer: &Buffer, offset: usize, size: usize) -> Range<u64> {
    let clamp = |at: usize| buffer.bytes.start.saturating_add(at).min(buffer.bytes.end) as u64;
    clamp(offset)..clamp(offset.saturating_add(size))
}

impl Shadow {
    /// `None` if every byte counts as written.
    pub(super) fn record(&self, storage: &Storage) -> Option<Arc<dyn InitRecord>> {
        let written = &mut *storage.written.lock();
        let record = match written {
            _ if self.is_blind.load(Relaxed) => None,
            Written::Ranges(ranges) => (self.built_in.new_record(storage.size))
                .inspect(|record| ranges.drain(..).for_each(|bytes| record.mark(bytes))),
            Written::Part(record) => Some(record.clone()).filter(|it| !it.is_complete()),
            Written::All => None,
        };
        *written = record.clone().map_or(Written::All, Written::Part);
        record
    }

    fn mark(&self, storage: &Storage, bytes: Range<u64>) {
        match &mut *storage.written.lock() {
            written if bytes == (0..storage.size as u64) => return *written = Written::All,
            Written::Ranges(ranges) if ranges.len() < MOST_RANGES => return ranges.push(bytes),
            _ => {}
        }
        if let Some(record) = self.record(storage) {
            record.mark(bytes);
        }
    }

    pub(super) fn mark_all(&self, buffer: &Buffer) {
        self.mark(&buffer.storage, part(buffer, 0, usize::MAX));
    }

    /// For a command, other than a launch, that is about to be enqueued or recorded.
    pub(super) fn note_writes(&self, call: &Call, args: Args) {
        use Args::*;
        let buffer = |mem| self.objects.lock().buffer(mem);
        match args {
            clEnqueueReadBuffer { .. }
            | clEnqueueReadBufferRect { .. }
            | clEnqueueUnmapMemObject { .. }
            | clEnqueueMigrateMemObjects { .. }
            | clEnqueueMapBuffer { map_flags: CL_MAP_READ, .. } => {}
            clEnqueueWriteBuffer { buffer: mem, offset, size, .. }
            | clEnqueueFillBuffer { buffer: mem, offset, size, .. }
            | clEnqueueMapBuffer { buffer: mem, offset, size, .. } => {
                buffer(mem).iter().for_each(|it| self.mark(&it.storage, part(it, offset, size)))
            }
            clEnqueueWriteBufferRect {
                buffer: mem,
                buffer_origin: origin,
                region,
                buffer_row_pitch: row_pitch,
                buffer_slice_pitch: slice_pitch,
                ..
            } => {
                let Some(target) = buffer(mem) else { return };
                let rect = origin.read().zip(region.read());
                let rect =
                    rect.and_then(|(at, size)| PitchedBox::new(at, size, [row_pitch, slice_pitch]));
                let rect = rect
                    .filter(|it| it.size() > 0 && it.size().max(it.end()) <= target.bytes.len());
                let Some(rect) = rect else { return self.mark_all(&target) };
                if let Some(record) = self.record(&target.storage) {
                    rect.rows().for_each(|row| record.mark(part(&target, row.start, row.len())));
                }
            }
            clEnqueueCopyBuffer { src, dst, src_offset, dst_offset, size, .. } => {
                let Some(target) = buffer(dst) else { return };
                let to = part(&target, dst_offset, size);
                // Otherwise what writes the source first may not have marked it yet.
                let is_in_order =
                    self.objects.lock().unset_user_events.is_empty() && self.deferred.is_idle();
                let source = buffer(src).filter(|_| is_in_order);
                let source = source
                    .and_then(|it| Some((self.record(&it.storage)?, part(&it, src_offset, size))));
                match source.filter(|(_, from)| from.end - from.start == to.end - to.start) {
                    Some((source, from)) => self
                        .record(&target.storage)
                        .into_iter()
                        .for_each(|it| it.mark_like(to.start, &*source, from.clone())),
                    None => self.mark(&target.storage, to),
                }
            }
            _ => call.memory_objects().filter_map(buffer).for_each(|it| self.mark_all(&it)),
        }
    }
}
