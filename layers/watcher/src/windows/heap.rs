//! The heap's entry points, which every C runtime's `malloc` leads to, and those that unmap memory.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use windows_sys::Win32::System::Memory::*;
use windows_sys::Win32::System::SystemServices::{PROCESS_HEAP_ENTRY_BUSY, PROCESS_HEAP_REGION};

use super::imports::{Hook, is_in_runtime};
use super::{keeping_last_error, return_addresses};
use crate::abi::Block;
use crate::blocks;
use crate::heap::{self, Pointer, must_stay, recorded};

pub const HOOKS: &[Hook] = &[
    (c"HeapAlloc", with_caller!(on_allocate, "r9")),
    (c"RtlAllocateHeap", with_caller!(on_allocate, "r9")),
    (c"HeapFree", with_caller!(on_free, "r9")),
    (c"RtlFreeHeap", with_caller!(on_free, "r9")),
    (c"HeapReAlloc", on_reallocate as *const ()),
    (c"RtlReAllocateHeap", on_reallocate as *const ()),
    (c"VirtualFree", on_virtual_free as *const ()),
    (c"UnmapViewOfFile", on_unmap_view as *const ()),
];

/// The heaps that C runtimes have been seen to use.
static RUNTIME_HEAPS: [AtomicPtr<c_void>; 16] = [const { AtomicPtr::new(null_mut()) }; 16];

/// Other heaps can be destroyed whole, which would leave their blocks in the table.
fn lasting_heaps() -> impl Iterator<Item = Pointer> {
    let runtimes = RUNTIME_HEAPS.iter().map(|heap| heap.load(Relaxed));
    // SAFETY: always callable.
    std::iter::once(unsafe { GetProcessHeap() }).chain(runtimes.take_while(|it| !it.is_null()))
}

fn is_watched(heap: Pointer, caller: usize) -> bool {
    let claim = |slot: &AtomicPtr<c_void>| {
        slot.compare_exchange(null_mut(), heap, Relaxed, Relaxed).err().is_none_or(|it| it == heap)
    };
    lasting_heaps().any(|it| it == heap) || is_in_runtime(caller) && RUNTIME_HEAPS.iter().any(claim)
}

/// The return address of the call into the C runtime, if that is who calls.
fn outside_runtime(caller: usize) -> usize {
    if !is_in_runtime(caller) {
        return caller;
    }
    let mut outer = return_addresses::<12>().into_iter().skip_while(|&frame| frame != caller);
    outer.find(|&frame| !is_in_runtime(frame)).unwrap_or(caller)
}

extern "system" fn on_allocate(heap: Pointer, flags: u32, size: usize, caller: usize) -> Pointer {
    // SAFETY: our caller's request.
    let block = unsafe { HeapAlloc(heap, flags, size) };
    if is_watched(heap, caller) {
        keeping_last_error(|| recorded(block, size, outside_runtime(caller)));
    }
    block
}

extern "system" fn on_free(heap: Pointer, flags: u32, block: Pointer, caller: usize) -> i32 {
    if !block.is_null() && !keeping_last_error(|| heap::may_free(block, outside_runtime(caller))) {
        return 1;
    }
    // SAFETY: our caller's request.
    unsafe { HeapFree(heap, flags, block) }
}

/// All four registers hold arguments, so this one looks its caller up.
extern "system" fn on_reallocate(heap: Pointer, flags: u32, old: Pointer, size: usize) -> Pointer {
    // SAFETY: our caller's request.
    let resize = || unsafe { HeapReAlloc(heap, flags, old, size) };
    if !lasting_heaps().any(|it| it == heap) {
        return resize();
    }
    let caller = return_addresses::<12>().into_iter().find(|&it| !is_in_runtime(it)).unwrap_or(0);
    if flags & HEAP_REALLOC_IN_PLACE_ONLY != 0 {
        let new = resize();
        if let Some(entry) = blocks::starting_at(new as usize) {
            entry.retire(caller);
            recorded(new, size, caller);
            if entry.marked {
                blocks::mark(new as usize);
            }
        }
        return new;
    }
    let (allocate, free) =
        (|| on_allocate(heap, flags, size, caller), || _ = on_free(heap, 0, old, caller));
    // SAFETY: those are the heap's own three.
    unsafe { heap::reallocate(old, size, caller, resize, allocate, free) }
}

extern "system" fn on_virtual_free(start: Pointer, size: usize, kind: u32) -> i32 {
    if keeping_last_error(|| {
        must_stay(start as usize, if size == 0 { extent(start) } else { size })
    }) {
        return 1;
    }
    // SAFETY: our caller's request.
    unsafe { VirtualFree(start, size, kind) }
}

extern "system" fn on_unmap_view(start: Pointer) -> i32 {
    if keeping_last_error(|| must_stay(start as usize, extent(start))) {
        return 1;
    }
    // SAFETY: our caller's request.
    unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: start }) }
}

/// The size of the allocation or view that begins at `start`.
fn extent(start: Pointer) -> usize {
    let (mut size, mut region) = (0, MEMORY_BASIC_INFORMATION::default());
    // SAFETY: any address may be asked about, and the size is the structure's.
    while unsafe { VirtualQuery(start.wrapping_add(size), &mut region, size_of_val(&region)) } != 0
        && region.State != MEM_FREE
        && region.AllocationBase == start
    {
        size += region.RegionSize;
    }
    size
}

/// Freed memory may since have gone back to the system, or to a part of it that we do not watch.
/// Only a walk through the heaps can tell, which a correct program seldom causes.
pub fn is_still_heap(address: usize, freed: &Block) -> bool {
    /// A block as large as this has pages of its own, which go with it.
    const MAPPED_SEPARATELY: usize = 500 << 10;
    freed.size < MAPPED_SEPARATELY && lasting_heaps().any(|heap| is_free_in(heap, address))
}

fn is_free_in(heap: Pointer, address: usize) -> bool {
    let (mut entry, mut is_inside) = (PROCESS_HEAP_ENTRY::default(), false);
    // SAFETY: the heap lasts and is locked for the walk, and a region's entry describes a region.
    unsafe {
        HeapLock(heap);
        while HeapWalk(heap, &mut entry) != 0 {
            let (start, flags) = (entry.lpData as usize, u32::from(entry.wFlags));
            if flags & PROCESS_HEAP_REGION != 0 {
                is_inside |=
                    (start..entry.Anonymous.Region.lpLastBlock as usize).contains(&address);
            } else if flags & PROCESS_HEAP_ENTRY_BUSY != 0
                && (start..start + entry.cbData as usize).contains(&address)
            {
                is_inside = false;
                break;
            }
        }
        HeapUnlock(heap);
    }
    is_inside
}
