//! The objects of one launch: where each lies, what may be done to it, and its shadow memory.
//!
//! All of the launch's threads share the table.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use cloison_ir::Space;

use crate::init::InitTracker;
use crate::race::Shadow;
use crate::sites::{Kind, SiteTable, UNKNOWN, UNKNOWN_SIZE, UNKNOWN_START};
use crate::{Allocation, Memory};

/// An object, as this launch has it.
pub struct Extent {
    /// Of a buffer or an SVM allocation.
    address: Option<u64>,
    /// `None` if the pointer is to nothing that is known.
    pub size: Option<u64>,
    /// The sizes that may be read and written.
    pub limits: [u64; 2],
    pub is_local: bool,
    pub is_freed: bool,
    /// An access that only `limits` forbids does no harm.
    pub is_unprotected: bool,
    /// Which of the launch's shadows covers it, and from what offset.
    pub shadow: Option<(usize, u64)>,
    pub init: Option<(Arc<InitTracker>, u64)>,
    was_blank: OnceLock<bool>,
    /// Marks where the launch has stored uninitialised values, by the offsets of `init`.
    pub tainted: OnceLock<Option<Arc<InitTracker>>>,
}

static UNKNOWN_EXTENT: Extent = Extent::unrestricted(None, None);

impl Extent {
    const fn unrestricted(address: Option<u64>, size: Option<u64>) -> Self {
        let limit = if let Some(size) = size { size } else { UNKNOWN_SIZE };
        Self {
            address,
            size,
            limits: [limit; 2],
            is_local: false,
            is_freed: false,
            is_unprotected: false,
            shadow: None,
            init: None,
            was_blank: OnceLock::new(),
            tainted: OnceLock::new(),
        }
    }

    fn of(site_table: &SiteTable, index: usize, memory: Option<&Memory>) -> Self {
        let object = &site_table.objects[index];
        let (is_local, checks) = (object.space == Space::Local, site_table.checks);
        let (mut extent, allowed) = match (object.kind, memory) {
            (Kind::Sized(size), _) => (
                Self::unrestricted(None, Some(size)),
                [true, object.space != Space::Constant || !checks.read_only],
            ),
            (_, None) => return Self::unrestricted(None, None),
            (_, Some(it)) => {
                let allowed = [it.readable || !checks.write_only, it.writable || !checks.read_only];
                (Self::unrestricted(Some(it.address).filter(|_| !is_local), Some(it.size)), allowed)
            }
        };
        extent.limits = [0, 1].map(|index| extent.limits[index] * u64::from(allowed[index]));
        if let Some(Memory { written: Some((written, start)), size, .. }) =
            memory.filter(|_| object.escapes)
        {
            written.mark(*start..start + size);
        }
        let is_unprotected = extent.address.is_some() && memory.is_some_and(|it| !it.is_lent);
        Self { is_local, is_unprotected, init: memory.and_then(|it| it.written.clone()), ..extent }
    }

    fn of_allocation(Allocation { bytes, is_freed }: Allocation) -> Self {
        let whole = Self::unrestricted(Some(bytes.start), Some(bytes.end - bytes.start));
        Self { limits: if is_freed { [0; 2] } else { whole.limits }, is_freed, ..whole }
    }

    /// Whether none of it was written before the launch. The first call, which decides, must come
    /// before the launch's own first write. It cannot be at the enqueue, ahead of earlier commands.
    #[inline]
    pub fn was_blank(&self) -> bool {
        let is_blank = |(init, start): &(Arc<InitTracker>, u64)| {
            init.has_none_of(*start..start + self.size.unwrap_or(0))
        };
        *self.was_blank.get_or_init(|| self.init.as_ref().is_some_and(is_blank))
    }

    fn range(&self) -> Option<Range<u64>> {
        Some(self.address?..self.address? + self.size?)
    }
}

pub struct ObjectTable {
    pub site_table: Arc<SiteTable>,
    /// For each of the site table's objects, and then for each SVM allocation that a pointer of
    /// unknown provenance may be in.
    extents: Vec<Extent>,
    pub shadows: Vec<Shadow>,
    /// Set once there is no memory for the shadows to grow in.
    is_starved: AtomicBool,
    /// See [`crate::sites::Event::Lookup`]. The first row is for unknown memory, and then come the
    /// arguments and, in order of address, the SVM allocations.
    rows: Vec<[u64; 4]>,
    first_allocation: usize,
    fence: Option<Fence>,
}

/// What keeps a launch from memory that is not its own.
struct Fence {
    /// The program's variables.
    variables: Range<u64>,
    /// The row for stray pointers. The next is for null ones.
    row: usize,
    has_strayed: AtomicBool,
}

impl ObjectTable {
    /// See [`crate::Session::new`].
    pub fn new(
        site_table: Arc<SiteTable>,
        memory: &[Option<Memory>],
        allocations: impl FnOnce() -> Vec<Allocation>,
    ) -> Self {
        let extent =
            |index| Extent::of(&site_table, index, memory.get(index).and_then(Option::as_ref));
        let mut extents: Vec<_> = (0..site_table.objects.len()).map(extent).collect();
        let mut rows = vec![[UNKNOWN_START, UNKNOWN_SIZE, UNKNOWN_SIZE, UNKNOWN.into()]];
        let mut first_allocation = rows.len();
        if site_table.loses_pointers {
            first_allocation += extents.iter().filter(|it| it.address.is_some()).count();
            extents.extend(allocations().into_iter().map(Extent::of_allocation));
            let row = |(it, number): (&Extent, u64)| {
                Some([it.address?, it.limits[0], it.limits[1], number])
            };
            rows.extend(extents.iter().zip(0..).filter_map(row));
        }
        let (shadows, is_starved) = Default::default();
        let mut this =
            Self { site_table, extents, shadows, is_starved, rows, first_allocation, fence: None };
        if this.site_table.checks.races {
            this.make_shadows();
        }
        this
    }

    /// See [`crate::Session::confine`].
    pub fn confine(&mut self, variables: Range<u64>) {
        let pointers = self.site_table.objects.iter().zip(&mut self.extents);
        for (_, extent) in pointers.filter(|(it, _)| it.kind == Kind::Pointer) {
            extent.limits = extent.size.map_or([0; 2], |_| extent.limits);
        }
        let row = self.rows.len();
        for _ in 0..2 {
            self.rows.push([UNKNOWN_START, 0, 0, self.extents.len() as u64]);
            self.extents.push(Extent { limits: [0; 2], ..Extent::unrestricted(None, None) });
        }
        self.fence = Some(Fence { variables, row, has_strayed: AtomicBool::new(false) });
    }

    /// As [`Self::row_of`], but in a confined launch an address that is neither the launch's nor in
    /// `own`, the thread's memory, gets a row that allows nothing.
    pub fn confined_row_of(&self, address: u64, own: &[Range<u64>]) -> u32 {
        let row = self.row_of(address);
        let Some(fence) = &self.fence else { return row };
        let holds = |it: &Range<u64>| (it.start..=it.end).contains(&address);
        let is_known = row != 0
            || own.iter().chain([&fence.variables]).any(holds)
            || self.extents.iter().filter_map(Extent::range).any(|it| holds(&it));
        match address {
            ..UNKNOWN_START => fence.row as u32 + 1,
            _ if is_known => row,
            _ => fence.row as u32,
        }
    }

    /// Notes an access that was refused, and says whether it was through a stray pointer.
    pub fn note_if_stray(&self, object: u64) -> bool {
        let fence = self.fence.as_ref().filter(|it| self.rows[it.row][3] == object);
        fence.inspect(|it| it.has_strayed.store(true, Relaxed)).is_some()
    }

    pub fn has_strayed(&self) -> bool {
        self.fence.as_ref().is_some_and(|it| it.has_strayed.load(Relaxed))
    }

    /// Gives shadow memory to each object that can race. Objects that overlap share theirs, so that
    /// a race through two arguments is seen.
    fn make_shadows(&mut self) {
        let mut ranges = Vec::new();
        for (index, extent) in self.extents.iter_mut().enumerate().filter(|it| !it.1.is_freed) {
            let policy = self.site_table.policies.get(index);
            let is_watched = policy.is_none_or(|it| it.reads_may_race || it.watches_writes);
            match (extent.range(), extent.size) {
                (Some(range), _) if is_watched || self.site_table.loses_pointers => {
                    ranges.push((range.start, range.end, index))
                }
                (None, Some(size)) if is_watched && !extent.is_local => {
                    extent.shadow = Some((self.shadows.len(), 0));
                    self.shadows.push(Shadow::new(size));
                }
                _ => {}
            }
        }
        ranges.sort_unstable();
        let mut ranges = ranges.into_iter().peekable();
        while let Some(&(start, mut end, _)) = ranges.peek() {
            while let Some((own_start, own_end, index)) = ranges.next_if(|it| it.0 <= end) {
                self.extents[index].shadow = Some((self.shadows.len(), own_start - start));
                end = end.max(own_end);
            }
            self.shadows.push(Shadow::new(end - start));
        }
    }

    #[inline]
    pub fn extent(&self, object: usize) -> &Extent {
        self.extents.get(object).unwrap_or(&UNKNOWN_EXTENT)
    }

    /// See [`crate::Session::arguments`].
    pub fn arguments(&self) -> impl Iterator<Item = u64> {
        let objects = self.site_table.objects.iter().zip(&self.extents);
        let pointers = objects.filter(|(object, _)| object.kind == Kind::Pointer);
        let bounds = pointers
            .flat_map(|(_, it)| [it.address.unwrap_or(UNKNOWN_START), it.limits[0], it.limits[1]]);
        bounds.chain([self.rows.as_ptr().expose_provenance() as u64])
    }

    /// The table's row for the object that `address` is in or at the end of, if there is no doubt.
    pub fn row_of(&self, address: u64) -> u32 {
        let end = self.fence.as_ref().map_or(self.rows.len(), |it| it.row);
        let (first, rows) = (self.first_allocation, &self.rows[..end]);
        let above = first + rows[first..].partition_point(|row| row[0] <= address);
        let holds = |&row: &usize| {
            self.extents[rows[row][3] as usize]
                .range()
                .is_some_and(|it| (it.start..=it.end).contains(&address))
        };
        let mut found = (1..first).chain(above.saturating_sub(2).max(first)..above).filter(holds);
        let row = found.next().unwrap_or(0);
        if found.all(|other| rows[other][..3] == rows[row][..3]) { row as u32 } else { 0 }
    }

    #[inline]
    pub fn is_shadowing(&self) -> bool {
        !self.is_starved.load(Relaxed)
    }

    /// Gives up looking for races in global memory, which can hide one but not invent one.
    #[cold]
    pub fn stop_shadowing(&self) {
        static WARNED: AtomicBool = AtomicBool::new(false);
        self.is_starved.store(true, Relaxed);
        if !self.shadows.is_empty() && !WARNED.swap(true, Relaxed) {
            cloison_os::stderr::warn("memory is short, so a kernel's races may go unreported");
        }
    }
}

impl Drop for ObjectTable {
    /// The next launch may share its pages out among threads differently, and could not reuse these.
    fn drop(&mut self) {
        const LARGE: usize = 32 << 20;
        if self.shadows.drain(..).map(|shadow| shadow.footprint()).sum::<usize>() > LARGE {
            cloison_os::pages::release_free_heap();
        }
    }
}

#[cfg(test)]
mod tests {
    use cloison_ir::text;

    use super::*;
    use crate::{Checks, instrument};

    /// For a kernel that writes its first argument, reads the others, and follows a pointer in one.
    fn table(buffers: [Range<u64>; 3], svm: &[Range<u64>]) -> ObjectTable {
        let module = text::parse_module(
            r#"kernel "k" @k {
                "a" "int*" pointer global
                "b" "int*" pointer global
                "c" "int*" pointer global
            }
            func export @k(ptr, ptr, ptr) {
            b0(v0: ptr, v1: ptr, v2: ptr):
                v3: ptr = load global/8 v1
                v4: i32 = load global/4 v3
                v5: i32 = load global/4 v2
                v6: i32 = add v4, v5
                store global/4 v0, v6
                return
            }"#,
        )
        .unwrap();
        let memory = buffers.map(|Range { start, end }| {
            let (address, size) = (start, end - start);
            Some(Memory {
                address,
                size,
                readable: true,
                writable: true,
                is_lent: false,
                is_at_start: true,
                written: None,
            })
        });
        let (_, sites) =
            instrument(&module, &module.kernels[0], &[], Checks::ALL, &memory).unwrap();
        let live = |bytes| Allocation { bytes, is_freed: false };
        ObjectTable::new(sites.into(), &memory, || svm.iter().cloned().map(live).collect())
    }

    #[test]
    fn buffers_that_overlap_share_their_shadow() {
        let table = table([9100..9300, 5000..5100, 9000..9200], &[]);
        let shadows = [0, 1, 2].map(|object| table.extent(object).shadow);
        assert_eq!(shadows, [Some((1, 100)), Some((0, 0)), Some((1, 0))]);
    }

    #[test]
    fn an_address_is_given_an_object_only_if_there_is_no_doubt() {
        let table = table([5000..5100, 5000..5100, 6000..6100], &[6000..7000, 7000..8000]);
        let start = |address| table.rows[table.row_of(address) as usize][0];
        assert_eq!([5000, 5100, 6500, 8000].map(start), [5000, 5000, 6000, 7000]);
        // Outside all, in a buffer and in a larger allocation, and at the end of one and the start
        // of the next.
        assert_eq!([5101, 6050, 7000].map(start), [UNKNOWN_START; 3]);
    }
}
