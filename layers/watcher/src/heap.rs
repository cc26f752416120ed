//! What happens to the table of blocks as an allocator is used.

use crate::abi::Block;
use crate::{SINK, blocks, system};
use std::ffi::c_void;

pub type Pointer = *mut c_void;

pub fn recorded(block: Pointer, size: usize, caller: usize) -> Pointer {
    if !block.is_null() {
        blocks::insert(block as usize, size, caller);
    }
    block
}

/// Tells the layers that memory is going, and says whether OpenCL still needs it.
pub fn must_stay(start: usize, size: usize) -> bool {
    SINK.get().is_some_and(|sink| (sink.memory_freed)(start, size))
}

/// Records that a block is freed, and says whether the allocator may have it back.
pub fn may_free(block: Pointer, caller: usize) -> bool {
    blocks::starting_at(block as usize).is_none_or(|entry| {
        let stays = entry.marked && must_stay(entry.block.start, entry.block.size);
        entry.retire(caller);
        !stays
    })
}

/// # Safety
/// `resize` is the allocator's own reallocation of `old` to `size` bytes. `allocate` gives a
/// recorded block of that size, and `free` frees `old` through [`may_free`].
pub unsafe fn reallocate(
    old: Pointer,
    size: usize,
    caller: usize,
    resize: impl FnOnce() -> Pointer,
    allocate: impl FnOnce() -> Pointer,
    free: impl FnOnce(),
) -> Pointer {
    let entry = blocks::starting_at(old as usize);
    if let Some(entry) = &entry {
        if entry.marked {
            // Always moving the block lets `free` decide whether the old one must stay.
            let new = allocate();
            if !new.is_null() {
                // SAFETY: two distinct live blocks, each of at least this size.
                unsafe { new.copy_from_nonoverlapping(old, size.min(entry.block.size)) };
                free();
            }
            return new;
        }
        entry.retire(caller);
    }
    let new = resize();
    match entry {
        Some(entry) if new.is_null() && size != 0 => {
            recorded(old, entry.block.size, entry.block.site);
            new
        }
        _ => recorded(new, size, caller),
    }
}

pub extern "C" fn find_block(address: usize, block: &mut Block) -> bool {
    let is_true =
        |entry: &blocks::Entry| !entry.block.freed || system::is_still_heap(address, &entry.block);
    blocks::containing(address).filter(is_true).map(|entry| *block = entry.block).is_some()
}
