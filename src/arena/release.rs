//! Giving the arenas' free memory back to the system, a step at a time.
//!
//! Each step takes ownership of a span's idle pages under its bin's lock, makes the system calls
//! with no lock held, and then takes the lock again. If the process forks in between, the child
//! cannot use that span's free slots.

use super::bin::Bin;
use super::supply::Supply;
use crate::policy::{self, Budget};
use crate::size_class::SizeClass;
use crate::units::StripeId;

/// Which spans a sweep covers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bins {
    /// Those that have been left alone for the decay time.
    Decayed,
    /// Those of the bins that are half empty.
    HalfEmpty,
    All,
}

impl Supply<'_> {
    /// Passes every stripe's spare runs on to the pools, from where they can go back.
    pub(crate) fn gather_spare_runs(&self) {
        self.arenas
            .hints
            .has_spare
            .starting_at(0)
            .for_each(|index| self.pass_on_spare(StripeId::new(index)));
    }

    /// Gives back free runs, the longest first.
    pub(crate) fn release_runs(&self, budget: &mut Budget) {
        if budget.room() > self.arenas.segments.free() {
            self.gather_spare_runs();
        }
        self.arenas.segments.release_longest(budget);
    }

    /// Gives back the pages between live blocks in the bins of one class.
    pub(crate) fn sweep(&self, class: SizeClass, bins: Bins, budget: &mut Budget) {
        let each = |owner| self.sweep_bin(owner, class, bins, budget);
        if bins == Bins::HalfEmpty {
            self.arenas.hints.has_slots[class.index()]
                .starting_at(0)
                .map(StripeId::new)
                .for_each(each);
        } else {
            self.arenas.stripe_ids().for_each(each);
        }
        #[cfg(feature = "heaps")]
        self.sweep_privates(
            class,
            bins == Bins::HalfEmpty,
            |bin| self.is_due(bin, class, bins),
            budget,
        );
    }

    fn is_due(&self, bin: &Bin, class: SizeClass, bins: Bins) -> bool {
        let (free, used) = bin.free_and_used(class.geometry());
        bin.oldest_unswept().is_some_and(|then| match bins {
            Bins::Decayed => self.now.has_outlasted(then),
            Bins::HalfEmpty => policy::is_half_empty(free, used),
            Bins::All => true,
        })
    }

    fn sweep_bin(&self, owner: StripeId, class: SizeClass, bins: Bins, budget: &mut Budget) {
        let is_due = |bin: &Bin| {
            self.renew_hint(bin, owner, class);
            self.is_due(bin, class, bins)
        };
        // No more spans than the bin has at first, so that the loop ends under any load.
        let mut left = usize::MAX;
        while left != 0 && budget.room() != 0 {
            budget.spend(Budget::VISIT);
            let started = self.with_bin(owner, class, |bin, emptied| {
                left = left.min(bin.spans).saturating_sub(1);
                is_due(bin).then(|| bin.start_sweep(self.now, emptied))
            });
            let Some(started) = started else { return };
            if let Some(swept) = started.map(|sweep| sweep.discard(budget)) {
                let finish =
                    |bin: &mut Bin, emptied: &mut _| bin.finish_sweep(swept, self.now, emptied);
                budget.note_returned(self.with_bin(owner, class, finish));
            }
        }
    }

    /// Whether there is memory that may yet decay.
    pub(crate) fn has_free_memory(&self) -> bool {
        #[cfg(feature = "heaps")]
        if self.arenas.privates.has_unswept() {
            return true;
        }
        self.arenas.segments.free() != 0
            || self.arenas.stripes.iter().any(|(_, stripe)| {
                let has_spare = stripe.runs.lock().spare_bytes() != 0;
                has_spare
                    || SizeClass::all()
                        .any(|class| stripe.bin(class).lock().oldest_unswept().is_some())
            })
    }
}
