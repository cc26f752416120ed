//! The allocator's entry points. Each forwards to the next allocator, and keeps the table true.

use crate::abi::Block;
use crate::{SINK, blocks};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

type Pointer = *mut c_void;

export_with_caller! {
    malloc => on_malloc, "rsi", "x1";
    calloc => on_calloc, "rdx", "x2";
    realloc => on_realloc, "rdx", "x2";
    aligned_alloc => on_aligned_alloc, "rdx", "x2";
    memalign => on_memalign, "rdx", "x2";
    posix_memalign => on_posix_memalign, "rcx", "x3";
    valloc => on_valloc, "rsi", "x1";
    pvalloc => on_pvalloc, "rsi", "x1";
    free => on_free, "rsi", "x1";
}

fn recorded(block: Pointer, size: usize, caller: usize) -> Pointer {
    if !block.is_null() {
        blocks::insert(block as usize, size, caller);
    }
    block
}

extern "C" fn on_malloc(size: usize, caller: usize) -> Pointer {
    recorded(call_next!(c"malloc"(size: usize) -> Pointer, null_mut()), size, caller)
}

extern "C" fn on_calloc(count: usize, size: usize, caller: usize) -> Pointer {
    let block = call_next!(c"calloc"(count: usize, size: usize) -> Pointer, null_mut());
    recorded(block, count.wrapping_mul(size), caller)
}

extern "C" fn on_aligned_alloc(align: usize, size: usize, caller: usize) -> Pointer {
    let block = call_next!(c"aligned_alloc"(align: usize, size: usize) -> Pointer, null_mut());
    recorded(block, size, caller)
}

extern "C" fn on_memalign(align: usize, size: usize, caller: usize) -> Pointer {
    let block = call_next!(c"memalign"(align: usize, size: usize) -> Pointer, null_mut());
    recorded(block, size, caller)
}

extern "C" fn on_valloc(size: usize, caller: usize) -> Pointer {
    recorded(call_next!(c"valloc"(size: usize) -> Pointer, null_mut()), size, caller)
}

extern "C" fn on_pvalloc(size: usize, caller: usize) -> Pointer {
    let block = call_next!(c"pvalloc"(size: usize) -> Pointer, null_mut());
    recorded(block, usable_size(block), caller)
}

extern "C" fn on_posix_memalign(
    block: &mut Pointer,
    align: usize,
    size: usize,
    caller: usize,
) -> c_int {
    let out = &raw mut *block;
    let status = call_next!(
        c"posix_memalign"(out: *mut Pointer, align: usize, size: usize) -> c_int,
        libc::ENOMEM
    );
    if status == 0 {
        recorded(*block, size, caller);
    }
    status
}

/// Tells the layers that memory is going, and says whether OpenCL still needs it.
fn must_stay(start: usize, size: usize) -> bool {
    SINK.get().is_some_and(|sink| (sink.memory_freed)(start, size))
}

extern "C" fn on_free(block: Pointer, caller: usize) {
    if block.is_null() {
        return;
    }
    if let Some(entry) = blocks::starting_at(block as usize) {
        let stays = entry.marked && must_stay(entry.block.start, entry.block.size);
        entry.retire(caller);
        if stays {
            return;
        }
    }
    call_next!(c"free"(block: Pointer) -> (), ())
}

extern "C" fn on_realloc(old: Pointer, size: usize, caller: usize) -> Pointer {
    let entry = blocks::starting_at(old as usize);
    if let Some(entry) = &entry {
        if entry.marked {
            // Always moving the block lets `free` decide whether the old one must stay.
            let new = if size == 0 { null_mut() } else { on_malloc(size, caller) };
            if !new.is_null() {
                // SAFETY: two distinct live blocks, each of at least this size.
                unsafe { new.copy_from_nonoverlapping(old, size.min(entry.block.size)) };
            }
            if !new.is_null() || size == 0 {
                on_free(old, caller);
            }
            return new;
        }
        entry.retire(caller);
    }
    let new = call_next!(c"realloc"(old: Pointer, size: usize) -> Pointer, null_mut());
    match entry {
        Some(entry) if new.is_null() && size != 0 => {
            recorded(old, entry.block.size, entry.block.site);
            new
        }
        _ => recorded(new, size, caller),
    }
}

fn usable_size(block: Pointer) -> usize {
    call_next!(c"malloc_usable_size"(block: Pointer) -> usize, 0)
}

/// Hides the allocator's slack, whose use would look like an overflow.
#[unsafe(no_mangle)]
extern "C" fn malloc_usable_size(block: Pointer) -> usize {
    blocks::starting_at(block as usize).map_or_else(|| usable_size(block), |entry| entry.block.size)
}

#[unsafe(no_mangle)]
extern "C" fn munmap(start: Pointer, size: usize) -> c_int {
    if must_stay(start as usize, size) {
        return 0;
    }
    // SAFETY: our caller's request. Allocators unmap too, so this must not wait for `dlsym`.
    unsafe { libc::syscall(libc::SYS_munmap, start, size) as c_int }
}

pub extern "C" fn find_block(address: usize, block: &mut Block) -> bool {
    // Outside the main heap, freed memory may since have become a mapping or a stack.
    // SAFETY: an increment of zero only asks.
    let is_still_heap = || address < unsafe { libc::sbrk(0) } as usize;
    let entry = blocks::containing(address).filter(|entry| !entry.block.freed || is_still_heap());
    entry.map(|entry| *block = entry.block).is_some()
}
