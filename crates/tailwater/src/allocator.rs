//! Small allocations come from mimalloc, and large ones from the C library.
//!
//! Ingestion passes buffers of megabytes from thread to thread. mimalloc either keeps a set of them for each thread,
//! or returns them to the kernel to be zeroed again. The C library, told to keep them, reuses them at once.

#![expect(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

const LARGE_BYTES: usize = 512 << 10;

pub struct Allocator;

fn for_size(bytes: usize) -> &'static dyn GlobalAlloc {
    if bytes < LARGE_BYTES { &MiMalloc } else { &System }
}

// SAFETY: the caller passes the size that a block was made with, so it always goes back to the allocator that made it.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { for_size(layout.size()).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { for_size(layout.size()).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { for_size(layout.size()).dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        if (layout.size() < LARGE_BYTES) == (new_size < LARGE_BYTES) {
            return unsafe { for_size(new_size).realloc(block, layout, new_size) };
        }
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(new_size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// Call before there are other threads. It also serves RocksDB, which allocates from the C library.
pub fn keep_large_blocks() {
    // SAFETY: `mallopt` takes no pointers, and refuses values that it cannot use.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        let arenas = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4));
        libc::mallopt(libc::M_ARENA_MAX, arenas as i32);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
    }
}
