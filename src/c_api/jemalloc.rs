//! jemalloc's own functions for blocks. A program that is linked to jemalloc mixes them with
//! `malloc` and `free`, so they must share a heap with those, whoever has defined them.

use core::alloc::Layout;
use core::ffi::c_int;
use core::ptr;

use super::{LEAST_ALIGN, aligned_layout, blocks, bound};

/// The bits that choose one of jemalloc's arenas or caches mean nothing here.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Flags(c_int);

impl Flags {
    /// The layout of the whole block that a request gets. `None` if no object can be so large.
    fn layout(self, size: usize) -> Option<Layout> {
        let align = 1usize.checked_shl((self.0 & 0x3f).cast_unsigned())?;
        aligned_layout(blocks::usable_size_for(aligned_layout(size, align)?), align)
    }

    fn zeroes(self) -> bool {
        self.0 & 0x40 != 0
    }

    /// Zeroes a block from `start` to its end, if the flags ask for that, and returns it.
    ///
    /// # Safety
    /// `pointer` is null or the caller's block.
    unsafe fn zeroing(self, pointer: *mut u8, start: usize) -> *mut u8 {
        // SAFETY: the caller's promise, and the range is within the block.
        unsafe {
            if self.zeroes()
                && !pointer.is_null()
                && let Some(len) = bound::malloc_usable_size(pointer).checked_sub(start)
            {
                pointer.add(start).write_bytes(0, len);
            }
        }
        pointer
    }
}

#[unsafe(no_mangle)]
extern "C" fn mallocx(size: usize, flags: Flags) -> *mut u8 {
    let Some(layout) = flags.layout(size) else { return ptr::null_mut() };
    // SAFETY: the block is new.
    unsafe {
        if flags.zeroes() && layout.align() == LEAST_ALIGN {
            bound::calloc(1, layout.size())
        } else {
            flags.zeroing(bound::allocate(layout), 0)
        }
    }
}

/// # Safety
/// `pointer` is a live block.
#[unsafe(no_mangle)]
unsafe extern "C" fn rallocx(pointer: *mut u8, size: usize, flags: Flags) -> *mut u8 {
    let Some(layout) = flags.layout(size) else { return ptr::null_mut() };
    // SAFETY: the caller's promise. Both blocks hold what is copied.
    unsafe {
        let old_size = bound::malloc_usable_size(pointer);
        if layout.align() == LEAST_ALIGN {
            return flags.zeroing(bound::realloc(pointer, layout.size()), old_size);
        }
        if layout.size() == old_size && pointer.addr().is_multiple_of(layout.align()) {
            return pointer;
        }
        let (moved, kept) = (bound::allocate(layout), old_size.min(layout.size()));
        if !moved.is_null() {
            ptr::copy_nonoverlapping(pointer, moved, kept);
            bound::free(pointer);
        }
        flags.zeroing(moved, kept)
    }
}

/// Never resizes the block, which its callers must be ready for.
///
/// # Safety
/// `pointer` is a live block.
#[unsafe(no_mangle)]
unsafe extern "C" fn xallocx(pointer: *mut u8, _size: usize, _extra: usize, _: Flags) -> usize {
    // SAFETY: the caller's promise.
    unsafe { bound::malloc_usable_size(pointer) }
}

/// # Safety
/// `pointer` is a live block.
#[unsafe(no_mangle)]
unsafe extern "C" fn sallocx(pointer: *mut u8, _: Flags) -> usize {
    // SAFETY: the caller's promise.
    unsafe { bound::malloc_usable_size(pointer) }
}

/// # Safety
/// `pointer` is a live block, and is not used again.
#[unsafe(no_mangle)]
unsafe extern "C" fn dallocx(pointer: *mut u8, _: Flags) {
    // SAFETY: the caller's promise.
    unsafe { bound::free(pointer) }
}

/// # Safety
/// As for [`dallocx`].
#[unsafe(no_mangle)]
unsafe extern "C" fn sdallocx(pointer: *mut u8, _size: usize, _: Flags) {
    // SAFETY: the caller's promise.
    unsafe { bound::free(pointer) }
}

#[unsafe(no_mangle)]
extern "C" fn nallocx(size: usize, flags: Flags) -> usize {
    flags.layout(size).map_or(0, |layout| layout.size())
}
