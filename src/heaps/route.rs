//! Allocating, freeing and resizing the blocks of one heap, for scopes, `Allocator` and C alike.

use core::alloc::Layout;
use core::ptr;

use super::sampled;
use crate::arena::private::Private;
use crate::arena::private::stash::{HeldStash, Stash};
use crate::arena::{NewBlock, usable_size};
use crate::free_block::FreeBlock;
use crate::global;
use crate::heap::Terms;
use crate::pages::members::{self, PrivateId};
use crate::pages::{self, Found, backing};
use crate::process::{self, HEAP};
use crate::size_class::SizeClass;
use crate::sys::message::{Misuse, fatal};
use crate::units::{Block, Extent};

/// How one call reaches a heap. Whoever makes it has a handle or a live block of that heap.
#[derive(Clone, Copy)]
pub(crate) enum Route {
    /// Under the heap's lock, and within its budget.
    Budgeted(PrivateId),
    /// Through the thread's stash for the heap, if it has one. No budget refuses anything.
    Unbudgeted(PrivateId, Option<HeldStash<'static>>),
}

#[inline]
pub(super) fn arena(id: PrivateId) -> Private<'static> {
    HEAP.arenas.privates.get(id)
}

impl Route {
    /// Runs `call` on the route from a handle: through the heap's front if this thread has that.
    #[inline(always)]
    pub(crate) fn from_handle<T>(id: PrivateId, call: impl Fn(Self) -> T) -> T {
        let through_front = arena(id).with_front(
            #[inline(always)]
            |it| call(Self::Unbudgeted(id, Some(it))),
        );
        through_front.unwrap_or_else(|| Self::without_front(id, call))
    }

    #[cold]
    #[inline(never)]
    fn without_front<T>(id: PrivateId, call: impl Fn(Self) -> T) -> T {
        HEAP.arenas.privates.consider_front(arena(id));
        call(Self::Budgeted(id))
    }

    /// The route to the heap of a live block, if it has one.
    #[inline]
    #[allow(dead_code, reason = "C asks")]
    pub(crate) fn to_owner(block: Block) -> Option<Self> {
        let address = block.address();
        members::may_be_private(address).then(|| members::arena_of(address))?.map(Self::Budgeted)
    }

    #[inline(always)]
    fn id(self) -> PrivateId {
        let (Self::Budgeted(id) | Self::Unbudgeted(id, _)) = self;
        id
    }

    #[inline(always)]
    fn stash(self) -> Option<HeldStash<'static>> {
        if let Self::Unbudgeted(_, stash) = self { stash } else { None }
    }

    /// The terms for a block of `layout` that takes the place of `old_len` bytes.
    #[inline]
    fn terms(self, layout: Layout, old_len: usize) -> Terms {
        match (usable_size(layout).checked_sub(old_len), self) {
            (None | Some(0), _) => Terms::Shrinking,
            (Some(added), Self::Budgeted(_)) => Terms::Charged(added),
            (Some(_), Self::Unbudgeted(..)) => Terms::Unbudgeted,
        }
    }

    #[inline(always)]
    pub(super) fn pop(self, layout: Layout) -> Option<Block> {
        self.stash()?.pop(SizeClass::of_common(layout)?)
    }

    #[inline(always)]
    pub(crate) fn alloc(self, layout: Layout) -> *mut u8 {
        sampled::alloc(layout, move |layout| match self.pop(layout) {
            Some(block) => block.as_ptr(),
            None => self.missed(layout, 0).map_or(ptr::null_mut(), |new| new.block.as_ptr()),
        })
    }

    #[inline]
    pub(super) fn alloc_zeroed(self, layout: Layout) -> *mut u8 {
        sampled::alloc(layout, move |layout| {
            if let Some(block) = self.pop(layout) {
                // SAFETY: the block is new, and fits the layout.
                return unsafe { global::zeroed(block, layout.size()) };
            }
            let Some(new) = self.missed(layout, 0) else { return ptr::null_mut() };
            let dirty = Extent::new(new.block.address(), new.dirty_len.min(layout.size()));
            // SAFETY: as above.
            unsafe { backing::zero(dirty, HEAP.may_discard()) };
            new.block.as_ptr()
        })
    }

    #[cold]
    #[inline(never)]
    fn missed(self, layout: Layout, old_len: usize) -> Option<NewBlock> {
        let (arena, terms) = (arena(self.id()), self.terms(layout, old_len));
        let class = SizeClass::of_common(layout).filter(|&class| Stash::is_for(class));
        process::allocating(|heap| match (self.stash(), class) {
            (Some(stash), Some(class)) => {
                let block = heap.refill_stash(arena, stash, class, terms)?;
                Some(NewBlock { block, dirty_len: class.size() })
            }
            _ => heap.allocate_in(arena, layout, terms),
        })
    }

    /// # Safety
    /// The block is live, of this heap and of this layout, and is not used again.
    #[inline(always)]
    pub(crate) unsafe fn dealloc(self, pointer: *mut u8, layout: Layout) {
        sampled::forget(pointer);
        // SAFETY: the caller's promise.
        unsafe { self.free(Block::from_ptr(pointer), layout) };
    }

    /// # Safety
    /// As for [`Self::dealloc`].
    #[inline(always)]
    unsafe fn free(self, block: Block, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            if !self.push(block, layout) {
                self.free_missed(block, layout);
            }
        }
    }

    /// Returns whether the stash has taken the block.
    ///
    /// # Safety
    /// As for [`Self::dealloc`].
    #[inline(always)]
    pub(super) unsafe fn push(self, block: Block, layout: Layout) -> bool {
        if cfg!(debug_assertions) {
            self.check(block, layout);
        }
        let (Some(stash), Some(class)) = (self.stash(), SizeClass::of_common(layout)) else {
            return false;
        };
        // SAFETY: the caller's promise.
        stash.push(unsafe { FreeBlock::new(block, class) }).is_ok()
    }

    /// # Safety
    /// As for [`Self::dealloc`].
    #[cold]
    #[inline(never)]
    unsafe fn free_missed(self, block: Block, layout: Layout) {
        if members::arena_of(block.address()) != Some(self.id()) {
            fatal(Misuse::NotABlock, block.address());
        }
        // SAFETY: the caller's promise.
        unsafe { HEAP.free_in(arena(self.id()), block, SizeClass::of(layout), self.stash()) };
    }

    /// Ends the process unless `block` has this layout's class, and is neither free in its span nor
    /// in this thread's stash.
    fn check(self, block: Block, layout: Layout) {
        match (pages::look_up(block), SizeClass::of(layout)) {
            (Found::Slot(class), Some(expected)) if class == expected => {
                let has_it =
                    |stash: HeldStash<'_>| stash.blocks(class).any(|at| at == block.address());
                if self.stash().is_some_and(has_it) || arena(self.id()).is_free(block) {
                    fatal(Misuse::DoubleFree, block.address());
                }
            }
            (Found::Large(_), None) => {}
            _ => fatal(Misuse::NotABlock, block.address()),
        }
    }

    /// Gives a block a new layout in the same heap. On null the block is as it was.
    ///
    /// # Safety
    /// The block is live, of this heap and of the layout `old`.
    #[inline(always)]
    pub(crate) unsafe fn realloc(self, pointer: *mut u8, old: Layout, new: Layout) -> *mut u8 {
        sampled::realloc(pointer, old, new.size(), move |pointer, old, _| {
            // SAFETY: the caller's promise.
            unsafe { self.resize(Block::from_ptr(pointer), old, new) }
                .map_or(ptr::null_mut(), Block::as_ptr)
        })
    }

    /// # Safety
    /// As for [`Self::realloc`].
    #[inline(always)]
    unsafe fn resize(self, block: Block, old: Layout, new: Layout) -> Option<Block> {
        let class = |layout| SizeClass::of_common(layout).or_else(|| SizeClass::of(layout));
        let moved = match (class(old), class(new)) {
            (Some(class), Some(new_class)) if class == new_class => return Some(block),
            (None, None) if block.address().is_multiple_of(new.align()) => {
                // SAFETY: the caller's promise.
                return unsafe { self.resize_large(block, old, new) };
            }
            _ => self.pop(new).or_else(|| Some(self.missed(new, usable_size(old))?.block))?,
        };
        // SAFETY: both blocks are the caller's and hold that much, and the old one is done with.
        unsafe {
            global::copy(block, moved, old.size().min(new.size()));
            self.free(block, old);
        }
        Some(moved)
    }

    /// # Safety
    /// As for [`Self::realloc`]. Neither layout has a class, and the block is aligned for both.
    #[inline(never)]
    unsafe fn resize_large(self, block: Block, old: Layout, new: Layout) -> Option<Block> {
        if usable_size(old) == usable_size(new) {
            return Some(block);
        }
        let (arena, terms) = (arena(self.id()), self.terms(new, usable_size(old)));
        // SAFETY: the caller's promise.
        process::allocating(|heap| unsafe {
            heap.resize_in(arena, (block, old.size()), new, terms)
        })
    }
}
