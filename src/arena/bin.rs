//! A bin: the spans of one size class in one stripe. Caches are refilled from it.

use super::list::SpanList;
use crate::free_block::Batch;
use crate::pages::{OwnedRun, Span, Sweep, Swept, dirty};
use crate::policy::Epoch;
use crate::size_class::Geometry;
use crate::sys::message::{Misuse, fatal};
use crate::units::{SEGMENT, StripeId};

/// The state of a span in its bin. The first two have a list each, with the most recently active
/// span first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Blocks have been taken from it or returned to it since it was last swept.
    Active,
    /// It has no idle page left to give back.
    Swept,
    /// Its idle pages are on their way back to the system. Blocks may come back, but none goes out.
    Sweeping,
    Full,
}

impl Place {
    #[inline]
    pub(crate) fn of(span: Span) -> Self {
        [Self::Active, Self::Swept, Self::Sweeping, Self::Full]
            [usize::from(span.record().place.get()) % 4]
    }
}

/// When zeroed, a bin has no spans. Together with its lock it fills one cache line.
pub(crate) struct Bin {
    pub(crate) lists: [SpanList; 2],
    /// Its spans, full ones included, and the bytes of their dirty pages.
    pub(crate) spans: usize,
    pub(crate) dirty: usize,
    /// Its slots that are with a cache or with the program.
    pub(crate) used: usize,
    /// Blocks that were freed on a CPU of another arena. It wraps.
    pub(super) came_home: usize,
    /// The bytes freed to this bin since [`Self::has_taken_back`] last returned true.
    taken_back: usize,
}

/// Blocks from [`Bin::fill`].
pub(super) struct Filled {
    pub(super) count: usize,
    pub(super) are_zero: bool,
}

/// Spans that have become empty and left their bin.
#[must_use]
pub(super) struct Emptied(SpanList);

impl Emptied {
    pub(super) const fn new() -> Self {
        Self(SpanList::new())
    }

    #[cfg(feature = "heaps")]
    #[inline]
    pub(super) fn spans(&self) -> impl Iterator<Item = Span> {
        self.0.iter()
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<OwnedRun> {
        let span = self.0.first()?;
        self.0.remove(span);
        // SAFETY: it has left its bin, and now this list too.
        Some(unsafe { span.dissolve() })
    }
}

impl Bin {
    /// The bytes of its free slots, and of its used ones.
    #[inline]
    pub(super) fn free_and_used(&self, geometry: &Geometry) -> (usize, usize) {
        ((self.spans * geometry.slots() - self.used) * geometry.size(), self.used * geometry.size())
    }

    /// Whether a segment's worth of blocks has been freed to this bin. If so, the count restarts.
    #[inline]
    pub(super) fn has_taken_back(&mut self) -> bool {
        self.taken_back >= SEGMENT && core::mem::take(&mut self.taken_back) != 0
    }

    #[inline(always)]
    fn is_filed(span: Span, place: Place, now: Epoch) -> bool {
        span.record().place.get() == place as u8 && span.record().active_in.get() == now.0
    }

    /// Moves a span to the front of a list, or out of both.
    #[inline]
    fn file(&mut self, span: Span, to: Place, now: Epoch) {
        let (from, record) = (Place::of(span), span.record());
        if Self::is_filed(span, to, now) {
            return;
        }
        if let Some(list) = self.lists.get_mut(from as usize) {
            list.remove(span);
        }
        if let Some(list) = self.lists.get_mut(to as usize) {
            list.push_first(span);
        }
        record.place.set(to as u8);
        record.active_in.set(now.0);
    }

    /// Fills the start of `out` from the spans that the bin has, as far as the hard `limit` allows.
    #[inline]
    pub(super) fn fill(&mut self, out: &mut [usize], now: Epoch, limit: usize) -> Filled {
        let mut filled = Filled { count: 0, are_zero: true };
        while let Some(rest @ [_, ..]) = out.get_mut(filled.count..)
            && let Some(span) = self.lists.iter().find_map(SpanList::first)
            && let Some(taken) = span.take(rest, limit)
        {
            let is_full = span.used() == span.geometry().slots();
            self.file(span, if is_full { Place::Full } else { Place::Active }, now);
            filled.count += taken.blocks;
            filled.are_zero &= taken.are_zero;
            self.dirty += taken.dirtied;
        }
        self.used += filled.count;
        filled
    }

    /// Adds a span that has just been formatted for this bin.
    pub(super) fn add_span(&mut self, span: Span, now: Epoch) {
        span.record().place.set(Place::Full as u8);
        self.file(span, Place::Active, now);
        self.spans += 1;
        self.dirty += dirty::count(span.range());
    }

    /// Frees the blocks that belong to this bin, which is `owner`'s, and returns the others. The
    /// first block must be one of this bin's.
    #[inline]
    pub(super) fn take_back<'a>(
        &mut self,
        blocks: Batch<'a>,
        owner: StripeId,
        now: Epoch,
        emptied: &mut Emptied,
    ) -> Batch<'a> {
        let (class, blocks) = (blocks.class(), blocks.into_addresses());
        let (mut seen, mut others) = (0, 0);
        while let Some(rest @ &[block, ..]) = blocks.get(seen..) {
            if let Some(span) = Span::of_bin(block, owner, class) {
                // SAFETY: the token showed that the blocks are free.
                seen += unsafe { span.release(rest) };
                let is_in_place = span.used() != 0 && Self::is_filed(span, Place::Active, now);
                if !is_in_place && Place::of(span) != Place::Sweeping {
                    self.refile(span, now, emptied);
                }
            } else if seen == 0 {
                // Its span went away while we waited for the lock, so the block was not live.
                fatal(Misuse::DoubleFree, block);
            } else if let Some(slot) = blocks.get_mut(others) {
                *slot = block;
                (seen, others) = (seen + 1, others + 1);
            }
        }
        self.used -= seen - others;
        self.taken_back = self.taken_back.saturating_add((seen - others) * class.size());
        // SAFETY: these are the rest of the token's blocks.
        unsafe { Batch::new(blocks.get_mut(..others).unwrap_or_default(), class) }
    }

    /// Frees all the slots of one of its spans.
    ///
    /// # Safety
    /// Nobody uses or holds them any more.
    #[cfg(feature = "heaps")]
    pub(super) unsafe fn take_back_all(&mut self, span: Span, now: Epoch, emptied: &mut Emptied) {
        self.used -= span.used();
        // SAFETY: the caller's promise.
        unsafe { span.release_all() };
        if Place::of(span) != Place::Sweeping {
            self.refile(span, now, emptied);
        }
    }

    /// Puts a span where it belongs, now that blocks have come back to it.
    #[inline(never)]
    fn refile(&mut self, span: Span, now: Epoch, emptied: &mut Emptied) {
        if span.used() != 0 {
            return self.file(span, Place::Active, now);
        }
        self.file(span, Place::Full, now);
        self.spans -= 1;
        self.dirty -= dirty::count(span.range());
        emptied.0.push_first(span);
    }

    fn active(&self) -> &SpanList {
        &self.lists[Place::Active as usize]
    }

    #[cfg(feature = "heaps")]
    #[inline]
    pub(super) fn has_unswept(&self) -> bool {
        !self.active().is_empty()
    }

    /// The epoch in which the span that would be swept next was last active.
    pub(super) fn oldest_unswept(&self) -> Option<Epoch> {
        self.active().last().map(|span| Epoch(span.record().active_in.get()))
    }

    /// Estimates how many bytes a sweep of every span would give back. It examines the first few,
    /// and assumes that the rest are like them.
    pub(super) fn idle_bytes(&self, geometry: &Geometry) -> usize {
        const SAMPLED: usize = 32;
        let (mut count, mut idle, mut unused) = (0, 0, 0);
        for span in self.active().iter().take(SAMPLED) {
            (count, idle) = (count + 1, idle + Sweep::estimate(span));
            unused += dirty::count(span.range()) - span.used() * geometry.size();
        }
        let all_unused =
            if count < SAMPLED { unused } else { self.dirty - self.used * geometry.size() };
        (idle as u64 * all_unused as u64 / unused.max(1) as u64) as usize
    }

    /// Starts to sweep the least recently active span. `None` if that has no idle page.
    pub(super) fn start_sweep(&mut self, now: Epoch, emptied: &mut Emptied) -> Option<Sweep> {
        let span = self.active().last()?;
        // The hard limit may have refused a new span its first block.
        if span.used() == 0 {
            self.refile(span, now, emptied);
            return None;
        }
        // SAFETY: while a span is `Sweeping`, no slot is taken from it and it is not dissolved.
        let sweep = unsafe { Sweep::start(span) };
        self.file(span, if sweep.is_some() { Place::Sweeping } else { Place::Swept }, now);
        sweep
    }

    /// Ends a sweep that this bin started, and returns the bytes that went back.
    pub(super) fn finish_sweep(
        &mut self,
        swept: Swept,
        now: Epoch,
        emptied: &mut Emptied,
    ) -> usize {
        let (span, used_before, returned) = swept.finish();
        self.dirty -= returned;
        if span.used() == used_before {
            self.file(span, Place::Swept, now);
        } else {
            self.refile(span, now, emptied);
        }
        returned
    }
}
