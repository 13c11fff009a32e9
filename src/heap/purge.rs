//! Giving all free memory back at once, when the program asks for it or memory has run out.

use super::state::Heap;
use crate::arena::Bins;
use crate::policy::{Budget, Looping};
use crate::size_class::SizeClass;

impl Heap {
    /// Gives back all free memory now.
    pub(crate) fn purge(&self) {
        self.purge_and(|| self.arenas.segments.unmap_clean_runs(false));
    }

    /// Gives back all free memory and unmaps it too, since address space may be what has run out.
    #[cold]
    pub(crate) fn make_room(&self) {
        self.purge_and(|| self.arenas.segments.unmap_clean_runs(true));
    }

    fn purge_and(&self, then: impl FnOnce()) {
        let (_turn, supply, mut budget) = (self.turn.lock(), self.supply(), Budget::UNLIMITED);
        self.cache.drain(&supply);
        self.cache.release_slots();
        #[cfg(feature = "heaps")]
        supply.drain_stashes();
        self.arenas.hints.have_bins_taken_back.set_if_changed(false);
        SizeClass::all().for_each(|class| supply.sweep(class, Bins::All, &mut budget));
        supply.release_runs(&mut budget);
        self.signals.pass.set_if_changed(0);
        self.change_looping(|_| Looping::No);
        self.note_pressure();
        self.migrations.forget();
        then();
    }

    /// C's `malloc_trim`. Returns whether any memory went back.
    ///
    /// Some programs call it after every request, and emptying the caches would cost the next one
    /// all its hits. So that is done only if they are large, or have overflowed into the bins.
    #[allow(dead_code, reason = "C asks")]
    pub(crate) fn purge_if_worthwhile(&self) -> bool {
        const LARGE_CACHES: usize = 2 << 20;
        let before = self.committed();
        if self.arenas.hints.have_bins_taken_back.get() || self.cache.room() >= LARGE_CACHES {
            self.purge();
        } else {
            self.supply().release_runs(&mut { Budget::UNLIMITED });
        }
        self.committed() < before
    }
}
