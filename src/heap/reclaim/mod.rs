//! Returning free memory to the system. This module gathers the counters, asks `policy` how much
//! should go back, and has the arenas do a bounded piece of that work.

mod decay;
mod purge;
mod review;

use super::Heap;
use crate::policy::{self, Ceiling, Epoch, Pressure, Retention, Sparseness, Usage};
use crate::sync::{Lock, RawLock, Relaxed, Turn};

/// The state that the rules in `policy` keep between calls.
struct History {
    retention: Retention,
    ceiling: Ceiling,
    sparseness: Sparseness,
    epochs_since_drain: u8,
}

pub(super) struct Reclaim {
    signals: Signals,
    /// This lock is held only for short calculations.
    history: Lock<History>,
    /// Held by the thread that is making a pass over the heap. An ordinary allocation only uses
    /// `try_lock` on it, and `fork` does not take it, so it may be held across system calls.
    turn: Turn,
}

/// Flags and counters that every slow path reads. They are seldom written.
#[repr(align(128))]
struct Signals {
    /// The current epoch, and the time when it began (0 until the clock is first read). These two
    /// and `is_shrinking` are written under `history`.
    epoch: Relaxed<u8>,
    epoch_began_ms: Relaxed<u32>,
    is_shrinking: Relaxed<bool>,
    /// One more than the step that a pass of decay has reached, or 0. Written under `turn`.
    unfinished_pass: Relaxed<usize>,
    /// Whether [`Sparseness`] found in this epoch that the program writes little of its blocks.
    /// Written under `turn`.
    is_sparse: Relaxed<bool>,
    /// How many later slow paths should each do a slice of sweeping, because the heap has grown. A
    /// hint.
    sweeps_owed: Relaxed<u8>,
    has_background_thread: Relaxed<bool>,
    /// A hint that the next allocating slow path should try to start the background thread.
    wants_thread: Relaxed<bool>,
}

impl Reclaim {
    pub(super) const fn new() -> Self {
        let history = History {
            retention: Retention::new(),
            ceiling: Ceiling::new(),
            sparseness: Sparseness::new(),
            epochs_since_drain: 0,
        };
        let signals = Signals {
            epoch: Relaxed::zero(),
            epoch_began_ms: Relaxed::zero(),
            is_shrinking: Relaxed::zero(),
            unfinished_pass: Relaxed::zero(),
            is_sparse: Relaxed::zero(),
            sweeps_owed: Relaxed::zero(),
            has_background_thread: Relaxed::zero(),
            wants_thread: Relaxed::zero(),
        };
        Self { signals, history: Lock::new(history), turn: Turn::new() }
    }

    pub(super) fn raw_lock(&self) -> &RawLock {
        self.history.raw()
    }

    #[inline]
    pub(super) fn now(&self) -> Epoch {
        Epoch(self.signals.epoch.get())
    }

    #[inline]
    pub(super) fn has_background_thread(&self) -> bool {
        self.signals.has_background_thread.get()
    }

    #[inline]
    pub(super) fn pressure(&self) -> Pressure {
        Pressure::of(self.has_background_thread(), self.signals.is_shrinking.get())
    }

    fn with_history<T>(&self, rule: impl FnOnce(&mut History) -> T) -> T {
        let mut history = self.history.lock();
        let result = rule(&mut history);
        self.signals.is_shrinking.set_if_changed(history.retention.is_shrinking());
        result
    }

    /// # Safety
    /// No other thread is alive.
    pub(super) unsafe fn outlive_other_threads(&self) {
        self.signals.has_background_thread.set(false);
        // SAFETY: the caller's promise.
        unsafe { self.turn.outlive_other_threads() };
    }
}

impl Heap {
    fn usage(&self) -> Usage {
        let ledger = &self.arenas.ledger;
        Usage { committed: ledger.committed(), free: ledger.free(), limit: self.settings.limit() }
    }

    /// The length of an epoch. `None` if memory never decays.
    #[inline]
    pub(crate) fn epoch_ms(&self) -> Option<u32> {
        policy::epoch_ms(self.settings.decay())
    }

    /// Requests a background thread if the heap, which has grown from `before` bytes, now needs
    /// one.
    pub(crate) fn consider_thread(&self, before: usize) {
        let (setting, committed) = (self.settings.background(), self.arenas.ledger.committed());
        if policy::wants_background_thread(setting, before, committed)
            && self.epoch_ms().is_some()
            && !self.reclaim.has_background_thread()
        {
            self.reclaim.signals.wants_thread.set(true);
        }
    }

    /// Returns whether a background thread has been requested, and clears the request. If none is
    /// started, the heap requests it again later.
    #[inline]
    pub(crate) fn take_thread_request(&self) -> bool {
        let wants_thread = &self.reclaim.signals.wants_thread;
        wants_thread.get() && wants_thread.replace(false)
    }

    /// Records whether a background thread is calling [`Self::tick`].
    pub(crate) fn set_has_background_thread(&self, has_thread: bool) {
        self.reclaim.signals.has_background_thread.set(has_thread);
    }
}
