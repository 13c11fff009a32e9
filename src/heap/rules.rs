//! Applying the rules for growth, for freeing and for the soft limit, at the end of a slow path.
//!
//! Each reads the counters, asks `policy` how much should go back, and has the arenas do that.

use super::state::Heap;
use crate::arena::{Bins, Supply};
use crate::pages::{LEDGER, prefault};
use crate::policy::{self, Budget, Epoch, GROWTH_STEP, Looping};
use crate::settings::{Decay, Switch};
use crate::size_class::SizeClass;
use crate::units::{SEGMENT, StripeId};

impl Heap {
    #[inline]
    pub(super) fn after_allocating(&self) {
        if LEDGER.grown.get().wrapping_sub(self.progress.settled.get()) >= GROWTH_STEP {
            self.after_growth();
        }
    }

    #[cold]
    fn after_growth(&self) {
        let (total, supply) = (LEDGER.grown.get(), self.supply());
        // Another thread may have settled a later total meanwhile.
        let grown = total
            .wrapping_sub(self.progress.settled.replace(total))
            .cast_signed()
            .max(0)
            .cast_unsigned();
        self.consider_thread(self.committed().saturating_sub(grown));
        let new = self.arenas.segments.take_growth();
        if new != 0 && supply.may_discard {
            self.change_looping(Looping::after_growth);
            supply.release_runs(&mut policy::runs_after_growth(self.usage(), new));
            self.sweep(
                Bins::HalfEmpty,
                &mut policy::sweep_after_growth(self.usage(), new),
                &supply,
            );
        }
        self.mind_the_limit(grown, &supply);
        if supply.prefaults() && !self.progress.has_prefaulted.replace(true) {
            self.prefault(&supply);
        }
    }

    /// Brings in the heap's own tables, this thread's cache, and the stripes that it may move to.
    fn prefault(&self, supply: &Supply<'_>) {
        prefault::record(self);
        prefault::first_spans();
        let stripes = 0..supply.settings.heap_count * StripeId::PER_ARENA;
        stripes
            .filter_map(|index| self.arenas.stripes.get_or_make(index))
            .for_each(prefault::record);
        self.access().inspect(|&access| self.cache.prefault(access, supply));
    }

    /// A block of `size` bytes has just been freed by a slow path.
    #[inline]
    pub(super) fn after_freeing(&self, size: usize) {
        let (signals, decay) = (&self.signals, self.settings.decay());
        if decay == Decay::AfterMs(0) || size >= !signals.returned_from.get() {
            self.release_runs(Budget::UNLIMITED);
        } else if signals.most_free.get() != 0 {
            self.release_runs(policy::runs_over_cap(self.usage(), !signals.most_free.get()));
        }
        if decay != Decay::Never && !signals.has_background_thread.get() {
            let budget = policy::runs_after_freeing(self.usage());
            if budget.room() != 0 {
                self.give_back_unless_looping(budget);
            }
        }
        if self.is_under_pressure() {
            // A cache sends back about a segment's worth of blocks at once.
            self.mind_the_limit(size.max(SEGMENT), &self.supply());
        }
    }

    #[cold]
    fn release_runs(&self, mut budget: Budget) {
        self.supply().release_runs(&mut budget);
    }

    #[cold]
    fn give_back_unless_looping(&self, mut budget: Budget) {
        let supply = self.supply();
        if !matches!(self.change_looping(|it| it.after_excess(supply.now)), Looping::Yes(_)) {
            // A single block in a cache that the thread has left may be all that keeps a span.
            self.drain_idle_caches(&supply);
            supply.release_runs(&mut budget);
        }
    }

    /// Tries to come under the soft limit, now that the program has grown or freed `handled` bytes.
    #[cold]
    fn mind_the_limit(&self, handled: usize, supply: &Supply<'_>) {
        let (usage, rested) = (self.usage(), &self.progress.rested);
        if self.is_under_pressure()
            && rested.add(handled).saturating_add(handled) < policy::rest_under_pressure(usage)
        {
            return;
        }
        let mut budget = policy::over_limit(usage, handled.max(rested.get()));
        rested.set_if_changed(0);
        supply.release_runs(&mut budget);
        self.sweep(Bins::All, &mut budget, supply);
        self.note_pressure();
    }

    pub(super) fn note_pressure(&self) {
        self.signals.has_pressure.set_if_changed(self.committed() > self.settings.limit());
    }

    /// The classes take turns, or one whose spans keep changing would use up every budget.
    fn sweep(&self, bins: Bins, budget: &mut Budget, supply: &Supply<'_>) {
        let first = self.progress.swept_class.get() + 1;
        let indices = (first..first + SizeClass::COUNT).map(|index| index % SizeClass::COUNT);
        for class in indices.filter_map(SizeClass::from_index) {
            if budget.room() == 0 {
                return;
            }
            supply.sweep(class, bins, budget);
            if budget.room() == 0 {
                self.progress.swept_class.set(class.index());
            }
        }
    }

    pub(super) fn drain_idle_caches(&self, supply: &Supply<'_>) {
        if let Some(access) = self.access() {
            self.cache.drain_idle(access, supply);
        }
    }

    pub(super) fn change_looping(&self, change: impl FnOnce(Looping) -> Looping) -> Looping {
        let after = change(match self.progress.looping.get().to_le_bytes() {
            [1, then] => Looping::Perhaps(Epoch(then)),
            [2, then] => Looping::Yes(Epoch(then)),
            _ => Looping::No,
        });
        self.progress.looping.set_if_changed(u16::from_le_bytes(match after {
            Looping::No => [0, 0],
            Looping::Perhaps(then) => [1, then.0],
            Looping::Yes(then) => [2, then.0],
        }));
        after
    }

    /// Requests a background thread if the heap, which has grown from `before` bytes, now needs
    /// one.
    pub(crate) fn consider_thread(&self, before: usize) {
        let is_wanted = match self.settings.background() {
            Switch::Auto => policy::is_worth_a_thread(before, self.committed()),
            setting => setting == Switch::On,
        };
        if is_wanted && self.may_discard() && !self.signals.has_background_thread.get() {
            self.signals.wants_thread.set(true);
        }
    }

    /// Caps the bytes in the pools' free runs, as C's `M_TRIM_THRESHOLD` does.
    #[allow(dead_code, reason = "C sets it")]
    pub(crate) fn set_most_free(&self, bytes: usize) {
        self.signals.most_free.set(!bytes);
    }

    /// Has the memory of blocks from this size go back when they are freed, as C's
    /// `M_MMAP_THRESHOLD` does.
    #[allow(dead_code, reason = "C sets it")]
    pub(crate) fn set_returned_from(&self, size: usize) {
        self.signals.returned_from.set(!size);
    }
}
