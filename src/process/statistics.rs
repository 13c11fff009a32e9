//! Taking a snapshot of the heap. One is some kilobytes long, which a small stack may not have.

use super::{HEAP, settings};
use crate::stats::Stats;
use crate::sys::{Purpose, memory};

#[inline]
pub(crate) fn stats() -> Stats {
    HEAP.stats(&settings())
}

/// Shows `read` a snapshot in pages of its own, or on the stack if there are none to be had.
pub(crate) fn with_stats<T>(read: impl FnOnce(&Stats) -> T) -> T {
    #[cold]
    #[inline(never)]
    fn on_the_stack<T>(read: impl FnOnce(&Stats) -> T) -> T {
        read(&stats())
    }

    let len = size_of::<Stats>().next_multiple_of(memory::page_size());
    let Some(pages) = memory::map(len, 1, Purpose::Block) else { return on_the_stack(read) };
    // SAFETY: the pages are new, aligned and long enough, and no reference outlives them. `Stats`
    // is plain data, so a copy of its bytes is a value.
    unsafe {
        let mut stats = pages.cast::<Stats>();
        stats.as_ptr().copy_from_nonoverlapping(&Stats::EMPTY, 1);
        HEAP.measure(stats.as_mut(), &settings());
        let result = read(stats.as_ref());
        memory::unmap(pages, len);
        result
    }
}
