/* As much of POSIX's memory functions as the shared test clients use, on top of Windows's. */
#pragma once
#include <stdint.h>
#include <stdlib.h>
#include <windows.h>

enum { PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 0, MAP_ANONYMOUS = 0, _SC_PAGESIZE = 4096 };

#define sysconf(name) (name)
#define mmap(at, size, access, flags, file, offset)                                                \
    VirtualAlloc(at, size, MEM_RESERVE | MEM_COMMIT,                                               \
                 (access) & PROT_WRITE ? PAGE_READWRITE : PAGE_READONLY)
#define munmap(start, size) VirtualFree(start, size, MEM_DECOMMIT)

/* Windows has a separate function to free aligned blocks, of which a client has one at a time. */
static void *aligned_block;
#define aligned_alloc(alignment, size) (aligned_block = _aligned_malloc(size, alignment))
#define free(block)                                                                                \
    ((block) == aligned_block ? (_aligned_free(aligned_block), (void)(aligned_block = NULL)) : free(block))
