//! Decay: ending epochs, and the passes that give back what has lain unused for the decay time.

use super::state::Heap;
use crate::arena::{Bins, Supply};
use crate::policy::{Budget, Epoch};
use crate::settings::Decay;
use crate::size_class::SizeClass;
use crate::sys::clock;

impl Heap {
    /// The length of an epoch. `None` if memory never decays.
    #[inline]
    pub(crate) fn epoch_ms(&self) -> Option<u32> {
        let Decay::AfterMs(ms) = self.settings.decay() else { return None };
        Some(Epoch::length_ms(ms))
    }

    /// When this epoch began. It is a clock that costs one load, and stands still without decay.
    #[inline]
    pub(crate) fn epoch_began_ms(&self) -> u32 {
        self.signals.epoch_began_ms.get()
    }

    /// Returns whether a background thread has been requested, and clears the request. If none is
    /// started, the heap requests it again later.
    #[inline]
    pub(crate) fn take_thread_request(&self) -> bool {
        self.signals.wants_thread.get() && self.signals.wants_thread.replace(false)
    }

    /// Records whether a background thread is calling [`Self::tick`].
    pub(crate) fn set_has_background_thread(&self, has_thread: bool) {
        self.signals.has_background_thread.set(has_thread);
    }

    /// If there is no background thread, does a step of its work: ends the epoch when that is due,
    /// or continues an unfinished pass.
    #[inline]
    pub(super) fn advance_decay(&self) {
        if !self.signals.has_background_thread.get()
            && let Some(epoch_ms) = self.epoch_ms()
        {
            let now_ms = clock::now_ms().max(1);
            if now_ms.wrapping_sub(self.signals.epoch_began_ms.get()) >= epoch_ms
                || self.signals.pass.get() != 0
                || self.cache.has_due()
            {
                self.catch_up(now_ms, epoch_ms);
            }
        }
    }

    #[cold]
    fn catch_up(&self, now_ms: u32, epoch_ms: u32) {
        let Some(_turn) = self.turn.try_lock() else { return };
        let began = &self.signals.epoch_began_ms;
        // The first slow path only starts the clock. Also, another thread may have read the clock
        // later than this one, which makes the difference wrap.
        let elapsed_ms = match now_ms.wrapping_sub(began.get()) {
            _ if began.get() == 0 => return began.set(now_ms),
            behind if behind > u32::MAX - epoch_ms => 0,
            elapsed_ms => elapsed_ms,
        };
        match Epoch::count_in(elapsed_ms, epoch_ms) {
            0 => self.cache.drain_due(&self.supply()),
            epochs => {
                self.consider_thread(0);
                self.end_epochs(epochs, now_ms);
            }
        }
        self.decay(&self.supply());
    }

    /// Ends an epoch, for the background thread. Returns whether there is memory that may yet
    /// decay.
    pub(crate) fn tick(&self) -> bool {
        let mut turn = self.turn.lock();
        self.end_epochs(1, clock::now_ms().max(1));
        // Short steps keep the kernel's lock on the address space free for `fork` and `mmap`.
        while self.decay(&self.supply()) {
            drop(turn);
            turn = self.turn.lock();
        }
        let has_work = self.supply().has_free_memory();
        if !has_work {
            // The thread is about to take a long sleep, so have it drain the caches when it wakes.
            self.progress.epochs_since_drain.set(Epoch::PER_DECAY);
        }
        has_work
    }

    /// Ends `epochs` epochs and starts a pass of decay. The caller holds `turn`.
    fn end_epochs(&self, epochs: u8, now_ms: u32) {
        self.signals.epoch.set(self.signals.epoch.get().wrapping_add(epochs));
        self.signals.epoch_began_ms.set(now_ms);
        let (supply, since_drain) =
            (self.supply(), self.progress.epochs_since_drain.get() + epochs);
        self.change_looping(|it| it.after_epoch(supply.now));
        // There is no record of which cached blocks are idle, so all caches are drained once in
        // each decay time. A busy cache fetches its blocks again long before they could decay.
        let are_caches_due = since_drain >= Epoch::PER_DECAY;
        self.progress.epochs_since_drain.set(if are_caches_due { 0 } else { since_drain });
        if are_caches_due {
            self.cache.make_due();
            #[cfg(feature = "heaps")]
            supply.drain_stashes();
        }
        self.cache.drain_due(&supply);
        supply.gather_spare_runs();
        self.arenas.segments.start_decay();
        self.signals.pass.set(self.signals.pass.get().max(1));
    }

    /// Does one step of a pass, which goes through the free runs and then the bins of each class.
    /// Returns whether more is left. The caller holds `turn`.
    fn decay(&self, supply: &Supply<'_>) -> bool {
        let Some(first) = self.signals.pass.get().checked_sub(1) else { return false };
        let mut budget = Budget::step(usize::MAX);
        self.arenas.segments.release_decayed(supply.now, &mut budget);
        let unfinished = SizeClass::all().skip(first).find(|&class| {
            supply.sweep(class, Bins::Decayed, &mut budget);
            budget.room() == 0
        });
        self.signals.pass.set_if_changed(unfinished.map_or(0, |class| class.index() + 1));
        unfinished.is_some()
    }
}
