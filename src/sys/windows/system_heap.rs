//! The C runtime's allocator. The contracts are those of `unix::system_heap`.

use core::alloc::Layout;

use super::keeping_last_error;

unsafe extern "C" {
    safe fn _aligned_malloc(size: usize, align: usize) -> *mut u8;
    fn _aligned_realloc(block: *mut u8, size: usize, align: usize) -> *mut u8;
    fn _aligned_free(block: *mut u8);
}

#[derive(Clone, Copy)]
pub(crate) struct SystemHeap;

/// No tool is recognised here.
pub(crate) fn greet_checker() -> bool {
    false
}

impl SystemHeap {
    pub(crate) fn find() -> Option<Self> {
        Some(Self)
    }

    pub(crate) fn alloc(&self, layout: Layout) -> *mut u8 {
        keeping_last_error(|| _aligned_malloc(layout.size(), layout.align()))
    }

    pub(crate) fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let block = self.alloc(layout);
        if !block.is_null() {
            // SAFETY: the block is new, and has that size.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    /// # Safety
    /// The block came from here, and is not used again.
    pub(crate) unsafe fn dealloc(&self, block: *mut u8) {
        // SAFETY: the caller's promise.
        keeping_last_error(|| unsafe { _aligned_free(block) });
    }

    /// # Safety
    /// As for `GlobalAlloc::realloc`, and the block came from here.
    pub(crate) unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        keeping_last_error(|| unsafe { _aligned_realloc(block, size, layout.align()) })
    }
}
