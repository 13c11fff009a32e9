//! The slow paths: allocating, freeing and resizing after a miss in the cache.

use core::alloc::Layout;

use super::state::Heap;
use crate::arena::{NewBlock, Supply, usable_size};
use crate::free_block::FreeBlock;
use crate::pages::{LEDGER, LargeBlock, backing};
use crate::segments::is_plausible;
use crate::size_class::SizeClass;
use crate::sys::memory;
use crate::units::{Block, Extent, PAGE};

impl Heap {
    pub(crate) fn allocate(&self, layout: Layout) -> Option<Block> {
        self.serve(layout.size().max(layout.align()), self.supply(), |supply| {
            self.try_allocate(layout, supply)
        })
    }

    /// Allocates the block that a longer one shrinks into. Shrinking is how a program makes room, so
    /// the hard limit does not apply.
    pub(crate) fn allocate_to_shrink(&self, layout: Layout) -> Option<Block> {
        let supply = self.supply();
        let unlimited = Supply { hard_limit: usize::MAX, ..supply };
        self.serve(layout.size(), unlimited, |unlimited| {
            let within = Supply { hard_limit: supply.hard_limit, ..*unlimited };
            self.try_allocate(layout, &within)
                .or_else(|| Some(self.try_allocate_one(layout, unlimited)?.block))
        })
    }

    /// [`Self::allocate`], with every usable byte zero.
    pub(crate) fn allocate_zeroed(&self, layout: Layout) -> Option<Block> {
        // Refilling the cache would lose track of which blocks are already zero. That matters for
        // blocks of a page or more, so those come straight from the arena.
        let NewBlock { block, dirty_len } = if layout.size() < PAGE {
            NewBlock { block: self.allocate(layout)?, dirty_len: usable_size(layout) }
        } else {
            self.serve(layout.size().max(layout.align()), self.supply(), |supply| {
                self.try_allocate_one(layout, supply)
            })?
        };
        // SAFETY: the block is new, and at least that long.
        unsafe { backing::zero(Extent::new(block.address(), dirty_len), self.may_discard()) };
        Some(block)
    }

    #[inline]
    fn try_allocate(&self, layout: Layout, supply: &Supply<'_>) -> Option<Block> {
        let class = SizeClass::of(layout);
        let cached = class
            .zip(self.access())
            .and_then(|(class, access)| self.cache.refill(class, access, supply));
        cached.or_else(|| Some(self.allocate_from_arena(layout, class, supply)?.block))
    }

    /// One block, which does not pass through the cache on its way out.
    fn try_allocate_one(&self, layout: Layout, supply: &Supply<'_>) -> Option<NewBlock> {
        let class = SizeClass::of(layout);
        if let Some((class, access)) = class.zip(self.access()) {
            self.cache.note_miss(class, access, supply);
        }
        self.allocate_from_arena(layout, class, supply)
    }

    /// Before the heap grows, idle caches are drained: their blocks may be all that splits free runs.
    fn allocate_from_arena(
        &self,
        layout: Layout,
        class: Option<SizeClass>,
        supply: &Supply<'_>,
    ) -> Option<NewBlock> {
        let attempt = |supply: &Supply<'_>| match class {
            Some(class) => supply.allocate_slot(class),
            None => supply.allocate_large(layout),
        };
        attempt(&Supply { may_grow: false, ..*supply }).or_else(|| {
            self.drain_idle_caches(supply);
            attempt(supply)
        })
    }

    /// Resizes a large block of `old_size` bytes to fit `layout`, which has no class. On `None` the
    /// block is unchanged.
    ///
    /// # Safety
    /// The block is the caller's, and is aligned for `layout`.
    pub(crate) unsafe fn resize(
        &self,
        block: Block,
        old_size: usize,
        layout: Layout,
    ) -> Option<Block> {
        let added = layout.size().saturating_sub(old_size);
        // SAFETY: the caller's promise.
        let attempt = |supply: &Supply<'_>| unsafe { supply.resize_large(block, old_size, layout) };
        let resized = self.serve(added, self.supply(), attempt)?;
        if added == 0 || resized != block {
            self.after_freeing(if added == 0 { old_size - layout.size() } else { old_size });
        }
        Some(resized)
    }

    /// Runs an `attempt` that needs `size` more bytes, and then does any reclaiming that is due.
    #[inline]
    pub(super) fn serve<T>(
        &self,
        size: usize,
        supply: Supply<'_>,
        attempt: impl Fn(&Supply<'_>) -> Option<T>,
    ) -> Option<T> {
        let result = attempt(&supply).or_else(|| self.retry(size, &supply, &attempt));
        self.after_allocating();
        // Decay runs after the allocation, so that memory which was about to decay is reused
        // instead.
        self.advance_decay();
        result
    }

    /// Retries after running out of memory: in the other stripes, whose free slots and pools are
    /// their own, and then again after giving back all free memory.
    #[cold]
    #[inline(never)]
    fn retry<T>(
        &self,
        size: usize,
        here: &Supply<'_>,
        attempt: &dyn Fn(&Supply<'_>) -> Option<T>,
    ) -> Option<T> {
        const MOST_PURGES: usize = 3;
        let anywhere = || {
            let mut stripes = [here.stripe].into_iter().chain(self.arenas.stripe_ids());
            stripes.find_map(|stripe| attempt(&here.seen_from(stripe)))
        };
        // A request that not even an empty heap could serve is refused at once.
        let could_fit = size <= here.hard_limit
            && is_plausible(size.saturating_sub(self.arenas.segments.mapped()));
        // Other threads may free memory after the purge, or have been giving some back during it.
        let after_purges = || {
            for _ in 0..MOST_PURGES {
                self.make_room();
                let returned = LEDGER.returned.get();
                let result = anywhere();
                if result.is_some()
                    || self.arenas.segments.free() == 0 && LEDGER.returned.get() == returned
                {
                    return result;
                }
            }
            None
        };
        let result = could_fit.then(|| anywhere().or_else(after_purges)).flatten();
        let most_needed = size.saturating_add(size / 2 + 2 * memory::page_size());
        if result.is_none() && self.committed().saturating_add(most_needed) > here.hard_limit {
            self.signals.refused.add(1);
        }
        result
    }

    /// # Safety
    /// The block is live and of this class, and nobody uses it any more.
    pub(crate) unsafe fn free(&self, block: Block, class: Option<SizeClass>) {
        // SAFETY: the caller's promise.
        self.freeing(|supply| unsafe {
            if let Some(class) = class {
                self.cache.free(FreeBlock::new(block, class), self.access(), supply);
                class.size()
            } else {
                let live = LargeBlock::at(block);
                supply.free_large(live);
                live.bytes.len()
            }
        });
    }

    /// Runs `free`, which returns the bytes that it has freed, and then does any reclaiming that is due.
    #[inline]
    pub(super) fn freeing(&self, free: impl FnOnce(&Supply<'_>) -> usize) {
        // Advance the epoch first, so that the memory counts as freed now and not in the last epoch.
        self.advance_decay();
        self.after_freeing(free(&self.supply()));
    }

    /// Whether the slot at `block` has been freed. It drains every cache to find out.
    #[cold]
    pub(crate) fn is_free(&self, block: Block) -> bool {
        let supply = self.supply();
        self.cache.drain(&supply);
        supply.is_free(block)
    }
}
