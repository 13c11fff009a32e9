//! What a slab does when a stack is empty or full.

use super::capacity::{Trend, batch};
use super::slab::Locked;
use super::stacks::Stack;
use crate::arena::{Fullness, Supply};
use crate::dimensions::CHECKED_FREES;
use crate::free_block::FreeBlock;
use crate::size_class::SizeClass;
use crate::units::Block;

/// The capacity of a class while the blocks that it flushes go to nearly empty spans.
const WHILE_DRAINING: usize = 16;

impl Locked<'_> {
    /// Whether frees of this class must still take the slow path. See [`CHECKED_FREES`].
    #[inline]
    pub(super) fn is_checking_frees(&self, class: SizeClass) -> bool {
        const LARGEST_SHARING_MUCH: usize = 512;
        class.size() <= LARGEST_SHARING_MUCH
            && self.state.checked_frees[class.index()] != CHECKED_FREES
    }

    #[inline]
    fn grow(&mut self, stack: &mut Stack<'_>, supply: &Supply<'_>) {
        let Some(donor) = self.state.capacities.grow(stack, supply.settings.cache) else { return };
        if let Some(mut other) = self.open(donor) {
            let half = other.capacity() / 2;
            self.shrink(&mut other, half, supply);
            drop(other);
            self.state.capacities.grow(stack, supply.settings.cache);
        }
    }

    fn shrink(&mut self, stack: &mut Stack<'_>, capacity: usize, supply: &Supply<'_>) {
        flush(stack, capacity, supply);
        self.state.capacities.set(stack, capacity);
    }

    /// Records that an allocation found the stack empty, and increases its capacity.
    #[inline]
    pub(super) fn note_miss(&mut self, stack: &mut Stack<'_>, supply: &Supply<'_>) {
        *self.state.capacities.trend(stack.class()) = Trend::Allocating;
        self.grow(stack, supply);
    }

    /// Serves an allocation, and stocks the stack for the next ones.
    #[inline]
    pub(super) fn refill(&mut self, stack: &mut Stack<'_>, supply: &Supply<'_>) -> Option<Block> {
        if stack.len() == 0 {
            self.note_miss(stack, supply);
            let class = stack.class();
            // Half the room is left for blocks that are freed.
            let count = stack.capacity().div_ceil(2).min(batch(class));
            if count != 0 {
                stack.refill(count, supply);
            }
        }
        stack.pop()
    }

    /// Makes room for a freed block, and pushes it. On `Err` the caller must send the block to its
    /// arena instead.
    #[inline]
    pub(super) fn overflow(
        &mut self,
        stack: &mut Stack<'_>,
        block: FreeBlock,
        supply: &Supply<'_>,
    ) -> Result<(), FreeBlock> {
        let class = stack.class();
        if self.is_checking_frees(class) {
            self.state.checked_frees[class.index()] += 1;
            if !supply.is_local(block.block()) {
                return Err(block);
            }
        }
        let Err(block) = stack.push(block) else { return Ok(()) };
        let trend = core::mem::replace(self.state.capacities.trend(class), Trend::Freeing);
        // A stack that goes from empty to full needs more capacity.
        if trend == Trend::Allocating {
            self.grow(stack, supply);
            if stack.len() < stack.capacity() {
                return stack.push(block);
            }
        }
        let keep = if trend == Trend::Allocating || stack.capacity() <= batch(class) * 2 {
            stack.capacity() / 2
        } else {
            0
        };
        let is_sparse = flush(stack, keep, supply) == Fullness::Sparse;
        // With no background thread to drain this slab later, each of the last blocks to be freed
        // could keep a whole span in memory. So keep only a few.
        if is_sparse && trend != Trend::Allocating && !supply.has_background_thread {
            *self.state.capacities.trend(class) = Trend::Draining;
            self.shrink(stack, stack.capacity().min(WHILE_DRAINING), supply);
        } else if trend != Trend::Allocating && stack.capacity() < batch(class) {
            // A stack that only sees frees needs just enough for one batch.
            self.grow(stack, supply);
        }
        stack.push(block)
    }

    /// Sends the blocks back to their arenas, and leaves the capacities as they are.
    #[cold]
    pub(super) fn flush_all(&mut self, supply: &Supply<'_>) {
        for class in SizeClass::all() {
            if self.len(class) != 0
                && let Some(mut stack) = self.open(class)
            {
                flush(&mut stack, 0, supply);
            }
        }
    }

    /// Sends every block back to its arena and sets the capacity to zero, in each stack that this
    /// thread can open.
    pub(super) fn empty(&mut self, supply: &Supply<'_>) {
        self.state.checked_frees.fill(0);
        for class in SizeClass::all() {
            if self.state.capacities.of(class) != 0
                && let Some(mut stack) = self.open(class)
            {
                self.shrink(&mut stack, 0, supply);
            }
        }
    }
}

/// Sends all but the newest `keep` blocks back to their arenas.
#[inline]
fn flush(stack: &mut Stack<'_>, keep: usize, supply: &Supply<'_>) -> Fullness {
    stack.flush(keep, |blocks| supply.take_back(blocks))
}
