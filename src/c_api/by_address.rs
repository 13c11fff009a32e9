//! C's blocks in the per-CPU heap, where the address map knows each block's size.
//!
//! Each `try_` function serves a call from this CPU's cache, or fails having changed nothing. The
//! others look the block up and then take the same path as Rust's allocations.
//!
//! Every pointer that comes back is checked. A lookup finds only the start of a block, and a slot
//! bears a [mark](misuse) from its `free` until it is allocated again.
#![allow(
    improper_ctypes_definitions,
    reason = "`extern \"C\"` here only means that it cannot unwind"
)]

use core::alloc::Layout;
use core::ptr::{self, NonNull};

use super::LEAST_ALIGN;
use crate::global::{SHORT, copy_short, zeroed};
#[cfg(feature = "heaps")]
use crate::heaps::route::Route;
use crate::pages::slot_table::slot_class;
use crate::pages::{self, Found};
use crate::process::{self, HEAP, bypass};
use crate::size_class::{GRAIN, SizeClass};
use crate::units::{Block, SEGMENT};
use crate::{cache, entry, misuse, policy};

pub(super) use crate::arena::usable_size as usable_size_for;

/// Sets the heap up, if no allocation has yet.
pub(super) fn start() {
    process::start();
}

#[inline(always)]
pub(super) fn try_allocate(layout: Layout) -> Option<*mut u8> {
    let block = cache::pop(SizeClass::of_common(layout)?)?;
    // SAFETY: it is a new slot.
    unsafe { misuse::unmark(block) };
    Some(block.as_ptr())
}

#[inline(always)]
pub(super) fn try_allocate_zeroed(layout: Layout) -> Option<*mut u8> {
    let class = SizeClass::of_common(layout).filter(|_| layout.size() <= policy::ALWAYS_WRITTEN)?;
    // SAFETY: the block is new, and of that size.
    cache::pop(class).map(|new| unsafe { zeroed(new, class.size()) })
}

/// The slot at `pointer`, if it is plain that one starts there and is live.
///
/// # Safety
/// The program has just handed `pointer` back.
#[inline(always)]
unsafe fn live_slot(pointer: *mut u8) -> Option<(Block, SizeClass)> {
    let class = slot_class(pointer.addr())?;
    // SAFETY: a slot starts there, so it is not null. The caller's promise.
    unsafe {
        let block = Block::from_ptr(pointer);
        (!misuse::is_marked(block)).then_some((block, class))
    }
}

/// # Safety
/// `pointer` is null, or as for [`free`].
#[inline(always)]
pub(super) unsafe fn try_free(pointer: *mut u8) -> bool {
    // SAFETY: the caller's promise, and that is the block's class.
    unsafe {
        let Some((block, class)) = live_slot(pointer) else { return false };
        misuse::mark(block);
        if !cache::push(class, block) {
            free_missed(block, class);
        }
    }
    true
}

/// # Safety
/// The block is of this class, and is not used again.
#[cold]
#[inline(never)]
unsafe extern "C" fn free_missed(block: Block, class: SizeClass) {
    // SAFETY: the caller's promise.
    unsafe {
        if !cache::push_any(class, block) {
            HEAP.free(block, Some(class));
        }
    }
}

/// # Safety
/// `pointer` is null, or as for [`reallocate`].
#[inline(always)]
pub(super) unsafe fn try_reallocate(pointer: *mut u8, new: Layout) -> Option<*mut u8> {
    // SAFETY: the caller's promise.
    let (new_class, (block, class)) = (SizeClass::of_common(new)?, unsafe { live_slot(pointer) }?);
    if class == new_class {
        return Some(block.as_ptr());
    }
    // The program may have filled the whole block, having asked `malloc_usable_size`.
    // C has no block under a grain, and saying so shortens the copy.
    let kept = class.size().min(new.size()).max(GRAIN);
    if kept > SHORT {
        return None;
    }
    let moved = cache::pop_by_rseq(new_class)?;
    // SAFETY: both blocks are the caller's and hold `kept` bytes, and the old one is done with. The
    // copy is of whole words, so it overwrites the new block's mark.
    unsafe {
        copy_short(block, moved, kept);
        misuse::mark(block);
        Some(if cache::push_by_rseq(class, block) {
            moved.as_ptr()
        } else {
            free_and_return(block, class, moved)
        })
    }
}

/// Frees `block` and returns `moved`. Passing `moved` through this call spares the fast path from
/// saving it in a register.
///
/// # Safety
/// As for [`free_missed`].
#[cold]
#[inline(never)]
unsafe extern "C" fn free_and_return(block: Block, class: SizeClass, moved: Block) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { free_missed(block, class) };
    core::hint::black_box(moved).as_ptr()
}

pub(super) fn allocate(layout: Layout) -> *mut u8 {
    // SAFETY: it has just been allocated.
    unsafe { misuse::unmarked(entry::alloc(layout), layout) }
}

/// Shrinking is how a program makes room, so the hard limit does not refuse the smaller block.
fn allocate_to_shrink(layout: Layout) -> *mut u8 {
    let serve = |layout| {
        let cached = SizeClass::of(layout).and_then(cache::pop_any);
        let block = cached.or_else(|| process::allocating(|heap| heap.allocate_to_shrink(layout)));
        block.map_or(ptr::null_mut(), Block::as_ptr)
    };
    #[cfg(feature = "profile-core")]
    let serve = |layout| crate::sampled::counted(layout, serve);
    // SAFETY: it has just been allocated.
    unsafe { misuse::unmarked(serve(layout), layout) }
}

/// All that the program may use is zero, since it may ask `malloc_usable_size`.
pub(super) fn allocate_zeroed(layout: Layout) -> *mut u8 {
    // A checker behind the bypass must see the true size.
    let class = SizeClass::of(layout).filter(|_| !bypass::is_on());
    entry::alloc_zeroed(class.map_or(layout, SizeClass::layout))
}

/// A block that has been found to be live.
#[derive(Clone, Copy)]
struct Live {
    block: Block,
    /// It spans the whole block, and has the block's class.
    layout: Layout,
    is_slot: bool,
}

impl Live {
    /// It ends the process unless a live block starts at `pointer`.
    ///
    /// # Safety
    /// The program has just handed `pointer` back.
    #[inline]
    unsafe fn at(pointer: NonNull<u8>) -> Self {
        // SAFETY: it is not null.
        let block = unsafe { Block::from_ptr(pointer.as_ptr()) };
        let unslotted = |len, align| Self {
            block,
            // SAFETY: each length is that of a block, and each alignment a power of two.
            layout: unsafe { Layout::from_size_align_unchecked(len, align) },
            is_slot: false,
        };
        if bypass::owns(pointer.as_ptr()) {
            // SAFETY: the caller's promise.
            return unslotted(unsafe { bypass::usable_size(pointer.as_ptr()) }, LEAST_ALIGN);
        }
        match slot_class(block.address()).map_or_else(|| pages::look_up(block), Found::Slot) {
            Found::Slot(class) => {
                // SAFETY: the caller's promise.
                unsafe { misuse::require_live(block) };
                Self { block, layout: class.layout(), is_slot: true }
            }
            Found::Large(large) => {
                let plain = unslotted(large.bytes.len(), LEAST_ALIGN);
                // A short block lacks a class only because of its alignment.
                let is_short = SizeClass::of(plain.layout).is_some();
                if is_short { unslotted(large.bytes.len(), 2 * SEGMENT) } else { plain }
            }
        }
    }

    /// # Safety
    /// The block is not used again.
    #[inline]
    unsafe fn free(self) {
        // SAFETY: the caller's promise, and the layout has the block's class.
        unsafe {
            #[cfg(feature = "heaps")]
            if let Some(heap) = Route::to_owner(self.block) {
                return heap.dealloc(self.block.as_ptr(), self.layout);
            }
            // In a debug build `dealloc` does this, and must not find it done.
            if self.is_slot && !cfg!(debug_assertions) {
                misuse::mark(self.block);
            }
            entry::dealloc(self.block.as_ptr(), self.layout);
        }
    }
}

/// # Safety
/// The block is live.
pub(super) unsafe fn usable_size(pointer: NonNull<u8>) -> usize {
    // SAFETY: the caller's promise.
    unsafe { Live::at(pointer) }.layout.size()
}

/// # Safety
/// The block is live, and is not used again.
#[inline]
pub(super) unsafe fn free(pointer: NonNull<u8>) {
    // SAFETY: the caller's promise.
    unsafe { Live::at(pointer).free() }
}

/// On null the block is as it was.
///
/// # Safety
/// The block is live, and `new` has the least alignment.
#[inline]
pub(super) unsafe fn reallocate(pointer: NonNull<u8>, new: Layout) -> *mut u8 {
    // SAFETY: the caller's promise.
    let old = unsafe { Live::at(pointer) };
    #[cfg(feature = "heaps")]
    if let Some(heap) = Route::to_owner(old.block) {
        // SAFETY: the caller's promise, and the layout has the block's class.
        return unsafe { heap.realloc(pointer.as_ptr(), old.layout, new) };
    }
    // Rust's `realloc` would not mark a slot that it leaves, and would keep a strict alignment.
    let would_leave_slot = old.is_slot && SizeClass::of(old.layout) != SizeClass::of(new);
    if !would_leave_slot && old.layout.align() == new.align() {
        // SAFETY: the caller's promise, and the layout has the block's class.
        return unsafe { entry::realloc(pointer.as_ptr(), old.layout, new.size()) };
    }
    let moved =
        if new.size() < old.layout.size() { allocate_to_shrink(new) } else { allocate(new) };
    if !moved.is_null() {
        // SAFETY: both blocks are the caller's and hold that much, and the old one is done with.
        unsafe {
            ptr::copy_nonoverlapping(pointer.as_ptr(), moved, old.layout.size().min(new.size()));
            old.free();
        }
    }
    moved
}
