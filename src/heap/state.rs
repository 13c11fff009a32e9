//! The heap's parts, and what its slow paths share.
//!
//! Lock order: a slab's lock may be held while one lock of the arenas or the pools is taken. No
//! other locks nest, except for [`Heap::turn`].

use crate::arena::{Arenas, Migrations, Supply};
use crate::cache::{Access, Cache};
use crate::pages::LEDGER;
use crate::policy::{Epoch, Usage};
use crate::settings::{Decay, InForce};
use crate::sync::{ForkStep, HasLocks, Once, Relaxed, Turn};
use crate::sys::cpu;

pub(crate) struct Heap {
    pub(crate) settings: InForce,
    /// The last thing that set-up chooses: how the caches are reached, or `None` if they are off.
    pub(crate) access: Once<Option<Access>>,
    pub(super) signals: Signals,
    pub(super) progress: Progress,
    /// Held by the thread that is making a pass over the heap. An allocation waits for it only when
    /// memory has run out, and `fork` does not take it, so it may be held across system calls.
    pub(super) turn: Turn,
    pub(crate) arenas: Arenas,
    pub(super) migrations: Migrations,
    pub(crate) cache: Cache,
}

/// What every slow path reads. It is seldom written.
#[repr(align(128))]
pub(super) struct Signals {
    /// The current epoch, and the time when it began (0 until the clock is first read). These two
    /// and `pass` are written under `turn`.
    pub(super) epoch: Relaxed<u8>,
    pub(super) epoch_began_ms: Relaxed<u32>,
    /// One more than the step that an unfinished pass of decay has reached, or 0.
    pub(super) pass: Relaxed<usize>,
    pub(super) has_background_thread: Relaxed<bool>,
    /// A hint that the next allocating slow path should try to start the background thread.
    pub(super) wants_thread: Relaxed<bool>,
    /// Whether the last try to come under the soft limit failed.
    pub(super) has_pressure: Relaxed<bool>,
    /// C's thresholds for trimming and for `mmap`, with every bit inverted so that zero is none.
    pub(super) most_free: Relaxed<usize>,
    pub(super) returned_from: Relaxed<usize>,
    /// The requests that the hard limit has turned down.
    pub(super) refused: Relaxed<usize>,
}

/// Where the rules have got to. Any thread writes these, and a lost race only shifts some work.
#[repr(align(128))]
pub(super) struct Progress {
    /// The ledger's total of growth when the rule for growth last applied.
    pub(super) settled: Relaxed<usize>,
    /// The bytes grown or freed since the last try to come under the soft limit.
    pub(super) rested: Relaxed<usize>,
    /// An encoded [`Looping`](crate::policy::Looping).
    pub(super) looping: Relaxed<u16>,
    /// The class whose bins were last swept.
    pub(super) swept_class: Relaxed<usize>,
    pub(super) epochs_since_drain: Relaxed<u8>,
    pub(super) has_prefaulted: Relaxed<bool>,
}

impl Heap {
    pub(crate) const fn new() -> Self {
        Self {
            settings: InForce::new(),
            access: Once::new(),
            signals: Signals {
                epoch: Relaxed::zero(),
                epoch_began_ms: Relaxed::zero(),
                pass: Relaxed::zero(),
                has_background_thread: Relaxed::zero(),
                wants_thread: Relaxed::zero(),
                has_pressure: Relaxed::zero(),
                most_free: Relaxed::zero(),
                returned_from: Relaxed::zero(),
                refused: Relaxed::zero(),
            },
            progress: Progress {
                settled: Relaxed::zero(),
                rested: Relaxed::zero(),
                looping: Relaxed::zero(),
                swept_class: Relaxed::zero(),
                epochs_since_drain: Relaxed::zero(),
                has_prefaulted: Relaxed::zero(),
            },
            turn: Turn::new(),
            arenas: Arenas::new(),
            migrations: Migrations::new(),
            cache: Cache::new(),
        }
    }

    #[inline]
    pub(super) fn access(&self) -> Option<Access> {
        *self.access.get()?
    }

    #[inline]
    pub(super) fn supply(&self) -> Supply<'_> {
        let (settings, cpu) = (self.settings.at_start(), cpu::current());
        Supply {
            arenas: &self.arenas,
            settings,
            cpu,
            stripe: self.migrations.stripe_for(cpu, settings),
            now: Epoch(self.signals.epoch.get()),
            hard_limit: self.settings.hard_limit(),
            may_grow: true,
            may_discard: self.may_discard(),
            has_background_thread: self.signals.has_background_thread.get(),
        }
    }

    /// With a decay of `never`, no page is given back, moved or replaced unless the program asks.
    #[inline]
    pub(crate) fn may_discard(&self) -> bool {
        self.settings.decay() != Decay::Never
    }

    #[inline]
    pub(super) fn usage(&self) -> Usage {
        Usage {
            committed: self.committed(),
            free: self.arenas.segments.free(),
            limit: self.settings.limit(),
        }
    }

    #[inline]
    pub(crate) fn committed(&self) -> usize {
        LEDGER.committed.get()
    }

    /// Whether the heap is over its soft limit, and has nothing left to give back.
    #[inline]
    pub(crate) fn is_under_pressure(&self) -> bool {
        self.signals.has_pressure.get() && self.committed() > self.settings.limit()
    }

    #[inline]
    pub(crate) fn refused(&self) -> usize {
        self.signals.refused.get()
    }

    /// In the child of a `fork`, resets the state that other threads were in the middle of
    /// changing.
    ///
    /// # Safety
    /// No other thread is alive.
    pub(crate) unsafe fn outlive_other_threads(&self) {
        self.signals.has_background_thread.set(false);
        // SAFETY: the caller's promise.
        unsafe {
            self.turn.outlive_other_threads();
            self.settings.outlive_other_threads();
            self.access.forget_claim();
            self.cache.break_claims();
        }
    }
}

impl HasLocks for Heap {
    unsafe fn around_fork(&self, step: ForkStep) {
        // SAFETY: the caller's promise. The caches are released last, so that a second thread which
        // forks waits there until the first has quite finished.
        unsafe {
            if step == ForkStep::Hold {
                self.cache.around_fork(step);
            }
            self.arenas.around_fork(step);
            if step == ForkStep::Release {
                self.cache.around_fork(step);
            }
        }
    }
}
