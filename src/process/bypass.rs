//! `COREHEAP_BYPASS`: blocks come from the system's allocator, where checkers can see them.
//!
//! With it on, set-up opens no cache, so every call reaches a slow path. So a hit tests nothing.

use core::alloc::Layout;
use core::ptr;

use crate::pages;
use crate::settings::Switch;
use crate::sync::{Once, Relaxed};
use crate::sys::system_heap::{self, SystemHeap};
use crate::sys::{message, probe};

static SYSTEM: Once<SystemHeap> = Once::new();
/// It is set before `SYSTEM` is, so a thread that has one of the system's blocks sees it.
static IS_ON: Relaxed<bool> = Relaxed::zero();

/// For set-up. Returns whether the heap is bypassed.
pub(super) fn set_up(asked: Switch) -> bool {
    // The white-box tests put the heap itself under a checker.
    let is_checked = !probe::IS_UNDER_TEST && system_heap::greet_checker();
    if asked == Switch::Off || asked == Switch::Auto && !is_checked {
        return false;
    }
    let Some(system) = SystemHeap::find() else {
        if asked == Switch::On {
            message::report(format_args!("COREHEAP_BYPASS: this program has no other malloc"));
        }
        return false;
    };
    IS_ON.set(true);
    SYSTEM.try_set(|| system);
    true
}

#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.get()
}

/// Whether a block is the system's. Those from before set-up are still the heap's.
#[inline]
pub(crate) fn owns(pointer: *const u8) -> bool {
    is_on() && pages::owner_of(pointer.addr()).is_none()
}

/// `None` unless the heap is bypassed.
#[inline]
pub(crate) fn alloc(layout: Layout) -> Option<*mut u8> {
    SYSTEM.get().map(|system| system.alloc(layout))
}

/// `None` unless the heap is bypassed.
#[inline]
pub(crate) fn alloc_zeroed(layout: Layout) -> Option<*mut u8> {
    SYSTEM.get().map(|system| system.alloc_zeroed(layout))
}

/// The size of a block that the system [`owns`], for C, which does not keep it.
///
/// # Safety
/// The block is live.
#[cfg(all(feature = "override", target_os = "linux"))]
#[cold]
pub(crate) unsafe fn usable_size(pointer: *mut u8) -> usize {
    // SAFETY: the caller's promise.
    SYSTEM.get().map_or(0, |system| unsafe { system.usable_size(pointer) })
}

/// # Safety
/// As for `GlobalAlloc::dealloc`, and the system [`owns`] the block.
#[cold]
pub(crate) unsafe fn dealloc(pointer: *mut u8) {
    // SAFETY: the caller's promise.
    SYSTEM.get().inspect(|system| unsafe { system.dealloc(pointer) });
}

/// # Safety
/// As for `GlobalAlloc::realloc`, and the system [`owns`] the block.
#[cold]
pub(crate) unsafe fn realloc(pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    SYSTEM.get().map_or(ptr::null_mut(), |it| unsafe { it.realloc(pointer, layout, new_size) })
}
