//! `sampled`, for a build that has no profiler.

use core::alloc::Layout;

use crate::pages::members::PrivateId;

#[inline(always)]
pub(super) fn alloc(layout: Layout, allocate: impl FnOnce(Layout) -> *mut u8) -> *mut u8 {
    allocate(layout)
}

#[inline(always)]
pub(super) fn realloc(
    pointer: *mut u8,
    layout: Layout,
    new_size: usize,
    reallocate: impl FnOnce(*mut u8, Layout, usize) -> *mut u8,
) -> *mut u8 {
    reallocate(pointer, layout, new_size)
}

#[inline(always)]
pub(super) fn is_near(_address: usize) -> bool {
    false
}

#[inline(always)]
pub(super) fn forget(_pointer: *mut u8) {}

pub(super) fn forget_all(_arena: PrivateId) {}
