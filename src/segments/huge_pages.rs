//! Putting new memory on huge pages, where `policy` says so.

use super::{Node, Segments};
use crate::pages::{LEDGER, OwnedRun, backing, dirty, map};
use crate::policy::{self, Density, EVIDENCE_PERIOD, Epoch, Evidence, PageSize, Totals, Usage};
use crate::settings::Switch;
use crate::sys::{Backing, memory};
use crate::units::{Extent, HUGE_PAGE, SEGMENT, align_up};

/// Each huge page that differs from its neighbours is a mapping of its own, and Linux allows a
/// process 65,530 of those. This many (32 GiB) can make half of that at worst.
const MOST_HUGE_PAGES: usize = 16 << 10;

/// The end of a span or a block, which nothing has touched yet.
#[derive(Clone, Copy)]
pub(crate) struct NewPages {
    pub(crate) range: Extent,
    /// The end of the caller's run, which holds them.
    pub(crate) run_end: usize,
    pub(crate) density: Density,
    pub(crate) setting: Switch,
    pub(crate) hard_limit: usize,
    pub(crate) now: Epoch,
}

pub(super) struct Watch {
    evidence: Evidence,
    /// All that has ever been put on huge pages, in bytes. It wraps.
    on_huge_pages: usize,
}

impl Watch {
    pub(super) const fn new() -> Self {
        Self { evidence: Evidence::new(), on_huge_pages: 0 }
    }
}

impl Segments {
    /// Decides for each huge page that begins in the new pages.
    pub(crate) fn consider_huge_pages(&self, node: Node, new: NewPages) {
        // Nothing else would decide for one that begins in the little that the run has left over.
        let end = new.run_end.min(new.range.end + 2 * SEGMENT);
        let candidates = Extent { end: align_up(end, HUGE_PAGE), ..new.range }.inner(HUGE_PAGE);
        let is_possible = memory::HAS_HUGE_PAGES
            && backing::HUGE_PAGES.get() + candidates.len() / HUGE_PAGE <= MOST_HUGE_PAGES;
        if new.density == Density::Dense {
            self.dense.add_within(new.range.len(), usize::MAX);
        }
        if candidates.is_empty() || !is_possible || new.setting == Switch::Off {
            return;
        }
        // The program has had no chance to write to the new pages.
        let pending = dirty::count(new.range.outer(memory::page_size()));
        let committed = LEDGER.committed.get().saturating_sub(pending);
        let usage = Usage { committed, free: self.free(), limit: usize::MAX };
        let size = policy::page_size(new.density, new.range.len(), usage, self.dense.get());
        if new.setting == Switch::On || size == PageSize::Huge {
            self.use_huge_pages(node, candidates, new);
        } else if size == PageSize::ByEvidence && self.is_written_densely(committed, pending) {
            for start in candidates.each(EVIDENCE_PERIOD) {
                let chosen = Extent::new(start, EVIDENCE_PERIOD - HUGE_PAGE).overlap(candidates);
                self.use_huge_pages(node, chosen, new);
            }
        }
    }

    fn is_written_densely(&self, committed: usize, pending: usize) -> bool {
        let Some(paging) = memory::paging() else { return false };
        let watch = &mut *self.watch.lock();
        watch.evidence.is_dense(Totals {
            handed_out: LEDGER.grown.get().wrapping_sub(pending).wrapping_sub(watch.on_huge_pages),
            faulted: paging.faults.wrapping_mul(memory::page_size()),
            committed,
            on_huge_pages: backing::HUGE_PAGES.get() * HUGE_PAGE,
            peak_rss: paging.peak_rss,
        })
    }

    /// All of a huge page comes into memory at once. So the last one is used only if the part of it
    /// behind the caller's run is clean and free, and that part then becomes a dirty run.
    fn use_huge_pages(&self, node: Node, mut chosen: Extent, new: NewPages) {
        let behind = Extent { start: new.run_end, end: chosen.end };
        let rest = if behind.is_empty() { None } else { self.take_clean_part(node, behind) };
        if rest.is_none() {
            chosen = Extent { end: chosen.end.min(new.run_end), ..chosen }.inner(HUGE_PAGE);
        }
        let is_huge = !chosen.is_empty() && dirty::commit(chosen, new.hard_limit).is_some();
        if is_huge {
            backing::advise(chosen, Backing::HugePages);
            let watch = &mut *self.watch.lock();
            watch.on_huge_pages = watch.on_huge_pages.wrapping_add(chosen.len());
        }
        if let Some(rest) = rest {
            self.growth.add(rest.range().len());
            map::set_freed_in(&rest, new.now.0);
            self.with_pool(node, |pool| {
                if is_huge { &mut pool.dirty } else { &mut pool.clean }.put(rest)
            });
        }
    }

    fn take_clean_part(&self, node: Node, part: Extent) -> Option<OwnedRun> {
        self.with_pool(node, |pool| {
            let whole = pool.clean.starting_at(part.start).filter(|whole| whole.end >= part.end)?;
            Some(pool.clean.carve(whole, part))
        })
    }
}
