//! A stripe: the bins and the spare runs that one CPU allocates from.
//!
//! If an arena's two CPUs shared these, they would share its locks, and their small blocks would
//! share cache lines.

use super::bin::Bin;
use super::borrowers::Borrowers;
use crate::segments::FreeRuns;
use crate::size_class::SizeClass;
use crate::sync::{ForkStep, HasLocks, Lock, Zeroed};

#[repr(C)]
pub(crate) struct Stripe {
    bins: [LockedBin; SizeClass::COUNT],
    pub(super) borrowers: [Borrowers; SizeClass::COUNT],
    pub(crate) runs: Lock<Runs>,
}

/// A bin with its lock, on a cache line of their own.
#[repr(align(64))]
struct LockedBin(Lock<Bin>);

pub(crate) struct Runs {
    /// The bytes of its live large blocks.
    pub(crate) large_bytes: usize,
    /// How many of those have been freed on a CPU of another arena. It wraps.
    pub(super) came_home: usize,
    /// Dirty runs that it has not yet passed on to the pool, for each [`Use`].
    pub(crate) spare: [FreeRuns; 2],
}

/// What a run is for. The two share free runs only through the pool, which has the best fit.
/// Otherwise spans, which may live long, would keep cutting up the last large block's run.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Span,
    Large,
}

impl Runs {
    pub(super) fn spare_bytes(&self) -> usize {
        self.spare.iter().map(FreeRuns::bytes).sum()
    }
}

// SAFETY: it is made of integers, and of locks that are open when zero.
unsafe impl Zeroed for Stripe {}

impl Stripe {
    #[inline]
    pub(crate) fn bin(&self, class: SizeClass) -> &Lock<Bin> {
        &self.bins[class.index()].0
    }
}

impl HasLocks for Stripe {
    unsafe fn around_fork(&self, step: ForkStep) {
        let locks = self.bins.iter().map(|bin| bin.0.raw()).chain([self.runs.raw()]);
        // SAFETY: the caller's promise.
        locks.for_each(|lock| unsafe { lock.around_fork(step) });
    }
}
