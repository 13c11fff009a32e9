//! The empty segments of one NUMA node. Nothing here takes a lock or calls the system.
//!
//! Dirty runs, which may be in memory, and clean ones, which read as zeroes, are kept apart, so
//! that memory which is already there is used first.

use super::free_runs::FreeRuns;
use crate::pages::map::REGION;
use crate::pages::{CleanRun, OwnedRun, Segment, Tag};
use crate::policy::{self, Budget, Epoch};
use crate::units::{Extent, HUGE_PAGE, SEGMENT, align_down, align_up};

pub(crate) struct Pool {
    pub(crate) dirty: FreeRuns,
    pub(crate) clean: FreeRuns,
}

fn is_unmapped(address: usize) -> bool {
    Segment::find(address).is_none_or(|segment| segment.tag() == Tag::Unmapped)
}

impl Pool {
    pub(super) const fn new() -> Self {
        Self { dirty: FreeRuns::new(), clean: FreeRuns::new() }
    }

    /// Whether a request should take a clean gap, although a dirty run would do.
    pub(super) fn prefers_gap(&self, len: usize, align: usize) -> bool {
        let gap = || self.clean.find(len, align).map(Extent::len);
        self.dirty.find(len, align).is_some_and(|run| policy::spares_dirty_run(run.len(), gap))
    }

    /// Takes segments that include clean ones. It starts in a dirty run that is too short by itself
    /// if it can: the longest one, or else the one just before a clean run that is long enough.
    pub(super) fn take_clean(&mut self, len: usize, align: usize) -> Option<OwnedRun> {
        let is_short = |run: &Extent| run.len() < len;
        let longest = self.dirty.longest().filter(is_short);
        longest.and_then(|run| self.take_from(run.start, len, align)).or_else(|| {
            let clean = self.clean.find(len, align)?;
            let first = self.dirty.ending_at(clean.start).filter(is_short).unwrap_or(clean);
            self.take_from(first.start, len, align)
        })
    }

    /// Takes the first aligned segments from the boundary between runs at `start`, if they are free.
    pub(super) fn take_from(&mut self, start: usize, len: usize, align: usize) -> Option<OwnedRun> {
        let first = align_up(start, align);
        let range = Extent { start: first, end: first.checked_add(len)? };
        if first < start || self.free_until(start, range.end) < range.end {
            return None;
        }
        let mut reached = start;
        while reached < range.end {
            let mut sets = [&mut self.dirty, &mut self.clean].into_iter();
            let (whole, set) = sets.find_map(|set| Some((set.starting_at(reached)?, set)))?;
            if !whole.overlap(range).is_empty() {
                _ = set.carve(whole, whole.overlap(range));
            }
            reached = whole.end;
        }
        // SAFETY: each part of it has just been carved out.
        Some(unsafe { OwnedRun::new(range) })
    }

    /// How far free runs reach from the boundary at `start`. It looks no further than `end`.
    fn free_until(&self, mut start: usize, end: usize) -> usize {
        while start < end
            && let Some(run) = self.dirty.starting_at(start).or(self.clean.starting_at(start))
        {
            start = run.end;
        }
        start
    }

    /// The next addresses that would have to be mapped for free runs to reach from the boundary at
    /// `start` up to `end`. `None` if anything that is in use lies in the way.
    pub(super) fn missing_behind(&self, start: usize, end: usize) -> Option<Extent> {
        let rest = Extent { start: self.free_until(start, end), end };
        let known = rest.each(REGION).filter(|&start| Segment::find(start).is_some());
        let segments = known.flat_map(|start| {
            Extent { start, end: start.saturating_add(REGION) }.overlap(rest).each(SEGMENT)
        });
        let mut ours = segments.filter(|&at| !is_unmapped(at)).peekable();
        let missing = Extent { end: ours.peek().copied().unwrap_or(end), ..rest };
        (!missing.is_empty() && ours.all(|at| Segment::of(at).tag() == Tag::Free))
            .then_some(missing)
    }

    /// Takes about `bytes` of the longest dirty run, to be given back. They come from its end, since
    /// runs are cut from the front. No huge page is split unless the run has no whole one.
    pub(super) fn withdraw(&mut self, bytes: usize) -> Option<OwnedRun> {
        let whole = self.dirty.longest()?;
        let inner = whole.inner(HUGE_PAGE);
        let start = align_down(inner.end.saturating_sub(bytes), HUGE_PAGE).max(inner.start);
        let is_all = inner.is_empty() || bytes >= whole.len();
        Some(self.dirty.carve(whole, if is_all { whole } else { Extent { start, ..inner } }))
    }

    /// Continues the walk over the dirty runs, and takes the next segments that have decayed. `None`
    /// at the end of the walk or the budget.
    pub(super) fn next_decayed(&mut self, now: Epoch, budget: &mut Budget) -> Option<OwnedRun> {
        let has_decayed = |&at: &usize| now.has_outlasted(Epoch(Segment::of(at).freed_in().get()));
        while budget.room() != 0 {
            let (whole, most) = (self.dirty.step()?, budget.room());
            budget.spend(Budget::VISIT);
            let mut segments = whole.each(SEGMENT).rev();
            let Some(last) = segments.find(has_decayed) else { continue };
            // Where the budget limits the length, the cut splits no huge page.
            let lowest = align_down(last.saturating_sub(most), HUGE_PAGE);
            let start =
                segments.take_while(|at| *at >= lowest && has_decayed(at)).last().unwrap_or(last);
            let run = self.dirty.carve(whole, Extent { start, end: last + SEGMENT });
            self.dirty.revisit(Extent { end: start, ..whole });
            return Some(run);
        }
        None
    }

    /// Gives up the part of a clean run that is worth unmapping: all of it if none of ours is next
    /// to it, and otherwise at least `shortest` bytes. Where it borders on ours, the cut stops at a
    /// huge page's boundary, because the address map's memory is given back in that unit.
    pub(super) fn cut_hole(&mut self, clean: Extent, shortest: usize) -> Option<CleanRun> {
        let inner = clean.inner(shortest.min(HUGE_PAGE));
        let (is_first, is_last) =
            (is_unmapped(clean.start.wrapping_sub(SEGMENT)), is_unmapped(clean.end));
        let hole = Extent {
            start: if is_first { clean.start } else { inner.start },
            end: if is_last { clean.end } else { inner.end },
        };
        let is_worth_it = is_first && is_last || hole.len() >= shortest;
        // SAFETY: it was among the clean runs.
        is_worth_it.then(|| unsafe { CleanRun::new(self.clean.carve(clean, hole)) })
    }
}
