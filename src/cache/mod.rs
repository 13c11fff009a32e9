//! The caches: stacks of free blocks that the fast path pops and pushes.
//!
//! Each cache is a [slab]. With rseq a slab is held by a CPU. On the portable path it is held by a
//! thread, under a [lease]. This file chooses between the two.

pub(crate) mod capacity;
mod directory;
pub(crate) mod lease;
mod misses;
pub(crate) mod slab;
pub(crate) mod stacks;
mod table;

use crate::arena::Supply;
use capacity::Trend;
pub(crate) use directory::Access;
use slab::{Entry, Locked};
use stacks::Stack;
use table::{FEW, Table};

use crate::dimensions::OPENING_TRIES;
use crate::free_block::FreeBlock;
use crate::pages::prefault;
use crate::size_class::SizeClass;
use crate::sync::{ForkStep, HasLocks};
use crate::sys::{CpuId, clock, fence, rseq};
use crate::units::{Block, PAGE};

/// Pops a block from the cache, with no function call and no atomic instruction. After a miss, try
/// [`pop_any`].
///
/// It can try both paths in turn because the one that the process does not use always misses.
#[inline(always)]
pub(crate) fn pop(class: SizeClass) -> Option<Block> {
    pop_by_rseq(class).or_else(|| lease::pop(class))
}

/// The push that goes with [`pop`]. After a miss the block is still the caller's.
///
/// # Safety
/// The block is of this class, and nobody uses it any more.
#[inline(always)]
pub(crate) unsafe fn push(class: SizeClass, block: Block) -> bool {
    // SAFETY: the caller's promise.
    unsafe { push_by_rseq(class, block) || lease::push(FreeBlock::new(block, class)).is_ok() }
}

/// [`pop`], and also the rarer hits of the portable path, which take more code.
#[inline]
pub(crate) fn pop_any(class: SizeClass) -> Option<Block> {
    pop_by_rseq(class).or_else(|| lease::pop_any(class))
}

/// The push that goes with [`pop_any`].
///
/// # Safety
/// As for [`push`].
#[inline]
pub(crate) unsafe fn push_any(class: SizeClass, block: Block) -> bool {
    // SAFETY: the caller's promise.
    unsafe { push_by_rseq(class, block) || lease::push_any(FreeBlock::new(block, class)).is_ok() }
}

/// The rseq part of [`pop`].
#[inline(always)]
pub(crate) fn pop_by_rseq(class: SizeClass) -> Option<Block> {
    // SAFETY: there is a stack for every class.
    Block::at(unsafe { rseq::pop(class.index()) })
}

/// The rseq part of [`push`].
///
/// # Safety
/// As for [`push`].
#[inline(always)]
pub(crate) unsafe fn push_by_rseq(class: SizeClass, block: Block) -> bool {
    // SAFETY: there is a stack for every class, and a block's address is not zero.
    unsafe { rseq::push(class.index(), block.address()) }
}

pub(crate) struct Cache {
    pub(crate) table: Table,
}

/// One slab's figures.
pub(crate) struct SlabUsage {
    /// The CPU that its last holder was on when it took the slab.
    pub(crate) cpu: CpuId,
    pub(crate) blocks: [u16; SizeClass::COUNT],
    pub(crate) lock_waits: u32,
}

impl Cache {
    pub(crate) const fn new() -> Self {
        Self { table: Table::new() }
    }

    /// Runs `work` on this thread's stack of a class. Returns `None` if the stack cannot be opened
    /// just now.
    #[inline]
    fn with_stack<T>(
        &self,
        class: SizeClass,
        access: Access,
        supply: &Supply<'_>,
        work: impl FnOnce(&mut Locked<'_>, &mut Stack<'_>) -> T,
    ) -> Option<T> {
        for _ in 0..OPENING_TRIES {
            if let Some(mut slab) = self.table.lock_mine(access, supply)
                && let Some(mut stack) = slab.open(class)
            {
                return Some(work(&mut slab, &mut stack));
            }
        }
        None
    }

    /// Serves an allocation that missed. On `None` the caller must allocate from
    /// the arena.
    #[inline]
    pub(crate) fn refill(
        &self,
        class: SizeClass,
        access: Access,
        supply: &Supply<'_>,
    ) -> Option<Block> {
        self.with_stack(class, access, supply, |slab, stack| slab.refill(stack, supply))?
    }

    /// Records a miss that the arena will serve directly, so that the cache has space for the block
    /// when it is freed.
    #[inline]
    pub(crate) fn note_miss(&self, class: SizeClass, access: Access, supply: &Supply<'_>) {
        self.with_stack(class, access, supply, |slab, stack| slab.note_miss(stack, supply));
    }

    /// Serves a free that missed: the block goes into this thread's slab, or else to its arena.
    #[inline]
    pub(crate) fn free(&self, block: FreeBlock, access: Option<Access>, supply: &Supply<'_>) {
        let (class, mut left, mut is_draining) = (block.class(), Some(block), false);
        if let Some(access) = access {
            self.with_stack(class, access, supply, |slab, stack| {
                left = left.take().and_then(|block| slab.overflow(stack, block, supply).err());
                is_draining = *slab.state.capacities.trend(class) == Trend::Draining;
            });
        }
        if let Some(block) = left {
            supply.take_back(block.into_batch(&mut 0));
        }
        // The thread may have left another cache behind, whose blocks hold such spans too.
        if let (Some(access), true) = (access, is_draining) {
            self.drain_idle(access, supply);
        }
    }

    /// Gives this thread a slab, and brings every slab into memory.
    pub(crate) fn prefault(&self, access: Access, supply: &Supply<'_>) {
        drop(self.table.lock_mine(access, supply));
        prefault::record(&lease::LEASES);
        self.table.iter().for_each(|entry| prefault::record(entry.slab));
    }

    /// The total capacity of all caches, in bytes. Reading it takes one load.
    #[allow(dead_code, reason = "C asks")]
    pub(crate) fn room(&self) -> usize {
        self.table.directory.room.get()
    }

    /// Sends the blocks of every slab back to their arenas.
    pub(crate) fn drain(&self, supply: &Supply<'_>) {
        drain(self.table.iter(), supply);
    }

    /// Begins a round of [`Self::drain_due`], unless one is under way. Only one thread at a time
    /// may call these two.
    pub(crate) fn make_due(&self) {
        self.table.start_round();
        fence::retry();
    }

    /// Whether a round of [`Self::drain_due`] is unfinished.
    #[inline]
    pub(crate) fn has_due(&self) -> bool {
        self.table.is_in_round()
    }

    /// Continues the round over all slabs. A slab that has stayed empty since the last round has
    /// the pages of its stacks given back, and any other is drained. A slow path handles a few
    /// slabs.
    ///
    /// The background thread handles all of them. Since it will run again, it postpones a small
    /// slab until that is idle: draining a busy one would free barely used spans, and the refill
    /// would then only touch other pages of them.
    pub(crate) fn drain_due(&self, supply: &Supply<'_>) {
        /// A thread that pauses for less may only be waiting for its next request.
        const BETWEEN_REQUESTS_MS: i32 = 250;
        let is_background = supply.has_background_thread;
        let slabs = self.table.continue_round(if is_background { usize::MAX } else { FEW });
        slabs.clone().for_each(Entry::release_slots);
        if !is_background {
            return drain(slabs, supply);
        }
        slabs.for_each(|slab| slab.hints().is_due.set(true));
        let now_ms = clock::now_ms();
        let is_ready = |slab: &Entry<'_>| {
            let is_idle =
                slab.hints().is_free() || slab.hints().quiet_ms(now_ms) >= BETWEEN_REQUESTS_MS;
            slab.hints().is_due.get() && (is_idle || !slab.lock().state.capacities.are_small())
        };
        drain(self.table.iter().filter(is_ready), supply);
    }

    /// Reads the hints of some slabs, and drains a few that are idle.
    pub(crate) fn drain_idle(&self, access: Access, supply: &Supply<'_>) {
        /// Reading this many costs about as much as the faults of one new segment.
        const LOOKED_AT: usize = 64;
        const NOTABLE_ROOM: usize = 32 << 10;
        let rseq_cpu = (access == Access::Rseq).then(rseq::current_cpu).flatten();
        let (mine, now_ms) = (self.table.current(rseq_cpu).map(|slab| slab.id), clock::now_ms());
        let mut idle = self.table.next(LOOKED_AT).filter(|slab| {
            let hints = slab.hints();
            Some(slab.id) != mine && hints.room.get() >= NOTABLE_ROOM && hints.is_idle(now_ms)
        });
        let chosen = [(); FEW].map(|()| idle.next()).into_iter().flatten();
        drain(chosen.clone(), supply);
        chosen.filter(|_| supply.may_discard).for_each(Entry::release_slots);
    }

    /// Gives back the pages that hold the stacks of slabs which have not been used since they were
    /// drained.
    pub(crate) fn release_slots(&self) {
        self.table.iter().for_each(Entry::release_slots);
    }

    /// In the child of a `fork`, releases the slabs of the threads that no longer exist.
    ///
    /// # Safety
    /// No other thread is alive, and this one can take the slabs' locks.
    pub(crate) unsafe fn break_claims(&self) {
        // SAFETY: the caller's promise.
        self.table.iter().for_each(|slab| unsafe { slab.lock().outlive_other_threads() });
    }

    pub(crate) fn usage(&self) -> impl Iterator<Item = SlabUsage> {
        self.table.iter().map(|slab| {
            let (locked, mut blocks) = (slab.lock(), [0; SizeClass::COUNT]);
            SizeClass::all().for_each(|class| blocks[class.index()] = locked.len(class) as u16);
            SlabUsage { cpu: locked.state.cpu, blocks, lock_waits: slab.lock_waits() }
        })
    }

    /// Estimates the memory that the slabs take: their headers, and the starter areas in use.
    pub(crate) fn metadata(&self) -> usize {
        let size = |slab: Entry<'_>| if slab.hints().room.get() == 0 { PAGE } else { 4 * PAGE };
        self.table.iter().map(size).sum()
    }
}

/// Empties these slabs. It recalls them all first, so that on the portable path one heavy fence is
/// enough. The iterator may yield different slabs the second time. A slab that is recalled but not
/// drained is emptied by its holder's next slow path.
fn drain<'a>(slabs: impl Iterator<Item = Entry<'a>> + Clone, supply: &Supply<'_>) {
    let needs_fence = slabs.clone().fold(false, |needed, slab| slab.lock().recall() | needed);
    let is_fenced = needs_fence && fence::heavy();
    // SAFETY: the fence came after all of this thread's recalls.
    slabs.for_each(|slab| unsafe { slab.lock().drain(is_fenced, supply) });
}

impl HasLocks for Cache {
    unsafe fn around_fork(&self, step: ForkStep) {
        // SAFETY: the caller's promise.
        unsafe { self.table.slabs.around_fork(step) };
    }
}
