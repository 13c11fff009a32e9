//! C's blocks in the tiny heap, which does not record a block's size. So a header does:
//!
//! ```text
//!   | padding | layout | the program's bytes ... |     padding + layout = the alignment
//! ```
//!
//! The interface is that of `by_address`. There is no cache, so the `try_` functions never succeed.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use super::LEAST_ALIGN;
use crate::CoreHeap;

const _: () = assert!(size_of::<Layout>() <= LEAST_ALIGN);

pub(super) fn start() {}

pub(super) fn try_allocate(_: Layout) -> Option<*mut u8> {
    None
}

pub(super) use try_allocate as try_allocate_zeroed;

pub(super) unsafe fn try_free(_: *mut u8) -> bool {
    false
}

pub(super) unsafe fn try_reallocate(_: *mut u8, _: Layout) -> Option<*mut u8> {
    None
}

/// Has `serve` find room for `layout` and a header, and writes the header.
///
/// # Safety
/// `layout` has at least the least alignment. `serve` returns null, or a block for its argument.
unsafe fn with_header(layout: Layout, serve: impl FnOnce(Layout) -> *mut u8) -> *mut u8 {
    // The sum cannot overflow: a layout's size is at most `isize::MAX`.
    let Ok(whole) = Layout::from_size_align(layout.size() + layout.align(), layout.align()) else {
        return ptr::null_mut();
    };
    // SAFETY: the header lies in the block, and is aligned since the bytes after it are.
    NonNull::new(serve(whole)).map_or(ptr::null_mut(), |start| unsafe {
        let bytes = start.add(whole.align());
        bytes.cast::<Layout>().sub(1).write(whole);
        bytes.as_ptr()
    })
}

/// The block as the heap knows it.
///
/// # Safety
/// The block is live.
unsafe fn whole_block(pointer: NonNull<u8>) -> (*mut u8, Layout) {
    // SAFETY: the caller's promise, so `with_header` made this pointer.
    unsafe {
        let whole = pointer.cast::<Layout>().sub(1).read();
        (pointer.as_ptr().sub(whole.align()), whole)
    }
}

fn new_block(layout: Layout, serve: unsafe fn(&CoreHeap, Layout) -> *mut u8) -> *mut u8 {
    // SAFETY: the alignment is raised to the least, and with the header the size is not zero.
    layout.align_to(LEAST_ALIGN).map_or(ptr::null_mut(), |layout| unsafe {
        with_header(layout, |whole| serve(&CoreHeap, whole))
    })
}

pub(super) fn allocate(layout: Layout) -> *mut u8 {
    new_block(layout, CoreHeap::alloc)
}

pub(super) fn allocate_zeroed(layout: Layout) -> *mut u8 {
    new_block(layout, CoreHeap::alloc_zeroed)
}

pub(super) fn usable_size_for(layout: Layout) -> usize {
    layout.size()
}

/// # Safety
/// The block is live.
pub(super) unsafe fn usable_size(pointer: NonNull<u8>) -> usize {
    // SAFETY: the caller's promise.
    let (_, whole) = unsafe { whole_block(pointer) };
    whole.size() - whole.align()
}

/// # Safety
/// The block is live, and is not used again.
pub(super) unsafe fn free(pointer: NonNull<u8>) {
    // SAFETY: the caller's promise.
    unsafe {
        let (start, whole) = whole_block(pointer);
        CoreHeap.dealloc(start, whole);
    }
}

/// On null the block is as it was.
///
/// # Safety
/// The block is live.
pub(super) unsafe fn reallocate(pointer: NonNull<u8>, new: Layout) -> *mut u8 {
    // SAFETY: the caller's promise. The alignment stays, and so the bytes keep their offset.
    unsafe {
        let (start, whole) = whole_block(pointer);
        Layout::from_size_align(new.size(), whole.align()).map_or(ptr::null_mut(), |new| {
            with_header(new, |resized| CoreHeap.realloc(start, whole, resized.size()))
        })
    }
}
