//! Vendors that are older than the API. Their tables end early, and what follows is not code.

use std::ffi::CString;
use std::ops::Range;

use cloison_api::*;
use cloison_os::modules::{self, Module};
use once_cell::race::OnceBox;

/// What stands in for the slots that one vendor's table may lack.
pub(crate) struct ShortTable {
    table: usize,
    /// The vendor's library, which may hold further tables for other kinds of object.
    library: Range<usize>,
    length: usize,
    tail: Vec<usize>,
    next: OnceBox<ShortTable>,
}

/// A list that only grows, so reading it takes no lock.
static FIRST: OnceBox<ShortTable> = OnceBox::new();

fn all() -> impl Iterator<Item = &'static ShortTable> + Clone {
    std::iter::successors(FIRST.get(), |entry| entry.next.get())
}

pub(super) fn slots_in_every_table() -> usize {
    all().map(|entry| entry.length).min().unwrap_or(DISPATCH_SLOTS)
}

/// The address to use, perhaps zero, if the slot may lie beyond the end of the table.
pub(super) fn replacement(table: *const usize, function: Function) -> Option<usize> {
    let table = table as usize;
    let entry = all().find(|it| it.table == table);
    let entry = entry.or_else(|| all().find(|it| it.library.contains(&table)))?;
    entry.tail.get((function as usize).checked_sub(entry.length)?).copied()
}

impl ShortTable {
    /// Notes how much of a platform's table its version promises.
    ///
    /// Extension functions beyond that are asked for by name. Some well-known vendors claim an old
    /// version yet fill newer slots, which programs rely on: those are `trusted`.
    ///
    /// # Safety
    /// `table` is the table of a platform of this version, and `lookup` its vendor's.
    pub(crate) unsafe fn register(
        table: *const usize,
        version: &str,
        trusted: bool,
        lookup: fns::clGetExtensionFunctionAddress,
    ) {
        let length = promised_slots(version);
        let modules = modules::loaded();
        let library = modules::containing(&modules, table as usize);

        // No driver that says 3.0 has the slot of 3.1, so that one is never taken on trust.
        let newest_trusted = Function::clSetContextDestructorCallback;
        let find = |&function: &Function| {
            let slot = table.wrapping_add(function as usize);
            // SAFETY: the slot is read only if it can be, and used only if it points to code.
            let filled =
                (trusted && function <= newest_trusted && modules::is_readable(slot as usize))
                    .then(|| unsafe { *slot })
                    .filter(|address| library.is_some_and(|it: &Module| it.code.contains(address)));
            let name = CString::new(function.name()).ok().filter(|_| is_extension(function));
            // SAFETY: the caller's promise.
            let by_name = || name.map(|name| unsafe { lookup(name.as_ptr()) } as usize);
            // A vendor that answers with an exported name may be answering with our own export.
            let own = modules::containing(&modules, is_extension as *const () as usize);
            let is_foreign = |address: &usize| !own.is_some_and(|it| it.extent.contains(address));
            filled.or_else(by_name).filter(is_foreign).unwrap_or(0)
        };
        let entry = Self {
            table: table as usize,
            library: library.map_or(0..0, |it| it.extent.clone()),
            length,
            tail: Function::ALL[length..].iter().map(find).collect(),
            next: OnceBox::new(),
        };
        // Only the thread that starts the loader registers tables.
        let _ = all().last().map_or(&FIRST, |last| &last.next).set(Box::new(entry));
    }
}

pub(super) fn is_extension(function: Function) -> bool {
    function.name().ends_with("KHR") || function.name().ends_with("EXT")
}
