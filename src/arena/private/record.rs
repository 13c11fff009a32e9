//! The record of a private arena: its bins and its accounts, behind one lock.

use core::cell::UnsafeCell;

use crossbeam_utils::CachePadded;

use super::front::Front;
use super::stash::{HeldStash, Stash, Stashes};
use crate::arena::bin::{Bin, Emptied};
use crate::pages::members::{Members, PrivateId};
use crate::policy;
use crate::size_class::SizeClass;
use crate::sync::atomic::{AtomicUsize, Ordering};
use crate::sync::{BitSet, ForkStep, Guard, Guarded, HasLocks, Lock, Zeroed};

/// The records of some arenas. The bins of one class lie together, so an arena pays a cache line
/// for each class that it uses, and not the two pages that all its bins would take.
#[repr(C)]
pub(crate) struct Group {
    /// For each class, the arenas whose bin has a span to sweep, and those whose bin is half empty.
    pub(super) unswept: [BitSet<1>; SizeClass::COUNT],
    pub(super) half_empty: [BitSet<1>; SizeClass::COUNT],
    heads: [Head; Self::LEN],
    bins: [[BinCell; Self::LEN]; SizeClass::COUNT],
}

impl Group {
    pub(super) const LEN: usize = crate::dimensions::PRIVATE_ARENAS_IN_GROUP;
}

// SAFETY: it is made of integers, null pointers, and locks that are open when zero.
unsafe impl Zeroed for Group {}

impl HasLocks for Group {
    unsafe fn around_fork(&self, step: ForkStep) {
        // SAFETY: the caller's promise.
        self.heads.iter().for_each(|head| unsafe { head.state.raw().around_fork(step) });
    }
}

#[repr(align(64))]
struct BinCell(UnsafeCell<Bin>);

// SAFETY: a bin is reached only through `Locked`, which holds its arena's lock.
unsafe impl Sync for BinCell {}

#[repr(align(128))]
struct Head {
    state: Lock<State>,
    front: CachePadded<Front>,
    handles: AtomicUsize,
    /// In the table's list of unused records, the number of the next, or 0.
    next_unused: Guarded<u32>,
}

pub(crate) struct State {
    /// The bytes of the blocks that the program or a stash holds.
    pub(crate) out: usize,
    /// The part of the budget that is promised to large blocks which are being allocated.
    pub(super) promised: usize,
    pub(super) budget: usize,
    peak: usize,
    /// Whether it has a handle, and whether it has yet to end.
    pub(super) is_held: bool,
    is_open: bool,
    /// A bit for each class whose bin has a span.
    classes: u128,
    pub(crate) spans: Members,
    pub(crate) large_blocks: Members,
    pub(crate) stashes: Stashes,
}

const _: () = assert!(SizeClass::COUNT <= u128::BITS as usize);

/// A private arena's record, which is never unmapped.
#[derive(Clone, Copy)]
pub(crate) struct Private<'a> {
    pub(super) group: &'a Group,
    pub(crate) id: PrivateId,
}

impl<'a> Private<'a> {
    /// Its place in its group.
    #[inline]
    fn index(self) -> usize {
        (self.id.0.get() as usize - 1) % Group::LEN
    }

    #[inline]
    fn head(self) -> &'a Head {
        &self.group.heads[self.index()]
    }

    #[inline(always)]
    pub(super) fn front(self) -> &'a Front {
        &self.head().front
    }

    /// Runs `work` on the stash of the arena's front, if this thread has it. The caller has a handle.
    #[inline(always)]
    pub(crate) fn with_front<T>(self, work: impl FnOnce(HeldStash<'static>) -> T) -> Option<T> {
        self.front().with(work)
    }

    pub(super) fn next_unused(self) -> &'a Guarded<u32> {
        &self.head().next_unused
    }

    #[inline]
    pub(crate) fn lock(self) -> Locked<'a> {
        let mut state = self.head().state.lock();
        // `out` changes only under the lock, so this sees every value that it has had.
        if state.out > state.peak {
            let stashed = state.stashes.iter().next().map_or(0, Stash::least_bytes);
            state.peak = state.peak.max(state.out.saturating_sub(stashed));
        }
        Locked { state, arena: self }
    }

    /// Begins an arena, with one handle, in an unused record.
    pub(super) fn open(self) {
        let state = &mut *self.lock().state;
        (state.peak, state.budget, state.is_held, state.is_open) = (0, usize::MAX, true, true);
        self.front().reset();
        // Relaxed: the handle reaches other threads by the program's own means.
        self.head().handles.store(1, Ordering::Relaxed);
    }

    /// The caller has a handle, and now has two.
    #[inline]
    pub(crate) fn add_handle(self) {
        // Relaxed: the count cannot reach zero while the caller's handle is in it.
        if self.head().handles.fetch_add(1, Ordering::Relaxed) > usize::MAX / 2 {
            // Only handles that are forgotten could come to so many.
            crate::sys::process::abort();
        }
    }

    /// Returns whether that was the last handle.
    ///
    /// # Safety
    /// The caller has a handle, and gives it up.
    #[inline]
    pub(crate) unsafe fn drop_handle(self) -> bool {
        // AcqRel: all that was done through any handle comes before the arena's end.
        self.head().handles.fetch_sub(1, Ordering::AcqRel) == 1
    }

    pub(crate) fn allocated(self) -> usize {
        self.lock().allocated()
    }

    pub(crate) fn peak(self) -> usize {
        self.lock().state.peak
    }

    pub(crate) fn set_budget(self, budget: usize) {
        let mut locked = self.lock();
        locked.state.budget = budget;
        if budget != usize::MAX {
            self.front().close();
        }
    }

    pub(crate) fn is_over_budget(self) -> bool {
        let locked = self.lock();
        locked.state.out > locked.state.budget && locked.allocated() > locked.state.budget
    }
}

/// Sole access to a private arena.
pub(crate) struct Locked<'a> {
    pub(crate) state: Guard<'a, State>,
    arena: Private<'a>,
}

impl Locked<'_> {
    /// The bytes that the program holds.
    fn allocated(&self) -> usize {
        self.state.out.saturating_sub(self.state.stashes.iter().map(Stash::bytes).sum())
    }

    /// Whether the budget has room for `bytes` more.
    #[inline]
    pub(super) fn admits(&self, bytes: usize) -> bool {
        let State { out, promised, budget, .. } = *self.state;
        let fits = |held: usize| held.saturating_add(promised).saturating_add(bytes) <= budget;
        bytes == 0 || fits(out) || fits(self.allocated())
    }

    /// Returns true once in an arena's life. The caller then hands the record to the table.
    #[inline]
    pub(super) fn end_if_empty(&mut self) -> bool {
        !self.state.is_held && self.state.out == 0 && core::mem::take(&mut self.state.is_open)
    }

    #[inline]
    pub(crate) fn bin(&mut self, class: SizeClass) -> &mut Bin {
        // SAFETY: this value holds the arena's lock, and is borrowed mutably.
        unsafe { &mut *self.arena.group.bins[class.index()][self.arena.index()].0.get() }
    }

    /// The classes whose bins have spans.
    pub(crate) fn classes(&self) -> impl Iterator<Item = SizeClass> + use<> {
        let mut bits = self.state.classes;
        core::iter::from_fn(move || {
            let class = SizeClass::from_index(bits.trailing_zeros() as usize)?;
            bits &= bits - 1;
            Some(class)
        })
    }

    /// Runs `work` on a bin, and brings the accounts and the hints up to date with it.
    #[inline]
    pub(super) fn change<T>(&mut self, class: SizeClass, work: impl FnOnce(&mut Bin) -> T) -> T {
        let (group, index, bin) = (self.arena.group, self.arena.index(), self.bin(class));
        let used_before = bin.used * class.size();
        let result = work(bin);
        let ((free, used), has_spans) = (bin.free_and_used(class.geometry()), bin.spans != 0);
        let is_unswept = bin.has_unswept();
        group.unswept[class.index()].set(index, is_unswept);
        group.half_empty[class.index()].set(index, is_unswept && policy::is_half_empty(free, used));
        let state = &mut *self.state;
        state.out = state.out + used - used_before;
        state.classes =
            state.classes & !(1 << class.index()) | u128::from(has_spans) << class.index();
        result
    }

    /// Gives up the spans that the bins have emptied.
    #[inline]
    pub(super) fn disown(&mut self, emptied: &Emptied) {
        emptied.spans().for_each(|span| self.state.spans.remove(span.range()));
    }
}
