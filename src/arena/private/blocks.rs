//! Allocating and freeing the blocks of a private arena.
//!
//! A `charge` is the bytes that must fit in the arena's budget. One of 0 always does.

use core::alloc::Layout;

use super::record::{Locked, Private};
use super::stash::HeldStash;
use crate::arena::bin::{Bin, Emptied};
use crate::arena::stripe::Use;
use crate::arena::supply::{NewBlock, Supply};
use crate::free_block::{Batch, FreeBlock};
use crate::pages::{LargeBlock, Segment, Span};
use crate::size_class::SizeClass;
use crate::sys::message::{Misuse, fatal};
use crate::units::{Block, Extent, SEGMENT};

/// A refusal that no free memory could help with.
pub(crate) struct OverBudget;

impl Supply<'_> {
    /// Runs `work` on a locked arena. Afterwards it frees the spans that were emptied, and the
    /// record if the arena has ended.
    #[inline]
    pub(super) fn with_private<T>(
        &self,
        arena: Private<'_>,
        work: impl FnOnce(&mut Locked<'_>, &mut Emptied) -> T,
    ) -> T {
        let (mut locked, mut emptied) = (arena.lock(), Emptied::new());
        let result = work(&mut locked, &mut emptied);
        locked.disown(&emptied);
        let has_ended = locked.end_if_empty();
        drop(locked);
        while let Some(owner) = { emptied.spans().next().map(Span::owner) }
            && let Some(run) = emptied.pop()
        {
            self.put_run(owner, Use::Span, run, |_| {});
        }
        if has_ended {
            self.arenas.privates.recycle(arena);
        }
        result
    }

    /// Runs `take` on a locked arena. If that finds no slot, it runs again with a new span.
    #[inline]
    fn with_slots<T>(
        &self,
        arena: Private<'_>,
        class: SizeClass,
        take: impl Fn(&mut Locked<'_>) -> Option<T>,
    ) -> Option<T> {
        let mut locked = arena.lock();
        if let found @ Some(_) = take(&mut locked) {
            return found;
        }
        let earlier_spans = locked.bin(class).spans;
        drop(locked);
        let span = self.new_span(class, earlier_spans)?;
        let mut locked = arena.lock();
        locked.state.spans.add(span.range(), arena.id);
        locked.change(class, |bin| bin.add_span(span, self.now));
        take(&mut locked)
    }

    fn new_span(&self, class: SizeClass, earlier_spans: usize) -> Option<Span> {
        let len = class.geometry().span_len();
        let (run, is_zero) = match self.take_dirty_run(self.own_stripe()?, Use::Span, len, SEGMENT)
        {
            Some(run) => (run, false),
            // Most of a first span may never be used, whatever the rest of the program does.
            None if earlier_spans == 0 => (self.take_new_run(len, SEGMENT)?, false),
            None => self.take_new_span_run(class, earlier_spans)?,
        };
        Some(Span::format(run, is_zero, self.stripe, class))
    }

    /// One block, straight from the arena. `None` if there is no memory for it.
    #[inline]
    pub(crate) fn allocate_private(
        &self,
        arena: Private<'_>,
        layout: Layout,
        charge: usize,
    ) -> Option<Result<NewBlock, OverBudget>> {
        let Some(class) = SizeClass::of(layout) else {
            return self.replace_large(arena, None, charge, || self.allocate_large(layout));
        };
        self.with_slots(arena, class, |locked| {
            if !locked.admits(charge) {
                return Some(Err(OverBudget));
            }
            let mut block = [0];
            let filled = locked.change(class, |bin| self.fill_from(bin, &mut block))?;
            let dirty_len = if filled.are_zero { 0 } else { class.size() };
            Some(Ok(NewBlock { block: Block::at(block[0])?, dirty_len }))
        })
    }

    /// As [`Self::resize_large`], for a block of this arena.
    ///
    /// # Safety
    /// As for that.
    pub(crate) unsafe fn resize_private(
        &self,
        arena: Private<'_>,
        (block, old_size): (Block, usize),
        layout: Layout,
        charge: usize,
    ) -> Option<Result<NewBlock, OverBudget>> {
        self.replace_large(arena, Some(block), charge, || {
            // SAFETY: the caller's promise.
            let block = unsafe { self.resize_large(block, old_size, layout) }?;
            Some(NewBlock { block, dirty_len: layout.size() })
        })
    }

    /// Gives the arena the large block from `make`, which takes the place of `old` if it succeeds.
    /// It may call the system, so the budget is promised first and no lock is held meanwhile.
    fn replace_large(
        &self,
        arena: Private<'_>,
        old: Option<Block>,
        charge: usize,
        make: impl FnOnce() -> Option<NewBlock>,
    ) -> Option<Result<NewBlock, OverBudget>> {
        let (before, mut locked) = (old.map(LargeBlock::at), arena.lock());
        if !locked.admits(charge) {
            return Some(Err(OverBudget));
        }
        let promised = if locked.state.budget == usize::MAX { 0 } else { charge };
        locked.state.promised += promised;
        // Its bytes stay in `out`, so the arena cannot end.
        before.inspect(|live| locked.state.large_blocks.remove(live.run));
        drop(locked);

        let new = make();
        let (after, state) = (new.map(|new| new.block).or(old), &mut *arena.lock().state);
        state.promised -= promised;
        state.out -= before.map_or(0, |live| live.bytes.len());
        if let Some(live) = after.map(LargeBlock::at) {
            state.large_blocks.add(live.run, arena.id);
            state.out += live.bytes.len();
        }
        new.map(Ok)
    }

    /// Serves an allocation that found its stack in the arena's stash empty.
    pub(crate) fn refill_stash(
        &self,
        arena: Private<'_>,
        stash: HeldStash<'_>,
        class: SizeClass,
    ) -> Option<Block> {
        self.with_slots(arena, class, |locked| {
            stash.refill(class, |out| {
                locked.change(class, |bin| bin.fill(out, self.now, self.hard_limit).count)
            });
            stash.pop(class)
        })
    }

    /// Frees blocks of a locked arena.
    #[inline]
    fn take_back_private(&self, locked: &mut Locked<'_>, blocks: Batch<'_>, emptied: &mut Emptied) {
        let (class, mut rest) = (blocks.class(), blocks);
        locked.change(class, |bin| {
            while let Some(&first) = rest.addresses().first() {
                let span = Span::around(first).filter(|span| span.class() == class);
                let Some(owner) = span.map(Span::owner) else { fatal(Misuse::NotABlock, first) };
                rest = bin.take_back(rest, owner, self.now, emptied);
            }
        });
    }

    /// Frees a slot of the arena, and with it half of the full stack that `stash` has for its class.
    pub(crate) fn free_private(
        &self,
        arena: Private<'_>,
        block: FreeBlock,
        stash: Option<HeldStash<'_>>,
    ) {
        let class = block.class();
        self.with_private(arena, |locked, emptied| {
            self.take_back_private(locked, block.into_batch(&mut 0), emptied);
            if let Some(stash) = stash {
                let take_back = |old: Batch<'_>| self.take_back_private(locked, old, emptied);
                stash.flush(class, stash.len(class) / 2, take_back);
            }
        });
    }

    /// # Safety
    /// The block is the caller's and this arena's, and nobody uses it any more.
    pub(crate) unsafe fn free_private_large(&self, arena: Private<'_>, block: LargeBlock) {
        self.with_private(arena, |locked, _| {
            locked.state.large_blocks.remove(block.run);
            locked.state.out -= block.bytes.len();
        });
        // SAFETY: the caller's promise.
        unsafe { self.free_large(block) };
    }

    /// Empties a stash into its arena, and lets it go.
    ///
    /// # Safety
    /// No copy of `stash` is used again.
    pub(crate) unsafe fn return_stash(&self, arena: Private<'_>, stash: HeldStash<'_>) {
        self.with_private(arena, |locked, emptied| {
            for class in locked.classes().filter(|&class| stash.len(class) != 0) {
                stash.flush(class, 0, |all| self.take_back_private(locked, all, emptied));
            }
            locked.state.stashes.remove(stash);
        });
        // SAFETY: the caller's promise, and it has just been emptied and unlisted.
        unsafe { stash.let_go() };
    }

    /// Notes that an arena has lost its last handle.
    ///
    /// # Safety
    /// It has, and this is the one call for that.
    pub(crate) unsafe fn abandon(&self, arena: Private<'_>) {
        // SAFETY: the keeper has no handle to use the front with, and this copy is the only one.
        unsafe {
            let front = self.with_private(arena, |locked, _| {
                locked.state.is_held = false;
                arena.front().take()
            });
            front.inspect(|&stash| self.return_stash(arena, stash));
        }
    }

    /// Frees every block of an arena, with no work for each slot. Returns their bytes.
    ///
    /// # Safety
    /// The caller has a handle. Nobody uses the blocks any more, and no other thread uses the arena
    /// or one of its stashes meanwhile.
    pub(crate) unsafe fn empty_private(&self, arena: Private<'_>) -> usize {
        let (bytes, large_blocks) = self.with_private(arena, |locked, emptied| {
            let bytes = locked.state.out;
            // SAFETY: the caller's promise.
            for stash in unsafe { locked.state.stashes.seize() } {
                locked
                    .classes()
                    .for_each(|class| stash.flush(class, 0, |all| _ = all.into_addresses()));
            }
            for span in locked.state.spans.starts().filter_map(Span::around) {
                // SAFETY: the caller's promise, and no stash has a block any more.
                let take_back =
                    |bin: &mut _| unsafe { Bin::take_back_all(bin, span, self.now, emptied) };
                locked.change(span.class(), take_back);
            }
            (bytes, locked.state.large_blocks.starts())
        });
        for block in large_blocks.filter_map(|at| Block::at(Segment::of(at).record().block.get())) {
            // SAFETY: the caller's promise.
            unsafe { self.free_private_large(arena, LargeBlock::at(block)) };
        }
        bytes
    }
}

impl Private<'_> {
    /// Whether the slot at `block`, which lies in one of its spans, is free there.
    pub(crate) fn is_free(self, block: Block) -> bool {
        let _locked = self.lock();
        Span::around(block.address()).is_none_or(|it| it.is_free(Extent::new(block.address(), 1)))
    }
}
