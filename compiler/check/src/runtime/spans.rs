//! Checks the bounds of a gang's accesses, and coalesces the valid ones into spans.
//!
//! A [`Span`] is the runtime's only way to the kernel's memory, and this is its only `unsafe` code. A
//! row of adjacent accesses is one span, and so takes one test.

use std::ptr::{copy_nonoverlapping, with_exposed_provenance, with_exposed_provenance_mut};

use cloison_ir::hook::Form;

use super::gang::{Gang, Item, MAX_SPAN};
use super::object_table::ObjectTable;
use crate::Rule;
use crate::sites::AccessInfo;
use crate::sites::operand::{OBJECT, POINTER, START};

/// Accesses by neighbouring work-items to neighbouring bytes, which all lie within their object.
#[derive(Clone, Copy)]
pub struct Span {
    pub item: Item,
    pub object: usize,
    pub offset: u64,
    /// For each work-item.
    pub size: u64,
    length: u64,
    address: u64,
}

impl Span {
    /// One work-item's load or store outside its object, where the user has turned that check off.
    /// It is then no safer than in an unchecked kernel, and shadow memory must not see it.
    pub fn unchecked(gang: &Gang, item: Item, access: AccessInfo) -> Option<Self> {
        let (size, object) = (access.size?.into(), gang.value(OBJECT, item) as usize);
        Some(Self {
            item,
            object,
            offset: 0,
            size,
            length: size,
            address: gang.value(POINTER, item),
        })
    }

    #[inline]
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Its part of the values of all the gang's work-items, if there are any.
    #[inline]
    pub fn part_of<'v>(&self, gang: &Gang, values: &'v [u8]) -> &'v [u8] {
        let start = gang.index(self.item) * self.size as usize;
        values.get(start..start + self.length as usize).unwrap_or_default()
    }

    /// Each work-item, and how far into the span its bytes lie.
    pub fn items(&self) -> impl Iterator<Item = (Item, u64)> + use<> {
        let Item { row, column } = self.item;
        (column..)
            .map(move |column| Item { row, column })
            .zip((0..self.length).step_by(self.size as usize))
    }

    #[inline]
    fn address_of(&self, at: u64, length: usize) -> usize {
        assert!(at <= self.length && length as u64 <= self.length - at);
        (self.address + at) as usize
    }

    /// Compares the memory that lies this far into the span.
    pub fn holds(&self, at: u64, bytes: &[u8]) -> bool {
        let start: *const u8 = with_exposed_provenance(self.address_of(at, bytes.len()));
        // SAFETY: the bytes lie in one of the kernel's objects, which outlive the launch.
        (0..).zip(bytes).all(|(index, &byte)| unsafe { start.add(index).read_volatile() } == byte)
    }

    #[inline]
    pub fn write(&self, at: u64, bytes: &[u8]) {
        let to: *mut u8 = with_exposed_provenance_mut(self.address_of(at, bytes.len()));
        // SAFETY: the bytes lie in an object that the kernel may write, and not in the payload.
        unsafe {
            match <[u8; 4]>::try_from(bytes) {
                Ok(word) => to.cast::<[u8; 4]>().write(word),
                Err(_) => copy_nonoverlapping(bytes.as_ptr(), to, bytes.len()),
            }
        }
    }

    pub fn read(&self, at: u64, bytes: &mut [u8]) {
        let from: *const u8 = with_exposed_provenance(self.address_of(at, bytes.len()));
        // SAFETY: the bytes lie in one of the kernel's objects, and not in the payload.
        unsafe { copy_nonoverlapping(from, bytes.as_mut_ptr(), bytes.len()) }
    }
}

/// The verdict on one call's accesses, in the order of the work-items.
#[derive(Default)]
pub struct Spans {
    pub valid: Vec<Span>,
    pub faulty: Vec<Item>,
}

#[derive(Clone, Copy)]
struct Bounds {
    object: usize,
    start: u64,
    limit: u64,
    align: u64,
}

impl Bounds {
    #[inline]
    fn span(self, item: Item, address: u64, size: u64, length: u64) -> Option<Span> {
        let offset = address.wrapping_sub(self.start);
        let is_valid =
            offset & (self.align - 1) == 0 && offset <= self.limit.checked_sub(length)?;
        is_valid.then_some(Span { item, object: self.object, offset, size, length, address })
    }
}

impl Spans {
    /// Looks at no more than `most` work-items of each row.
    #[inline]
    pub fn check_bounds(
        &mut self,
        objects: &ObjectTable,
        gang: &Gang,
        access: AccessInfo,
        most: usize,
    ) {
        self.valid.clear();
        self.faulty.clear();
        let bounds = |item| {
            let object = gang.value(OBJECT, item) as usize;
            let limit = objects.extent(object).limits[usize::from(access.writes)];
            Bounds { object, start: gang.value(START, item), limit, align: access.align.into() }
        };
        let has_one_object = gang.form(START) == Form::SHARED && gang.form(OBJECT) == Form::SHARED;
        let size = access.size.filter(|size| has_one_object && size & (access.align - 1) == 0);
        if let Some(size) = size.map(u64::from).filter(|_| most >= MAX_SPAN) {
            let bounds = bounds(Item::default());
            return gang.rows().for_each(|row| self.check_row(gang, row, bounds, size));
        }
        for item in gang.rows().flat_map(|row| gang.items_of(row).take(most)) {
            let size = gang.length(access, item);
            if size > 0 {
                self.add(item, bounds(item).span(item, gang.value(POINTER, item), size, size));
            }
        }
    }

    /// Counts the faulty accesses that break only a buffer's flags as valid too. Other devices make
    /// them, and programs that have never been told depend on that.
    pub fn admit_forbidden(&mut self, objects: &ObjectTable, gang: &Gang, access: AccessInfo) {
        for &item in &self.faulty {
            let object = gang.value(OBJECT, item) as usize;
            let rule = broken_rule(objects, gang, access, item);
            if matches!(rule, Rule::ReadOnly | Rule::WriteOnly)
                && objects.extent(object).is_unprotected
            {
                let (size, offset) = (gang.length(access, item), gang.offset(item));
                let address = gang.value(POINTER, item);
                self.valid.push(Span { item, object, offset, size, length: size, address });
            }
        }
    }

    #[inline]
    fn add(&mut self, item: Item, span: Option<Span>) {
        match span {
            Some(span) => self.valid.push(span),
            None => self.faulty.push(item),
        }
    }

    #[inline]
    fn check_row(&mut self, gang: &Gang, row: usize, bounds: Bounds, size: u64) {
        let mut mask = gang.mask(row);
        let first = gang.value(POINTER, Item { row, column: 0 });
        let listed =
            (gang.stride(POINTER) != Some(size as i64)).then(|| gang.row_values(POINTER, row));
        while mask != 0 {
            let column = mask.trailing_zeros() as usize;
            let item = Item { row, column };
            let active = gang.left_in_row(item).min((mask >> column).trailing_ones() as usize);
            let (address, count) = match &listed {
                None => (first.wrapping_add(column as u64 * size), active),
                Some(all) => {
                    let pairs = all[column..column + active].windows(2);
                    (
                        all[column],
                        1 + pairs.take_while(|it| it[1] == it[0].wrapping_add(size)).count(),
                    )
                }
            };
            match bounds.span(item, address, size, count as u64 * size) {
                Some(span) => self.valid.push(span),
                None => self.check_singly(item, address, count, bounds, size),
            }
            mask &= u64::MAX.unbounded_shl((column + count) as u32);
        }
    }

    #[cold]
    fn check_singly(&mut self, first: Item, address: u64, count: usize, bounds: Bounds, size: u64) {
        for index in 0..count {
            let item = Item { column: first.column + index, ..first };
            self.add(
                item,
                bounds.span(item, address.wrapping_add(index as u64 * size), size, size),
            );
        }
    }
}

/// Why an access has failed its guard.
pub fn broken_rule(objects: &ObjectTable, gang: &Gang, access: AccessInfo, item: Item) -> Rule {
    let (offset, length) = (gang.offset(item), gang.length(access, item));
    let extent = objects.extent(gang.value(OBJECT, item) as usize);
    match extent.size {
        None if offset >= extent.limits[0] => Rule::NullPointer,
        None => Rule::Misaligned,
        Some(_) if extent.is_freed => Rule::OutOfBounds,
        Some(size) if offset.checked_add(length).is_none_or(|end| end > size) => Rule::OutOfBounds,
        Some(_) if !offset.is_multiple_of(access.align.into()) => Rule::Misaligned,
        Some(_) if access.writes => Rule::ReadOnly,
        Some(_) => Rule::WriteOnly,
    }
}
