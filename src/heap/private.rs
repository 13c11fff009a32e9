//! The slow paths of private arenas. They apply the same rules and limits as the others.

use core::alloc::Layout;

use super::state::Heap;
use crate::arena::private::Private;
use crate::arena::private::stash::HeldStash;
use crate::arena::{NewBlock, Supply};
use crate::free_block::FreeBlock;
use crate::pages::LargeBlock;
use crate::size_class::SizeClass;
use crate::units::Block;

/// What may refuse a request, apart from the system.
#[derive(Clone, Copy)]
pub(crate) enum Terms {
    /// The hard limit, and the arena's budget unless that has room for this many bytes.
    Charged(usize),
    /// The hard limit.
    Unbudgeted,
    /// Nothing, since shrinking is how a program makes room.
    Shrinking,
}

impl Heap {
    #[inline]
    fn supply_and_charge(&self, terms: Terms) -> (Supply<'_>, usize) {
        let supply = self.supply();
        match terms {
            Terms::Charged(bytes) => (supply, bytes),
            Terms::Unbudgeted => (supply, 0),
            Terms::Shrinking => (Supply { hard_limit: usize::MAX, ..supply }, 0),
        }
    }

    /// The caller has a handle or a block of the arena, here and below.
    pub(crate) fn allocate_in(
        &self,
        arena: Private<'_>,
        layout: Layout,
        terms: Terms,
    ) -> Option<NewBlock> {
        let (supply, charge) = self.supply_and_charge(terms);
        self.serve(layout.size(), supply, |it| it.allocate_private(arena, layout, charge))?.ok()
    }

    /// Serves an allocation that missed in one of the arena's stashes.
    pub(crate) fn refill_stash(
        &self,
        arena: Private<'_>,
        stash: HeldStash<'_>,
        class: SizeClass,
        terms: Terms,
    ) -> Option<Block> {
        self.serve(class.size(), self.supply_and_charge(terms).0, |supply| {
            // The hard limit may have room for one block, though not for a batch.
            let one = || Some(supply.allocate_private(arena, class.layout(), 0)?.ok()?.block);
            supply.refill_stash(arena, stash, class).or_else(one)
        })
    }

    /// As [`Self::resize`], for a large block of this arena.
    ///
    /// # Safety
    /// As for that.
    pub(crate) unsafe fn resize_in(
        &self,
        arena: Private<'_>,
        (block, old_size): (Block, usize),
        layout: Layout,
        terms: Terms,
    ) -> Option<Block> {
        let (supply, charge) = self.supply_and_charge(terms);
        // SAFETY: the caller's promise.
        let attempt = |it: &Supply<'_>| unsafe {
            it.resize_private(arena, (block, old_size), layout, charge)
        };
        let resized = self.serve(layout.size().saturating_sub(old_size), supply, attempt)?.ok()?;
        let kept = if resized.block == block { layout.size() } else { 0 };
        self.after_freeing(old_size.saturating_sub(kept));
        Some(resized.block)
    }

    /// `stash` is one of the arena's that had no room for the block.
    ///
    /// # Safety
    /// The block is live, of this class and of this arena, and nobody uses it any more.
    pub(crate) unsafe fn free_in(
        &self,
        arena: Private<'_>,
        block: Block,
        class: Option<SizeClass>,
        stash: Option<HeldStash<'_>>,
    ) {
        // SAFETY: the caller's promise.
        self.freeing(|supply| unsafe {
            if let Some(class) = class {
                supply.free_private(arena, FreeBlock::new(block, class), stash);
                class.size()
            } else {
                let live = LargeBlock::at(block);
                supply.free_private_large(arena, live);
                live.bytes.len()
            }
        });
    }

    /// # Safety
    /// As for [`Supply::return_stash`].
    pub(crate) unsafe fn return_stash(&self, arena: Private<'_>, stash: HeldStash<'_>) {
        // SAFETY: the caller's promise.
        unsafe { self.supply().return_stash(arena, stash) };
        self.after_freeing(0);
    }

    /// # Safety
    /// The caller has a handle of the arena, and gives it up.
    #[inline]
    pub(crate) unsafe fn drop_handle(&self, arena: Private<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            if arena.drop_handle() {
                self.supply().abandon(arena);
            }
        }
    }

    /// Frees every block of an arena.
    ///
    /// # Safety
    /// As for [`Supply::empty_private`].
    pub(crate) unsafe fn empty(&self, arena: Private<'_>) {
        // SAFETY: the caller's promise.
        self.freeing(|supply| unsafe { supply.empty_private(arena) });
    }
}
