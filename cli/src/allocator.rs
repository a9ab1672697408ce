//! The program's global allocator: mimalloc in a ResourceManager, and the C library's elsewhere.
//!
//! On the benchmark's load the ResourceManager grants a quarter fewer containers a second with
//! glibc's allocator (34,000 against 46,000). But a node runs a small helper process for every
//! container, and where transparent huge pages are on, mimalloc makes its processes four times as
//! large (108 MB against 27 MB, with 50 containers).
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};

use libmimalloc_sys::{mi_collect, mi_is_in_heap_region};
use mimalloc::MiMalloc;

/// An allocator that starts as the C library's and can switch to mimalloc once.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;
/// Whether new blocks come from mimalloc. Once set, it stays set.
static USES_MIMALLOC: AtomicBool = AtomicBool::new(false);

/// Sends all later allocations to mimalloc. Existing blocks stay with the C library.
pub fn switch_to_mimalloc() {
    USES_MIMALLOC.store(true, Ordering::Relaxed);
}

/// Returns mimalloc's free pages to the kernel.
pub fn shrink_mimalloc() {
    // SAFETY: `mi_collect` may be called at any time, on any thread.
    unsafe { mi_collect(true) }
}

/// A relaxed load is enough: a thread that holds one of mimalloc's blocks received it after the
/// switch, and so also sees the switch.
fn is_from_mimalloc(block: *mut u8) -> bool {
    // SAFETY: `mi_is_in_heap_region` accepts any address, and does not read from it.
    USES_MIMALLOC.load(Ordering::Relaxed) && unsafe { mi_is_in_heap_region(block.cast()) }
}

// SAFETY: each call goes unchanged to one of two allocators, and each block is resized and freed by
// the allocator that it came from.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            match USES_MIMALLOC.load(Ordering::Relaxed) {
                true => MiMalloc.alloc(layout),
                false => System.alloc(layout),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            match USES_MIMALLOC.load(Ordering::Relaxed) {
                true => MiMalloc.alloc_zeroed(layout),
                false => System.alloc_zeroed(layout),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            match is_from_mimalloc(block) {
                true => MiMalloc.realloc(block, layout, size),
                false => System.realloc(block, layout, size),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            match is_from_mimalloc(block) {
                true => MiMalloc.dealloc(block, layout),
                false => System.dealloc(block, layout),
            }
        }
    }
}
