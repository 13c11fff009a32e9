//! The allocator that the program would have without this one, and the checkers that watch it.

use core::alloc::Layout;
use core::ffi::{c_int, c_void};
use core::ptr;

use super::{keeping_errno, os};

#[derive(Clone, Copy)]
pub(crate) struct SystemHeap {
    malloc: unsafe extern "C" fn(usize) -> *mut c_void,
    calloc: unsafe extern "C" fn(usize, usize) -> *mut c_void,
    realloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void,
    posix_memalign: unsafe extern "C" fn(*mut *mut c_void, usize, usize) -> c_int,
    free: unsafe extern "C" fn(*mut c_void),
    #[cfg(all(feature = "override", target_os = "linux"))]
    usable_size: unsafe extern "C" fn(*mut c_void) -> usize,
}

/// Returns whether a tool is watching the system's allocator. It may allocate.
pub(crate) fn greet_checker() -> bool {
    let is_checked = os::has_checker();
    // heaptrack starts at the first call of its `malloc`, and waits for ever if ours hides that.
    if is_checked && let Some(system) = SystemHeap::find() {
        // SAFETY: the block is null or the system's.
        unsafe { system.dealloc(core::hint::black_box(system.alloc(Layout::new::<u8>()))) };
    }
    is_checked
}

impl SystemHeap {
    #[cfg(not(all(feature = "override", target_os = "linux")))]
    pub(crate) fn find() -> Option<Self> {
        use libc::{calloc, free, malloc, posix_memalign, realloc};
        Some(Self { malloc, calloc, realloc, posix_memalign, free })
    }

    /// The functions that ours hide. A static program has none.
    #[cfg(all(feature = "override", target_os = "linux"))]
    pub(crate) fn find() -> Option<Self> {
        /// # Safety
        /// `F` is the type of the function of that name.
        unsafe fn next<F>(name: &core::ffi::CStr) -> Option<F> {
            let function = super::symbol_in(libc::RTLD_NEXT, name)?;
            // SAFETY: the caller's promise.
            Some(unsafe { core::mem::transmute_copy(&function) })
        }
        // SAFETY: each field has the type that C gives the function.
        unsafe {
            Some(Self {
                malloc: next(c"malloc")?,
                calloc: next(c"calloc")?,
                realloc: next(c"realloc")?,
                posix_memalign: next(c"posix_memalign")?,
                free: next(c"free")?,
                usable_size: next(c"malloc_usable_size")?,
            })
        }
    }

    /// # Safety
    /// The block came from here, and is live.
    #[cfg(all(feature = "override", target_os = "linux"))]
    pub(crate) unsafe fn usable_size(&self, block: *mut u8) -> usize {
        // SAFETY: the caller's promise.
        unsafe { (self.usable_size)(block.cast()) }
    }

    #[cold]
    pub(crate) fn alloc(&self, layout: Layout) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        // SAFETY: `block` is writable, and stays null on failure.
        keeping_errno(|| unsafe {
            let mut block = ptr::null_mut();
            if is_plain(size, align) {
                block = (self.malloc)(size);
            } else {
                (self.posix_memalign)(&mut block, align.max(size_of::<usize>()), size);
            }
            block.cast()
        })
    }

    #[cold]
    pub(crate) fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if is_plain(layout.size(), layout.align()) {
            // SAFETY: no preconditions.
            return keeping_errno(|| unsafe { (self.calloc)(1, layout.size()) }).cast();
        }
        let block = self.alloc(layout);
        if !block.is_null() {
            // SAFETY: the block is new, and has that size.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    /// # Safety
    /// The block is null or came from here, and is not used again.
    pub(crate) unsafe fn dealloc(&self, block: *mut u8) {
        // SAFETY: the caller's promise.
        keeping_errno(|| unsafe { (self.free)(block.cast()) });
    }

    /// # Safety
    /// As for `GlobalAlloc::realloc`, and the block came from here.
    pub(crate) unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise. Both blocks hold the shorter size.
        unsafe {
            if is_plain(size, layout.align()) {
                return keeping_errno(|| (self.realloc)(block.cast(), size)).cast();
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block);
            }
            new
        }
    }
}

/// Whether every `malloc` aligns a block of this size well enough.
fn is_plain(size: usize, align: usize) -> bool {
    align <= size.min(2 * size_of::<usize>())
}
