//! C's blocks in the per-CPU heap, where the address map knows each block's size.
//!
//! Each `try_` function either hits this CPU's cache or fails, and calls no other function. The
//! others recover the block's layout and then take the same path as Rust's allocations.

use core::alloc::Layout;
use core::ptr::{self, NonNull};

use super::LEAST_ALIGN;
use crate::global::{SHORT, copy_short, zeroed};
use crate::pages::slot_table::slot_class;
use crate::pages::{self, Found};
use crate::size_class::SizeClass;
use crate::units::{Block, SEGMENT};
use crate::{cache, entry, process};

pub(super) use crate::entry::alloc as allocate;

/// Sets the heap up, if no allocation has yet.
pub(super) fn start() {
    process::start();
}

#[inline(always)]
fn block_at(pointer: NonNull<u8>) -> Block {
    // SAFETY: it is not null.
    unsafe { Block::from_ptr(pointer.as_ptr()) }
}

#[inline(always)]
pub(super) fn try_allocate(layout: Layout) -> Option<*mut u8> {
    cache::pop(SizeClass::of_common(layout)?).map(Block::as_ptr)
}

#[inline(always)]
pub(super) fn try_allocate_zeroed(layout: Layout) -> Option<*mut u8> {
    let class = SizeClass::of_common(layout)?;
    // SAFETY: the block is new, and of that size.
    cache::pop(class).map(|new| unsafe { zeroed(new, class.size()) })
}

/// # Safety
/// `pointer` is null, or as for [`free`].
#[inline(always)]
pub(super) unsafe fn try_free(pointer: *mut u8) -> bool {
    let Some(block) = NonNull::new(pointer).map(block_at) else { return false };
    // SAFETY: the caller's promise, and that is the block's class.
    slot_class(block.address()).is_some_and(|class| unsafe { cache::push(class, block) })
}

/// # Safety
/// `pointer` is null, or as for [`reallocate`].
#[inline(always)]
pub(super) unsafe fn try_reallocate(pointer: *mut u8, new: Layout) -> Option<*mut u8> {
    let pointer = NonNull::new(pointer)?;
    let block = block_at(pointer);
    let (new_class, class) = (SizeClass::of_common(new)?, slot_class(block.address())?);
    if class == new_class {
        return Some(block.as_ptr());
    }
    // The program may have filled the whole block, having asked `malloc_usable_size`.
    let kept = class.size().min(new.size());
    if kept > SHORT {
        return None;
    }
    let moved = cache::pop(new_class)?;
    // SAFETY: both blocks are the caller's and hold `kept` bytes, and the old one is done with.
    unsafe {
        copy_short(block, moved, kept);
        Some(if cache::push(class, block) {
            moved.as_ptr()
        } else {
            free_and_return(pointer, moved)
        })
    }
}

/// Frees `pointer` and returns `moved`. Passing `moved` through this call spares the fast path from
/// saving it in a register.
///
/// # Safety
/// As for [`free`].
#[cold]
#[inline(never)]
unsafe extern "C" fn free_and_return(pointer: NonNull<u8>, moved: Block) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { free(pointer) };
    core::hint::black_box(moved).as_ptr()
}

/// A layout that spans the whole block, and has the block's class. Where the block has none, the
/// process ends unless a live block starts at `pointer`.
#[inline]
fn layout_of(pointer: NonNull<u8>) -> Layout {
    let len = match pages::look_up(block_at(pointer)) {
        Found::Slot(class) => return class.layout(),
        Found::Large(block) => block.bytes.len(),
    };
    // SAFETY: the length is that of a block, and both alignments are powers of two.
    let with_align = |align| unsafe { Layout::from_size_align_unchecked(len, align) };
    let plain = with_align(LEAST_ALIGN);
    // A short block lacks a class only because of its alignment.
    if SizeClass::of(plain).is_some() { with_align(2 * SEGMENT) } else { plain }
}

/// What [`usable_size`] gives for a new block.
pub(super) fn usable_size_for(layout: Layout) -> usize {
    crate::arena::usable_size(layout)
}

/// All that the program may use is zero, since it may ask `malloc_usable_size`.
pub(super) fn allocate_zeroed(layout: Layout) -> *mut u8 {
    let Ok(whole) = Layout::from_size_align(usable_size_for(layout), layout.align()) else {
        return ptr::null_mut();
    };
    let pointer = entry::alloc_zeroed(whole);
    if let Some(new) = NonNull::new(pointer) {
        // SAFETY: the block is new, and the range is the end of it.
        unsafe { new.add(whole.size()).write_bytes(0, usable_size(new) - whole.size()) };
    }
    pointer
}

/// # Safety
/// The block is live.
pub(super) unsafe fn usable_size(pointer: NonNull<u8>) -> usize {
    layout_of(pointer).size()
}

/// # Safety
/// The block is live, and is not used again.
#[inline]
pub(super) unsafe fn free(pointer: NonNull<u8>) {
    // SAFETY: the caller's promise, and the layout has the block's class.
    unsafe { entry::dealloc(pointer.as_ptr(), layout_of(pointer)) }
}

/// On null the block is as it was.
///
/// # Safety
/// The block is live, and `new` has the least alignment.
#[inline]
pub(super) unsafe fn reallocate(pointer: NonNull<u8>, new: Layout) -> *mut u8 {
    let (layout, pointer) = (layout_of(pointer), pointer.as_ptr());
    if layout.align() == new.align() {
        // SAFETY: the caller's promise, and the layout has the block's class.
        return unsafe { entry::realloc(pointer, layout, new.size()) };
    }
    // Rust's `realloc` would keep the large alignment, and so spend pages on a few bytes. C's need
    // not keep it.
    let moved = allocate(new);
    if !moved.is_null() {
        // SAFETY: both blocks are the caller's and hold that much, and the old one is done with.
        unsafe {
            ptr::copy_nonoverlapping(pointer, moved, layout.size().min(new.size()));
            entry::dealloc(pointer, layout);
        }
    }
    moved
}
