//! Catching a block that is freed twice, before a cache can hand it out twice.
//!
//! C's `free`, and `dealloc` in a debug build, write a *mark* in the block's first word, and the
//! next allocation clears it. A live block can hold its mark only by a chance of one in 2^64, and
//! even then the program is not stopped: the heap's records decide.

use core::alloc::Layout;

use crate::pages::backing;
use crate::process::{HEAP, bypass};
use crate::size_class::SizeClass;
use crate::sys::message::{Misuse, fatal};
use crate::units::Block;

/// It differs for each block, so that copying one block's old bytes to another does not mark that.
/// Being a multiple of the address, it takes no load; the heap lies at a random place.
#[inline(always)]
fn mark_of(block: Block) -> usize {
    block.address().wrapping_mul((-0x3ad1_6c5b_isize).cast_unsigned())
}

/// # Safety
/// The block is a slot that has just been allocated, and has not been handed to the program.
#[inline(always)]
pub(crate) unsafe fn unmark(block: Block) {
    // SAFETY: the caller's promise, and every slot holds an aligned word.
    unsafe { block.as_ptr().cast::<usize>().write(0) };
}

/// [`unmark`] for the result of any allocation, which it returns.
///
/// # Safety
/// `pointer` is null, or has just been allocated with this layout.
#[inline]
pub(crate) unsafe fn unmarked(pointer: *mut u8, layout: Layout) -> *mut u8 {
    if !pointer.is_null() && SizeClass::of(layout).is_some() && !bypass::owns(pointer) {
        // SAFETY: it is a new slot.
        unsafe { unmark(Block::from_ptr(pointer)) };
    }
    pointer
}

/// # Safety
/// The block is a slot that the program has just handed back.
#[inline(always)]
pub(crate) unsafe fn is_marked(block: Block) -> bool {
    // SAFETY: the caller's promise, and every slot holds an aligned word.
    unsafe { backing::read_word(block.address()) == mark_of(block) }
}

/// # Safety
/// As for [`is_marked`], and nobody uses the block any more.
#[inline(always)]
pub(crate) unsafe fn mark(block: Block) {
    // SAFETY: the caller's promise, and every slot holds an aligned word.
    unsafe { block.as_ptr().cast::<usize>().write(mark_of(block)) };
}

/// Ends the process if the block has been freed already.
///
/// # Safety
/// As for [`is_marked`].
#[inline]
pub(crate) unsafe fn require_live(block: Block) {
    // SAFETY: the caller's promise.
    if unsafe { is_marked(block) } && HEAP.is_free(block) {
        fatal(Misuse::DoubleFree, block.address());
    }
}
