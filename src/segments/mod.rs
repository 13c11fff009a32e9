//! The empty segments: a pool for each NUMA node, and the address space that the pools grow into.
//!
//! A pool's lock is never held across a system call. Between two locks, memory is held as a token.
//! If the process forks meanwhile, the child loses that run.

mod free_runs;
mod holes;
mod huge_pages;
mod moving;
mod pool;
mod release;
mod space;

use core::ops::RangeInclusive;

use crossbeam_utils::CachePadded;
pub(crate) use free_runs::FreeRuns;
pub(crate) use huge_pages::NewPages;
use huge_pages::Watch;
use pool::Pool;
use space::Space;
pub(crate) use space::is_plausible;

use crate::dimensions::MOST_NODES;
use crate::pages::{CleanRun, OwnedRun, Tag, dirty, map};
use crate::policy;
use crate::sync::{ForkStep, HasLocks, Lock, Relaxed};
use crate::units::{Extent, SEGMENT, align_up};

/// The number of a pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Node(usize);

impl Node {
    #[inline]
    pub(crate) fn new(number: usize) -> Self {
        Self(number % MOST_NODES)
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..MOST_NODES).map(Self)
    }
}

pub(crate) struct Segments {
    pub(crate) pools: [Lock<Pool>; MOST_NODES],
    /// The bytes of all the pools' dirty runs. Each part is written under its pool's lock.
    free: CachePadded<Relaxed<usize>>,
    /// The bytes of all the segments that are mapped.
    mapped: Relaxed<usize>,
    /// The bytes of the clean pages that have been taken since [`Self::take_growth`].
    growth: Relaxed<usize>,
    /// The bytes of all the new runs that were dense by their shape.
    dense: Relaxed<usize>,
    space: Space,
    watch: Lock<Watch>,
}

impl Segments {
    pub(crate) const fn new() -> Self {
        Self {
            pools: [const { Lock::new(Pool::new()) }; MOST_NODES],
            free: CachePadded::new(Relaxed::zero()),
            mapped: Relaxed::zero(),
            growth: Relaxed::zero(),
            dense: Relaxed::zero(),
            space: Space::new(),
            watch: Lock::new(Watch::new()),
        }
    }

    #[inline]
    pub(crate) fn free(&self) -> usize {
        self.free.get()
    }

    pub(crate) fn mapped(&self) -> usize {
        self.mapped.get()
    }

    /// By how much the heap has grown since the last call, because no dirty run would do.
    pub(crate) fn take_growth(&self) -> usize {
        self.growth.replace(0)
    }

    /// Counts the clean pages of a run that has just been taken.
    fn note_growth(&self, run: &OwnedRun) {
        self.growth.add(run.range().len() - dirty::count(run.range()));
    }

    #[inline]
    fn with_pool<T>(&self, node: Node, work: impl FnOnce(&mut Pool) -> T) -> T {
        let mut pool = self.pools[node.0 % MOST_NODES].lock();
        let before = pool.dirty.bytes();
        let result = work(&mut pool);
        if pool.dirty.bytes() != before {
            self.free.add(pool.dirty.bytes().wrapping_sub(before));
        }
        result
    }

    /// Frees a run that may have been written to.
    pub(crate) fn put_dirty(&self, node: Node, run: OwnedRun) {
        self.with_pool(node, |pool| pool.dirty.put(run));
    }

    /// Takes as many dirty bytes as `len` allows. It makes no system call. If it `fills_gaps`, it
    /// returns `None` where a clean gap is the better choice.
    pub(crate) fn take_dirty(
        &self,
        node: Node,
        len: RangeInclusive<usize>,
        align: usize,
        fills_gaps: bool,
    ) -> Option<OwnedRun> {
        let (least, most) = len.into_inner();
        (self.free() >= least).then_some(())?;
        self.with_pool(node, |pool| {
            if fills_gaps && pool.prefers_gap(least, align) {
                None
            } else {
                pool.dirty.take(least, most, align)
            }
        })
    }

    /// Takes `len` bytes that include clean pages, and maps more if it must.
    #[cold]
    pub(crate) fn take_clean(&self, node: Node, len: usize, align: usize) -> Option<OwnedRun> {
        self.find_or_map(node, len, align).inspect(|run| self.note_growth(run))
    }

    fn find_or_map(&self, node: Node, len: usize, align: usize) -> Option<OwnedRun> {
        let take = |pool: &mut Pool| pool.take_clean(len, align);
        if let Some(run) = self.with_pool(node, take) {
            return Some(run);
        }
        is_plausible(len.max(align)).then_some(())?;
        // Mapping what the longest dirty run lacks lets the block reuse that memory.
        let longest = |pool: &Pool| {
            let start = pool.dirty.longest()?.start;
            pool.missing_behind(start, align_up(start, align).checked_add(len)?)
        };
        let step = self.mapping_step(node);
        self.fill_gaps(node, longest, take)
            .or_else(|| self.add_space(node, self.space.map(len, step.max(len), align)?, take))
            // Under a limit on address space, a whole step may have left no room for the address
            // map's records.
            .or_else(|| self.add_space(node, self.space.map(len, len, align)?, take))
    }

    /// Takes the `len` bytes that follow one of the caller's runs, if they are free or unmapped.
    pub(crate) fn take_behind(&self, node: Node, end: usize, len: usize) -> Option<OwnedRun> {
        let take = |pool: &mut Pool| pool.take_from(end, len, SEGMENT);
        let missing = |pool: &Pool| pool.missing_behind(end, end.checked_add(len)?);
        self.with_pool(node, take)
            .or_else(|| is_plausible(len).then(|| self.fill_gaps(node, missing, take))?)
            .inspect(|run| self.note_growth(run))
    }

    /// The same, if they are dirty.
    pub(crate) fn take_dirty_behind(&self, node: Node, end: usize, len: usize) -> Option<OwnedRun> {
        self.with_pool(node, |pool| {
            let whole = pool.dirty.starting_at(end).filter(|whole| whole.len() >= len)?;
            Some(pool.dirty.carve(whole, Extent::new(end, len)))
        })
    }

    /// Maps what is `missing`, for as long as that succeeds and `take` does not.
    fn fill_gaps(
        &self,
        node: Node,
        missing: impl Fn(&Pool) -> Option<Extent>,
        take: impl Fn(&mut Pool) -> Option<OwnedRun>,
    ) -> Option<OwnedRun> {
        /// A bound, in case the system keeps refusing the address map's records.
        const MOST_GAPS: usize = 8;
        let next = || {
            self.space.map_at(self.with_pool(node, |pool| missing(pool))?, self.mapping_step(node))
        };
        core::iter::from_fn(next).take(MOST_GAPS).find_map(|new| self.add_space(node, new, &take))
    }

    fn mapping_step(&self, node: Node) -> usize {
        let unused = self.with_pool(node, |pool| pool.dirty.bytes() + pool.clean.bytes());
        policy::mapping_step(self.mapped().saturating_sub(unused))
    }

    /// Adds a new mapping to a pool, and calls `take` before any other thread can use it.
    fn add_space(
        &self,
        node: Node,
        new: CleanRun,
        take: impl FnOnce(&mut Pool) -> Option<OwnedRun>,
    ) -> Option<OwnedRun> {
        let new = new.into_run();
        if map::cover(new.range()).is_none() {
            // If the system refuses this too, the addresses are lost, but they hold no memory.
            _ = self.space.unmap(new);
            return None;
        }
        map::set_tags(&new, Tag::Free);
        self.mapped.add(new.range().len());
        self.with_pool(node, |pool| {
            pool.clean.put(new);
            take(pool)
        })
    }
}

impl HasLocks for Segments {
    unsafe fn around_fork(&self, step: ForkStep) {
        let locks =
            self.pools.iter().map(Lock::raw).chain([self.space.raw_lock(), self.watch.raw()]);
        // SAFETY: the caller's promise.
        locks.for_each(|lock| unsafe { lock.around_fork(step) });
    }
}
