//! The tiny heap behind [`CoreHeap`](crate::CoreHeap) and the functions that inspect it.

use core::alloc::{GlobalAlloc, Layout};

use super::TinyHeap;
use super::block::Block;
use super::heap::Heap;
use super::source::Source;
use crate::Stats;
use crate::sync::atomic::{AtomicUsize, Ordering};

static HEAP: TinyHeap = TinyHeap::new();

#[inline(always)]
pub(crate) fn alloc(layout: Layout) -> *mut u8 {
    // SAFETY: a tiny heap takes any layout, even an empty one.
    unsafe { HEAP.alloc(layout) }
}

#[inline(always)]
pub(crate) fn alloc_zeroed(layout: Layout) -> *mut u8 {
    // SAFETY: as in `alloc`.
    unsafe { HEAP.alloc_zeroed(layout) }
}

/// # Safety
/// As for `GlobalAlloc::dealloc`.
#[inline(always)]
pub(crate) unsafe fn dealloc(pointer: *mut u8, layout: Layout) {
    // SAFETY: the caller's promise.
    unsafe { HEAP.dealloc(pointer, layout) }
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[inline(always)]
pub(crate) unsafe fn realloc(pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { HEAP.realloc(pointer, layout, new_size) }
}

pub(crate) fn heap_count() -> usize {
    1
}

pub(crate) fn heap_of(pointer: *const u8) -> Option<usize> {
    let heap = HEAP.0.lock();
    heap.arena.regions().any(|extent| extent.blocks().contains(&Block(pointer.addr()))).then_some(0)
}

pub(crate) fn purge() {
    let Heap { source, arena } = &mut *HEAP.0.lock();
    source.purge(arena);
}

pub(crate) fn stats() -> Stats {
    /// The most that this function has returned. Relaxed: the heap's lock guards it.
    static PEAK: AtomicUsize = AtomicUsize::new(0);

    let Heap { source, arena } = &*HEAP.0.lock();
    let mapped = arena.regions().map(|extent| extent.len()).sum();
    let pages = source.pages(arena);
    let committed = mapped - pages.returned;
    let peak_committed = PEAK.load(Ordering::Relaxed).max(committed).max(pages.peak_allocated);
    PEAK.store(peak_committed, Ordering::Relaxed);
    let mut stats = Stats {
        allocated: arena.allocated(),
        active: mapped - pages.free,
        committed,
        mapped,
        metadata: size_of::<TinyHeap>(),
        peak_committed,
        ..Stats::EMPTY
    };
    let [row, ..] = &mut stats.detail.arenas;
    (row.used, row.committed, row.lock_waits) = (stats.allocated, committed, HEAP.0.waits());
    stats
}

#[cfg(all(feature = "override", target_os = "linux"))]
pub(crate) fn with_stats<T>(read: impl FnOnce(&Stats) -> T) -> T {
    read(&stats())
}

pub(crate) fn committed() -> usize {
    stats().committed
}

/// There is no limit to be over.
pub(crate) fn is_under_pressure() -> bool {
    false
}
