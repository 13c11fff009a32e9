//! The heap's four entry points, with sampling. Each adds one test to the fast path, and `realloc`
//! two.

use core::alloc::Layout;

use crate::profile::sampling::{self, countdown, magnitude, sample, watch};
use crate::{global, policy};

#[inline(always)]
pub(crate) fn alloc(layout: Layout) -> *mut u8 {
    if countdown::passes(layout.size()) {
        global::alloc(layout)
    } else {
        counted(layout, global::alloc)
    }
}

#[inline(always)]
pub(crate) fn alloc_zeroed(layout: Layout) -> *mut u8 {
    if countdown::passes(layout.size()) {
        global::alloc_zeroed(layout)
    } else {
        counted(layout, global::alloc_zeroed)
    }
}

/// # Safety
/// As for `GlobalAlloc::dealloc`.
#[inline(always)]
pub(crate) unsafe fn dealloc(pointer: *mut u8, layout: Layout) {
    // SAFETY: the caller's promise.
    unsafe {
        if watch::is_near(pointer.addr()) {
            dealloc_near_sample(pointer, layout);
        } else {
            global::dealloc(pointer, layout);
        }
    }
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[inline(always)]
pub(crate) unsafe fn realloc(pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
    realloc_with(
        pointer,
        layout,
        new_size,
        #[inline(always)]
        |pointer, layout, new_size| {
            // SAFETY: the caller's promise.
            unsafe { global::realloc(pointer, layout, new_size) }
        },
    )
}

/// Passes the other arguments on to `reallocate`.
#[inline(always)]
pub(crate) fn realloc_with(
    pointer: *mut u8,
    layout: Layout,
    new_size: usize,
    reallocate: impl FnOnce(*mut u8, Layout, usize) -> *mut u8,
) -> *mut u8 {
    if !watch::is_near(pointer.addr()) && countdown::passes(new_size) {
        reallocate(pointer, layout, new_size)
    } else {
        realloc_near_sample(pointer, layout, new_size, reallocate)
    }
}

#[cold]
#[inline(never)]
pub(crate) fn counted(layout: Layout, allocate: impl FnOnce(Layout) -> *mut u8) -> *mut u8 {
    // Count the block before allocating it. Otherwise a thread that ran on this CPU meanwhile would
    // inherit a countdown that is known to be short.
    let is_picked = countdown::picks(layout.size());
    let pointer = allocate(layout);
    if is_picked && !pointer.is_null() {
        sample(pointer.addr(), layout.size());
    }
    pointer
}

/// # Safety
/// As for [`dealloc`].
#[cold]
#[inline(never)]
unsafe fn dealloc_near_sample(pointer: *mut u8, layout: Layout) {
    // Remove the sample first, since another thread may get the address as soon as it is free.
    sampling::take(pointer.addr());
    // SAFETY: the caller's promise.
    unsafe { global::dealloc(pointer, layout) }
}

/// For sampling, a `realloc` frees one block and allocates another, unless the block keeps its
/// magnitude and is not copied. Without that exception, a buffer that grows a few bytes at a time
/// would count in full, and have its stack unwound, on every call.
#[cold]
#[inline(never)]
fn realloc_near_sample(
    pointer: *mut u8,
    layout: Layout,
    new_size: usize,
    reallocate: impl FnOnce(*mut u8, Layout, usize) -> *mut u8,
) -> *mut u8 {
    let address = pointer.addr();
    let taken = sampling::take(address);
    let is_picked = countdown::picks(new_size);
    let new = reallocate(pointer, layout, new_size);
    let is_copied = new != pointer && layout.size() < policy::MOVED_BY_THE_SYSTEM;
    if new.is_null() {
        taken.inspect(|&taken| sampling::put_back(address, taken, None));
    } else if !is_copied && magnitude(new_size) == magnitude(layout.size()) {
        taken.inspect(|&taken| sampling::put_back(new.addr(), taken, Some(new_size)));
    } else if is_picked {
        sample(new.addr(), new_size);
    }
    new
}
