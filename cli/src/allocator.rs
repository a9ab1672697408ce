//! The program's allocator: mimalloc in a ResourceManager, and the C library's everywhere else.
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

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;
/// Never unset again.
static USES_MIMALLOC: AtomicBool = AtomicBool::new(false);

/// What has been allocated so far stays with the C library.
pub fn switch_to_mimalloc() {
    USES_MIMALLOC.store(true, Ordering::Relaxed);
}

/// Gives the kernel the pages that mimalloc has free.
pub fn shrink_mimalloc() {
    // SAFETY: it may be called at any time, on any thread.
    unsafe { mi_collect(true) }
}

/// Whoever has one of mimalloc's blocks got it after the switch, and so sees the switch too.
fn is_from_mimalloc(block: *mut u8) -> bool {
    // SAFETY: it takes any address, and does not read there.
    USES_MIMALLOC.load(Ordering::Relaxed) && unsafe { mi_is_in_heap_region(block.cast()) }
}

// SAFETY: each call goes unchanged to one of two allocators, and a block to the one that made it.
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
