//! `Allocator` for [`CoreHeap`] and [`Heap`](crate::Heap). allocator-api2 adds it for references.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use allocator_api2::alloc::{AllocError, Allocator};

use crate::CoreHeap;

/// The calls of `GlobalAlloc`, with its contract, except that `realloc` may change the alignment.
trait Blocks {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8;
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8;
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout);
    unsafe fn realloc(&self, pointer: *mut u8, old: Layout, new: Layout) -> *mut u8;
}

type Outcome = Result<NonNull<[u8]>, AllocError>;

/// An empty block takes no memory, and any other comes from `serve`. The slice has the size that
/// was asked for, so the layout that comes back has the block's class.
#[inline(always)]
fn block_for(layout: Layout, serve: impl FnOnce() -> *mut u8) -> Outcome {
    let start =
        if layout.size() == 0 { ptr::without_provenance_mut(layout.align()) } else { serve() };
    Ok(NonNull::slice_from_raw_parts(NonNull::new(start).ok_or(AllocError)?, layout.size()))
}

macro_rules! allocator {
    ($type:ty) => {
        // SAFETY: a block stays valid until it is freed, through this value or a clone, and no call
        // of `Blocks` gets a size of zero.
        unsafe impl Allocator for $type {
            #[inline]
            fn allocate(&self, layout: Layout) -> Outcome {
                // SAFETY: the size is not zero.
                block_for(layout, || unsafe { Blocks::alloc(self, layout) })
            }

            #[inline]
            fn allocate_zeroed(&self, layout: Layout) -> Outcome {
                // SAFETY: the size is not zero.
                block_for(layout, || unsafe { Blocks::alloc_zeroed(self, layout) })
            }

            #[inline]
            unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
                if layout.size() != 0 {
                    // SAFETY: the caller's promise.
                    unsafe { Blocks::dealloc(self, block.as_ptr(), layout) };
                }
            }

            #[inline]
            unsafe fn grow(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Outcome {
                if old.size() == 0 {
                    return self.allocate(new);
                }
                // SAFETY: the caller's promise.
                block_for(new, || unsafe { Blocks::realloc(self, block.as_ptr(), old, new) })
            }

            unsafe fn grow_zeroed(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Outcome {
                // SAFETY: the caller's promise, and the range is the new end of the block.
                unsafe {
                    let grown = self.grow(block, old, new)?;
                    grown.cast::<u8>().add(old.size()).write_bytes(0, new.size() - old.size());
                    Ok(grown)
                }
            }

            #[inline]
            unsafe fn shrink(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Outcome {
                // SAFETY: the caller's promise.
                unsafe {
                    if new.size() == 0 {
                        self.deallocate(block, old);
                    }
                    block_for(new, || Blocks::realloc(self, block.as_ptr(), old, new))
                }
            }
        }
    };
}

allocator!(CoreHeap);

impl Blocks for CoreHeap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { GlobalAlloc::alloc(self, layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { GlobalAlloc::alloc_zeroed(self, layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { GlobalAlloc::dealloc(self, pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, old: Layout, new: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and both blocks hold the shorter size.
        unsafe {
            if old.align() == new.align() {
                return GlobalAlloc::realloc(self, pointer, old, new.size());
            }
            let moved = GlobalAlloc::alloc(self, new);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(pointer, old.size().min(new.size()));
                GlobalAlloc::dealloc(self, pointer, old);
            }
            moved
        }
    }
}

#[cfg(not(tiny_backend))]
mod own {
    use super::super::handle::Heap;
    use super::super::route::Route;
    use super::*;

    allocator!(Heap);

    impl Blocks for Heap {
        #[inline]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            Route::from_handle(self.0, move |route| route.alloc(layout))
        }

        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            Route::from_handle(self.0, move |route| route.alloc_zeroed(layout))
        }

        #[inline]
        unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
            // SAFETY: the caller's promise.
            unsafe { Route::from_handle(self.0, move |route| route.dealloc(pointer, layout)) }
        }

        unsafe fn realloc(&self, pointer: *mut u8, old: Layout, new: Layout) -> *mut u8 {
            // SAFETY: the caller's promise.
            unsafe { Route::from_handle(self.0, move |route| route.realloc(pointer, old, new)) }
        }
    }
}
