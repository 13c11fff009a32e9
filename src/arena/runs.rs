//! Where a stripe gets the runs for its spans and large blocks, and where they go afterwards.
//!
//! Memory that is already there is used before any that would have to be faulted in.

use super::nodes::NODES;
use super::stripe::{Runs, Stripe, Use};
use super::supply::Supply;
use crate::pages::{OwnedRun, map, prefault};
use crate::policy::{Density, SPARE_FOR_SPANS, SPARE_REFILL, spare_for_large_blocks};
use crate::segments::{FreeRuns, NewPages};
use crate::units::{Extent, SEGMENT, StripeId};

impl Supply<'_> {
    /// Takes a run from the stripe's spare ones, or else from the pool's dirty ones. It makes no
    /// system call.
    #[inline]
    pub(super) fn take_dirty_run(
        &self,
        stripe: &Stripe,
        usage: Use,
        len: usize,
        align: usize,
    ) -> Option<OwnedRun> {
        if let Some(run) = stripe.runs.lock().spare[usage as usize].take(len, len, align) {
            return Some(run);
        }
        let most = if let Use::Span = usage { len.max(SPARE_REFILL) } else { len };
        let mut run =
            self.arenas.segments.take_dirty(self.node(), len..=most, align, self.may_discard)?;
        if run.range().len() > len {
            self.keep_spare(self.stripe, usage, run.split_off(run.range().start + len), |_| {});
        }
        Some(run)
    }

    /// Takes a run from the spare ones of other stripes, or else one with clean pages.
    #[cold]
    pub(super) fn take_new_run(&self, len: usize, align: usize) -> Option<OwnedRun> {
        self.neighbours_in(&self.arenas.hints.has_spare).for_each(|id| self.pass_on_spare(id));
        let (segments, node) = (&self.arenas.segments, self.node());
        if let Some(run) = segments.take_dirty(node, len..=len, align, self.may_discard) {
            return Some(run);
        }
        let run = self.may_grow.then(|| segments.take_clean(node, len, align))??;
        if self.prefaults() {
            prefault::records_of(run.range());
        }
        Some(run)
    }

    /// Takes the `len` bytes that follow one of this stripe's runs, if they are free.
    pub(super) fn take_run_behind(&self, end: usize, len: usize) -> Option<OwnedRun> {
        let mut runs = self.arenas.stripe(self.stripe).runs.lock();
        let spare = &mut runs.spare[Use::Large as usize];
        let run = spare
            .starting_at(end)
            .map(|whole| spare.carve(whole, Extent::new(end, len.min(whole.len()))));
        drop(runs);
        match run {
            Some(run) if run.range().len() == len => return Some(run),
            Some(too_short) => self.arenas.segments.put_dirty(self.node(), too_short),
            None => {}
        }
        let (segments, node) = (&self.arenas.segments, self.node());
        if self.may_grow {
            segments.take_behind(node, end, len)
        } else {
            segments.take_dirty_behind(node, end, len)
        }
    }

    /// Frees a run of `owner`'s. `count` runs under the lock of that stripe's runs.
    #[inline]
    pub(super) fn put_run(
        &self,
        owner: StripeId,
        usage: Use,
        run: OwnedRun,
        count: impl FnOnce(&mut Runs),
    ) {
        map::set_freed_in(&run, self.now.0);
        self.keep_spare(owner, usage, run, count);
    }

    #[inline]
    fn keep_spare(
        &self,
        owner: StripeId,
        usage: Use,
        run: OwnedRun,
        count: impl FnOnce(&mut Runs),
    ) {
        let has_spare = &self.arenas.hints.has_spare;
        let mut runs = self.arenas.stripe(owner).runs.lock();
        count(&mut runs);
        let most = match usage {
            Use::Span => SPARE_FOR_SPANS,
            Use::Large => spare_for_large_blocks(runs.large_bytes, has_spare.len()),
        };
        let spare = &mut runs.spare[usage as usize];
        spare.put(run);
        // The longest run is at least as long as the new one, so giving it up is enough unless the
        // bound has fallen.
        let excess = (spare.bytes() > most).then(|| spare.take_longest()).flatten();
        let is_far_over = spare.bytes() > most + most / 2;
        has_spare.set(owner.index(), true);
        drop(runs);
        if let Some(run) = excess {
            self.arenas.segments.put_dirty(NODES.of(owner.arena()), run);
        }
        if is_far_over {
            self.pass_on_spare(owner);
        }
    }

    /// Passes a stripe's spare runs on to its pool.
    pub(super) fn pass_on_spare(&self, id: StripeId) {
        let next = || {
            let mut runs = self.arenas.stripe(id).runs.lock();
            self.arenas.hints.has_spare.set(id.index(), runs.spare_bytes() != 0);
            runs.spare.iter_mut().find_map(FreeRuns::take_longest)
        };
        // The bound ends the loop however much other threads free meanwhile.
        let most = SPARE_FOR_SPANS + spare_for_large_blocks(usize::MAX, usize::MAX);
        for run in core::iter::from_fn(next).take(most / SEGMENT + 1) {
            self.arenas.segments.put_dirty(NODES.of(id.arena()), run);
        }
    }

    /// Lets `policy` put pages that nothing has touched, in a run up to `run_end`, on huge pages.
    pub(super) fn offer_huge_pages(&self, range: Extent, run_end: usize, density: Density) {
        let Self { hard_limit, now, .. } = *self;
        let new = NewPages {
            range,
            run_end,
            density,
            setting: self.settings.huge_pages,
            hard_limit,
            now,
        };
        self.arenas.segments.consider_huge_pages(self.node(), new);
    }
}
