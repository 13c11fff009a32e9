//! Reclaiming at the end of a slow path. The ceiling rule applies if the heap has grown, and the
//! retention rule if memory has been freed. Both rules are in `policy`.

use crate::arena::Effects;
use crate::cache::Supply;
use crate::heap::Heap;
use crate::policy::{Budget, Ceiling, GROWTH_STEP, Plan};
use crate::settings::Decay;
use crate::sys::clock;

impl Heap {
    /// Gives memory back if the `effects` of a slow path call for it.
    #[inline]
    pub(in crate::heap) fn review(&self, effects: &Effects) {
        let has_freed = effects.freed.get() != 0 && !self.reclaim.has_background_thread();
        if has_freed
            || effects.grown.get() != 0
            || effects.has_adopted.get()
            || self.reclaim.signals.sweeps_owed.get() != 0
            || self.settings.decay() == Decay::AfterMs(0)
        {
            self.review_now(effects.grown.get(), effects.freed.get(), effects.has_adopted.get());
        }
    }

    #[cold]
    fn review_now(&self, grown: usize, freed: usize, has_adopted: bool) {
        let (effects, decay) = (Effects::default(), self.settings.decay());
        let supply = self.supply(&effects);
        if grown != 0 || has_adopted {
            self.drain_idle_caches(supply);
        }
        if has_adopted {
            self.reclaim.with_history(|it| it.ceiling.note_adoption(self.usage()));
        }
        if decay == Decay::AfterMs(0) {
            self.arenas.release_free(&mut { Budget::UNLIMITED }, &supply.caller);
        }
        if grown != 0 {
            self.after_growth(grown, supply);
        } else if let Some(owed) = self.reclaim.signals.sweeps_owed.get().checked_sub(1) {
            let plan = self.reclaim.with_history(|it| it.ceiling.sweep(self.usage(), GROWTH_STEP));
            self.carry_out(plan, owed, supply);
        }
        if freed != 0 && decay != Decay::Never && !self.reclaim.has_background_thread() {
            self.after_freeing(freed, supply);
        }
    }

    fn after_growth(&self, grown: usize, supply: Supply<'_>) {
        let (usage, now_ms) = (self.usage(), clock::now_ms());
        self.consider_thread(usage.committed.saturating_sub(grown));
        if self.settings.decay() == Decay::Never && usage.committed <= usage.limit {
            return;
        }
        let plan = self.reclaim.with_history(|history| {
            history.retention.note_growth(grown);
            history.ceiling.after_growth(usage, grown, now_ms)
        });
        self.carry_out(plan, Ceiling::further_sweeps(grown), supply);
    }

    /// Gives back what `plan` asks for. If there is still more to sweep, the next `further_sweeps`
    /// slow paths each do a slice of it.
    pub(super) fn carry_out(&self, mut plan: Plan, further_sweeps: u8, supply: Supply<'_>) {
        if plan.free.room() != 0 {
            self.arenas.release_free(&mut plan.free, &supply.caller);
        }
        plan.slots.note_returned(plan.free.returned);
        let mut has_more = false;
        if plan.slots.room() != 0 {
            self.arenas.release_slots(plan.least_surplus, &mut plan.slots, &supply.caller);
            let (usage, now_ms) = (self.usage(), clock::now_ms());
            self.reclaim.with_history(|history| history.ceiling.note_outcome(&plan, usage, now_ms));
            has_more = plan.slots.room() == 0;
        }
        self.reclaim.signals.sweeps_owed.set_if_changed(if has_more { further_sweeps } else { 0 });
    }

    fn after_freeing(&self, freed: usize, supply: Supply<'_>) {
        let (usage, now_ms) = (self.usage(), clock::now_ms());
        let mut budget =
            self.reclaim.with_history(|it| it.retention.after_freeing(usage, freed, now_ms));
        if budget.room() == 0 {
            return;
        }
        // Drain idle caches first: a single cached block may be all that keeps a page in memory.
        self.drain_idle_caches(supply);
        self.arenas.release_free(&mut budget, &supply.caller);
        if budget.room() != 0 {
            self.reclaim.with_history(|history| history.retention.note_refusal(self.usage().free));
        }
    }

    fn drain_idle_caches(&self, supply: Supply<'_>) {
        if let Some(access) = self.access() {
            self.cache.drain_idle(access, supply);
        }
    }
}
