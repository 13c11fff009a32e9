//! The calls of a heap, as the profiler sees them.

use core::alloc::Layout;

use crate::pages::members::{self, PrivateId};
pub(super) use crate::profile::sampling::watch::is_near;
use crate::profile::sampling::{self, countdown};
use crate::sampled::counted;
pub(super) use crate::sampled::realloc_with as realloc;

#[inline(always)]
pub(super) fn alloc(layout: Layout, allocate: impl FnOnce(Layout) -> *mut u8) -> *mut u8 {
    if countdown::passes(layout.size()) { allocate(layout) } else { counted(layout, allocate) }
}

/// The block is about to be freed.
#[inline(always)]
pub(super) fn forget(pointer: *mut u8) {
    sampling::take(pointer.addr());
}

/// All of an arena's blocks are about to be freed.
pub(super) fn forget_all(arena: PrivateId) {
    sampling::take_all(|address| members::arena_of(address) == Some(arena));
}
