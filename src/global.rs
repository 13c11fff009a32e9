//! The fast paths of `alloc`, `dealloc` and `realloc`. Each tries the cache first. A *hit* is a
//! call that the cache serves, and after a *miss* the call goes on to a slow path in `heap`.

use core::alloc::Layout;
use core::mem::MaybeUninit;
use core::ptr;

use crate::pages::{Found, backing};
pub(crate) use crate::process::statistics::*;
use crate::process::{self, HEAP, bypass};
use crate::size_class::{GRAIN, SizeClass, WORD};
use crate::sys::message::{Misuse, fatal};
use crate::units::{Block, Extent, rarely};
use crate::{cache, misuse, pages, policy};

/// Whether every pointer that comes back is checked at once, as C's are.
const CHECKS_MISUSE: bool = cfg!(debug_assertions);

#[inline(always)]
pub(crate) fn alloc(layout: Layout) -> *mut u8 {
    let pointer = match SizeClass::of_common(layout).and_then(cache::pop) {
        Some(block) => block.as_ptr(),
        None => alloc_slow(layout),
    };
    // SAFETY: it has just been allocated.
    if CHECKS_MISUSE { unsafe { misuse::unmarked(pointer, layout) } } else { pointer }
}

#[inline(always)]
pub(crate) fn alloc_zeroed(layout: Layout) -> *mut u8 {
    let class = SizeClass::of_common(layout).filter(|_| layout.size() <= policy::ALWAYS_WRITTEN);
    match class.and_then(cache::pop) {
        // SAFETY: the block is new, and fits the layout. Its first word is zeroed too.
        Some(block) => unsafe { zeroed(block, layout.size()) },
        None => alloc_zeroed_slow(layout),
    }
}

/// Ends the process unless `block` is live and has this layout's class. Returns whether it is a slot.
fn check(block: Block, layout: Layout) -> bool {
    if bypass::owns(block.as_ptr()) {
        return false;
    }
    match (pages::look_up(block), SizeClass::of(layout)) {
        (Found::Slot(class), Some(expected)) if class == expected => {
            // SAFETY: it is a slot.
            unsafe { misuse::require_live(block) };
            true
        }
        (Found::Large(_), None) => false,
        _ => fatal(Misuse::NotABlock, block.address()),
    }
}

/// # Safety
/// As for `GlobalAlloc::dealloc`.
#[inline(always)]
pub(crate) unsafe fn dealloc(pointer: *mut u8, layout: Layout) {
    // SAFETY: the caller's promise. The layout gives the class, so nothing is looked up.
    unsafe {
        let block = Block::from_ptr(pointer);
        if CHECKS_MISUSE && check(block, layout) {
            misuse::mark(block);
        }
        if !SizeClass::of_common(layout).is_some_and(|class| cache::push(class, block)) {
            dealloc_slow(block, layout);
        }
    }
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[inline(always)]
pub(crate) unsafe fn realloc(pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
    // SAFETY: the caller's promise. Both blocks hold the shorter size, rounded up to a grain.
    unsafe {
        let (block, new_layout) =
            (Block::from_ptr(pointer), Layout::from_size_align_unchecked(new_size, layout.align()));
        let kept = layout.size().min(new_size);
        if CHECKS_MISUSE {
            check(block, layout);
        } else if let Some(class) = SizeClass::of_small(layout)
            && let Some(new_class) = SizeClass::of_small(new_layout)
        {
            // The system's blocks are not rounded up to a class.
            if class == new_class && !bypass::is_on() {
                // Do not return `pointer` itself: its provenance may cover only the old size.
                return block.as_ptr();
            }
            // Only rseq is tried inline. Inlining the portable path as well would make every call
            // save one more register.
            if kept <= SHORT
                && let Some(new) = cache::pop_by_rseq(new_class)
            {
                copy_short(block, new, kept);
                return if cache::push_by_rseq(class, block) {
                    new.as_ptr()
                } else {
                    dealloc_and_return(block, layout, new)
                };
            }
            return realloc_slot(block, layout, new_size, class, new_class);
        }
        realloc_slow(block, layout, new_size)
    }
}

/// The most bytes that are copied or zeroed inline, without calling `memcpy` or `memset`.
pub(crate) const SHORT: usize = 8 * GRAIN;
type Word = MaybeUninit<[u8; WORD]>;
type Grain = MaybeUninit<[u8; GRAIN]>;

/// The offsets of the 16-byte grains that cover `len <= SHORT` bytes. The last offset is repeated
/// so that there are always eight: a branch on a varying length costs more than the extra moves.
#[inline(always)]
fn short_offsets(len: usize) -> impl Iterator<Item = usize> {
    let last = len.saturating_sub(1) & (SHORT - GRAIN);
    (0..SHORT / GRAIN).map(move |grain| (grain * GRAIN).min(last))
}

/// # Safety
/// Both blocks are the caller's and hold `len` bytes.
#[inline(always)]
pub(crate) unsafe fn copy_short(from: Block, to: Block, len: usize) {
    let (from, to) = (from.as_ptr().cast::<Grain>(), to.as_ptr().cast::<Grain>());
    // SAFETY: the caller's promise, and a block is one word or whole grains.
    unsafe {
        if len <= WORD {
            rarely();
            to.cast::<Word>().write(from.cast::<Word>().read());
        } else {
            short_offsets(len).for_each(|at| to.byte_add(at).write(from.byte_add(at).read()));
        }
    }
}

/// # Safety
/// Both blocks are the caller's and hold `len` bytes.
#[inline(always)]
pub(crate) unsafe fn copy(from: Block, to: Block, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len <= SHORT {
            copy_short(from, to, len);
        } else {
            ptr::copy_nonoverlapping(from.as_ptr(), to.as_ptr(), len);
        }
    }
}

/// # Safety
/// The block is the caller's and holds `len` bytes.
#[inline(always)]
pub(crate) unsafe fn zeroed(block: Block, len: usize) -> *mut u8 {
    // SAFETY: the caller's promise, and a block is one word or whole grains.
    unsafe {
        let start = block.as_ptr().cast::<Grain>();
        if len <= WORD {
            start.cast::<Word>().write(Word::zeroed());
        } else if len <= SHORT {
            short_offsets(len).for_each(|at| start.byte_add(at).write(Grain::zeroed()));
        } else {
            block.as_ptr().write_bytes(0, len);
        }
    }
    block.as_ptr()
}

/// Tries the cache in the cases that the inlined fast path skips: an uncommon layout, or on the
/// portable path a lease that is fenced or is not the thread's first choice.
#[inline(always)]
fn pop_any(layout: Layout) -> Option<Block> {
    cache::pop_any(SizeClass::of(layout)?)
}

fn or_null(block: Option<Block>) -> *mut u8 {
    block.map_or(ptr::null_mut(), Block::as_ptr)
}

#[cold]
#[inline(never)]
fn alloc_slow(layout: Layout) -> *mut u8 {
    pop_any(layout).map_or_else(|| alloc_missed(layout), Block::as_ptr)
}

/// This is a separate function so that a hit in [`alloc_slow`] need not save registers for it.
#[inline(never)]
fn alloc_missed(layout: Layout) -> *mut u8 {
    process::allocating(|heap| {
        bypass::alloc(layout).unwrap_or_else(|| or_null(heap.allocate(layout)))
    })
}

#[cold]
#[inline(never)]
fn alloc_zeroed_slow(layout: Layout) -> *mut u8 {
    let len = layout.size();
    match pop_any(layout) {
        Some(block) => {
            // SAFETY: the block is new, and fits the layout.
            unsafe {
                backing::zero(Extent::new(block.address(), len.max(WORD)), HEAP.may_discard())
            };
            block.as_ptr()
        }
        None => process::allocating(|heap| {
            bypass::alloc_zeroed(layout).unwrap_or_else(|| or_null(heap.allocate_zeroed(layout)))
        }),
    }
}

/// # Safety
/// As for [`dealloc`].
#[cold]
#[inline(never)]
unsafe fn dealloc_slow(block: Block, layout: Layout) {
    let class = SizeClass::of(layout);
    // SAFETY: the caller's promise.
    unsafe {
        if class.is_some_and(|class| cache::push_any(class, block)) {
            return;
        }
        if bypass::owns(block.as_ptr()) {
            bypass::dealloc(block.as_ptr())
        } else {
            HEAP.free(block, class)
        }
    }
}

/// Frees `block` and returns `new`. Passing `new` through this call spares the fast path from
/// saving it in a register.
///
/// # Safety
/// As for [`dealloc`].
#[cold]
#[inline(never)]
unsafe fn dealloc_and_return(block: Block, layout: Layout, new: Block) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { dealloc_slow(block, layout) };
    core::hint::black_box(new).as_ptr()
}

/// Moves a block to another class, when the copy is long or the process is on the portable
/// path.
///
/// # Safety
/// As for [`realloc`], and the classes are those of the two sizes.
#[inline(never)]
unsafe fn realloc_slot(
    block: Block,
    layout: Layout,
    new_size: usize,
    class: SizeClass,
    new_class: SizeClass,
) -> *mut u8 {
    // SAFETY: the caller's promise. Both blocks hold the shorter size.
    unsafe {
        let Some(new) = cache::pop(new_class) else {
            return realloc_slow(block, layout, new_size);
        };
        copy(block, new, layout.size().min(new_size));
        if !cache::push(class, block) {
            dealloc_slow(block, layout);
        }
        new.as_ptr()
    }
}

/// # Safety
/// As for [`realloc`].
#[inline(never)]
unsafe fn realloc_slow(block: Block, layout: Layout, new_size: usize) -> *mut u8 {
    if bypass::owns(block.as_ptr()) {
        // SAFETY: the caller's promise.
        return unsafe { bypass::realloc(block.as_ptr(), layout, new_size) };
    }
    // SAFETY: the caller's promise.
    let new_layout = unsafe { Layout::from_size_align_unchecked(new_size, layout.align()) };
    let (class, new_class) = (SizeClass::of(layout), SizeClass::of(new_layout));
    if class.is_some() && class == new_class {
        return block.as_ptr();
    }
    if class.is_none() && new_class.is_none() {
        // SAFETY: the caller's promise, and the alignment has not changed.
        return or_null(process::allocating(|heap| unsafe {
            heap.resize(block, layout.size(), new_layout)
        }));
    }
    let new = pop_any(new_layout).or_else(|| {
        process::allocating(|heap| {
            if new_size < layout.size() {
                heap.allocate_to_shrink(new_layout)
            } else {
                heap.allocate(new_layout)
            }
        })
    });
    let Some(new) = new else { return ptr::null_mut() };
    let kept = layout.size().min(new_size);
    // SAFETY: both blocks are the caller's and hold `kept` bytes, and the old one is done with.
    unsafe {
        if CHECKS_MISUSE {
            misuse::unmarked(new.as_ptr(), new_layout);
        }
        copy(block, new, kept);
        dealloc(block.as_ptr(), layout);
    }
    new.as_ptr()
}

pub(crate) fn heap_count() -> usize {
    process::settings().heap_count
}

pub(crate) fn heap_of(pointer: *const u8) -> Option<usize> {
    pages::owner_of(pointer.addr()).map(|stripe| stripe.arena().index())
}

pub(crate) fn purge() {
    HEAP.purge();
}

#[inline]
pub(crate) fn committed() -> usize {
    HEAP.committed()
}

#[inline]
pub(crate) fn is_under_pressure() -> bool {
    HEAP.is_under_pressure()
}
