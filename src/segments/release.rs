//! Giving the pools' memory and addresses back to the system.

use super::{Node, Segments};
use crate::dimensions::MOST_HOLES;
use crate::pages::{LEDGER, OwnedRun, Tag, backing, dirty, map};
use crate::policy::{self, Budget, Epoch};
use crate::sys::memory;
use crate::units::SEGMENT;

impl Segments {
    /// Gives back dirty runs, the longest first.
    pub(crate) fn release_longest(&self, budget: &mut Budget) {
        for node in Node::all() {
            // No more than is free now, so that the loop ends however much other threads free.
            let mut left = self.free();
            while left != 0
                && budget.room() != 0
                && let Some(run) = self.with_pool(node, |pool| pool.withdraw(budget.room()))
            {
                let len = run.range().len();
                left = if self.release(node, run, budget) { left.saturating_sub(len) } else { 0 };
            }
        }
    }

    /// Begins the walk that [`Self::release_decayed`] continues. One thread at a time calls these.
    pub(crate) fn start_decay(&self) {
        Node::all().for_each(|node| self.with_pool(node, |pool| pool.dirty.start_walk()));
    }

    /// Gives back the dirty segments that have been free for the decay time.
    pub(crate) fn release_decayed(&self, now: Epoch, budget: &mut Budget) {
        for node in Node::all() {
            while let Some(run) = self.with_pool(node, |pool| pool.next_decayed(now, budget)) {
                // If the system refuses the run, this keeps the walk from coming back to it.
                map::set_freed_in(&run, now.0);
                self.release(node, run, budget);
            }
        }
    }

    /// Unmaps the clean runs that are worth it, or all of them if addresses may have `run_out`.
    pub(crate) fn unmap_clean_runs(&self, run_out: bool) {
        for node in Node::all() {
            self.with_pool(node, |pool| pool.clean.start_walk());
            while let Some(hole) = self.with_pool(node, |pool| {
                let shortest =
                    if run_out && self.may_make_a_hole() { SEGMENT } else { self.shortest_hole() };
                pool.clean.step().map(|clean| pool.cut_hole(clean, shortest))
            }) {
                if hole.is_some_and(|hole| !self.unmap_clean(node, hole.into_run())) {
                    break;
                }
            }
        }
    }

    fn shortest_hole(&self) -> usize {
        if memory::UNMAPS_PARTS { policy::shortest_hole(self.space.holes()) } else { usize::MAX }
    }

    fn may_make_a_hole(&self) -> bool {
        memory::UNMAPS_PARTS && self.space.holes() < MOST_HOLES
    }

    /// Gives back a run that has left the dirty lists, or else returns it to them.
    pub(crate) fn release(&self, node: Node, run: OwnedRun, budget: &mut Budget) -> bool {
        self.try_release(node, run, budget).map_err(|run| self.put_dirty(node, run)).is_ok()
    }

    fn try_release(&self, node: Node, run: OwnedRun, budget: &mut Budget) -> Result<(), OwnedRun> {
        let bytes = dirty::count(run.range());
        match backing::decommit(run, budget) {
            Ok(clean) => {
                let hole = self.with_pool(node, |pool| {
                    let merged = pool.clean.put(clean.into_run());
                    pool.cut_hole(merged, self.shortest_hole())
                });
                if let Some(hole) = hole {
                    budget.spend(4 * Budget::CALL);
                    self.unmap_clean(node, hole.into_run());
                }
            }
            // The system will not discard a run with a locked page in it, but it will unmap one.
            Err(run) if self.may_make_a_hole() => self.unmap_dirty(run)?,
            Err(run) => return Err(run),
        }
        budget.note_returned(bytes);
        Ok(())
    }

    fn unmap_clean(&self, node: Node, run: OwnedRun) -> bool {
        self.unmap(run).map_err(|run| self.with_pool(node, |pool| pool.clean.put(run))).is_ok()
    }

    fn unmap_dirty(&self, run: OwnedRun) -> Result<(), OwnedRun> {
        let (range, bytes) = (run.range(), dirty::count(run.range()));
        let result = self.unmap(run);
        LEDGER.note_returned(bytes);
        // Which of its pages were dirty has been forgotten.
        result.inspect_err(|_| _ = dirty::commit(range, usize::MAX))
    }

    fn unmap(&self, run: OwnedRun) -> Result<(), OwnedRun> {
        let len = run.range().len();
        backing::forget(&run);
        self.space.unmap(run).inspect_err(|run| map::set_tags(run, Tag::Free))?;
        self.mapped.subtract(len);
        Ok(())
    }
}
