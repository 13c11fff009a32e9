//! The fast paths of `alloc`, `dealloc` and `realloc`. Each tries the cache first. A *hit* is a
//! call that the cache serves, and after a *miss* the call goes on to a slow path in `heap`.

use core::alloc::Layout;
use core::mem::MaybeUninit;
use core::ptr;

use crate::heap::Heap;
use crate::process::{self, HEAP};
use crate::size_class::{GRAIN, SizeClass};
use crate::units::Block;
use crate::{cache, pages};

#[inline(always)]
pub(crate) fn alloc(layout: Layout) -> *mut u8 {
    match SizeClass::of_common(layout).and_then(cache::pop) {
        Some(block) => block.as_ptr(),
        None => alloc_slow(layout),
    }
}

#[inline(always)]
pub(crate) fn alloc_zeroed(layout: Layout) -> *mut u8 {
    match SizeClass::of_common(layout).and_then(cache::pop) {
        // SAFETY: the block is new, and fits the layout.
        Some(block) => unsafe { zeroed(block, layout.size()) },
        None => alloc_zeroed_slow(layout),
    }
}

/// # Safety
/// As for `GlobalAlloc::dealloc`.
#[inline(always)]
pub(crate) unsafe fn dealloc(pointer: *mut u8, layout: Layout) {
    // SAFETY: the caller's promise. The layout gives the class, so nothing is looked up.
    unsafe {
        let block = Block::from_ptr(pointer);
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
        if let Some(class) = SizeClass::of_common(layout)
            && let Some(new_class) = SizeClass::of_common(new_layout)
        {
            if class == new_class {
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
            if new_class.is_small() {
                return realloc_small(block, layout, new_size, class, new_class);
            }
        }
        realloc_slow(block, layout, new_size)
    }
}

/// The most bytes that are copied or zeroed inline, without calling `memcpy` or `memset`.
pub(crate) const SHORT: usize = 8 * GRAIN;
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
    for offset in short_offsets(len) {
        // SAFETY: the caller's promise, and a block is whole grains.
        unsafe {
            to.as_ptr()
                .add(offset)
                .cast::<Grain>()
                .write(from.as_ptr().add(offset).cast::<Grain>().read())
        };
    }
}

/// # Safety
/// Both blocks are the caller's and hold `len` bytes.
#[inline(always)]
unsafe fn copy(from: Block, to: Block, len: usize) {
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
    // SAFETY: the caller's promise, and a block is whole grains.
    unsafe {
        if len <= SHORT {
            short_offsets(len).for_each(|offset| {
                block.as_ptr().add(offset).cast::<Grain>().write(Grain::zeroed())
            });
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
    let block = cache::pop_any(SizeClass::of(layout)?)?;
    if block.address() & (layout.align() - 1) != 0 {
        // SAFETY: the block has just left a cache, so it is ours. It is misaligned, so it is
        // staggered and has a run of its own. Freeing it without a class bypasses the caches, so
        // that the next request does not pop it again.
        unsafe { HEAP.free(block, None) };
        return None;
    }
    Some(block)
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
    or_null(process::allocating(|heap| heap.allocate(layout)))
}

#[cold]
#[inline(never)]
fn alloc_zeroed_slow(layout: Layout) -> *mut u8 {
    let len = layout.size();
    match pop_any(layout) {
        // SAFETY: the block is new, and fits the layout.
        Some(block) => unsafe { pages::NewBlock { block, dirty_len: len }.zero(len).as_ptr() },
        None => or_null(process::allocating(|heap| heap.allocate_zeroed(layout))),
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
        if !class.is_some_and(|class| cache::push_any(class, block)) {
            HEAP.free(block, class);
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

/// Moves a block to another small class, when the copy is long or the process is on the portable
/// path.
///
/// # Safety
/// As for [`realloc`], and the classes are those of the two sizes.
#[inline(never)]
unsafe fn realloc_small(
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
    // SAFETY: the caller's promise.
    let new_layout = unsafe { Layout::from_size_align_unchecked(new_size, layout.align()) };
    let (class, new_class) = (SizeClass::of(layout), SizeClass::of(new_layout));
    if class.is_some() && class == new_class {
        return block.as_ptr();
    }
    if !class.is_some_and(SizeClass::is_small) && !new_class.is_some_and(SizeClass::is_small) {
        // SAFETY: the caller's promise, and the alignment has not changed.
        let resize = |heap: &Heap| unsafe { heap.resize(block, layout.size(), new_layout) };
        if let Some(resized) = process::allocating(resize) {
            return resized.as_ptr();
        }
    }
    let Some(new) = Block::at(alloc(new_layout).expose_provenance()) else {
        return ptr::null_mut();
    };
    let kept = layout.size().min(new_size);
    // SAFETY: both blocks are the caller's and hold `kept` bytes, and the old one is done with.
    unsafe {
        copy(block, new, kept);
        dealloc(block.as_ptr(), layout);
    }
    new.as_ptr()
}

pub(crate) fn heap_count() -> usize {
    process::settings().heap_count
}

pub(crate) fn heap_of(pointer: *const u8) -> Option<usize> {
    pages::arena_of(pointer.addr()).map(|arena| arena.index())
}

pub(crate) fn purge() {
    HEAP.purge();
}

pub(crate) fn stats() -> crate::Stats {
    process::heap().stats(&process::settings())
}
