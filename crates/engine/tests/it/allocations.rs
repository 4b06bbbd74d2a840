//! Counts the bytes that one test allocates, on its own thread and on those of its runtime.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

thread_local! {
    static METER: Cell<Option<&'static AtomicUsize>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub(crate) struct Meter(&'static AtomicUsize);

impl Meter {
    pub(crate) fn new() -> Self {
        Self(Box::leak(Box::default()))
    }

    pub(crate) fn watch_this_thread(self) {
        METER.set(Some(self.0));
    }

    /// The bytes since the last reading.
    pub(crate) fn take(self) -> usize {
        self.0.swap(0, Ordering::Relaxed)
    }
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        METER.get().map(|meter| meter.fetch_add(layout.size(), Ordering::Relaxed));
        // SAFETY: the caller keeps the contract of `alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the contract of `dealloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}
