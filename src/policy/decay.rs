//! Decay: free memory that has lain unused for the decay time goes back to the system.

use super::density::{Evidence, FAULT_COUNTING_HEAP};
use crate::settings::{Decay, Switch};
use crate::sys::Paging;

/// A heap smaller than this is not worth a thread and its stack.
const WORTH_A_THREAD: usize = 8 << 20;
/// About one tick of the coarse clock.
const SHORTEST_EPOCH_MS: u32 = 5;

/// Time, in quarters of the decay time. It wraps, which at worst keeps memory a little longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch(pub(crate) u8);

impl Epoch {
    /// With four, memory stays at most a quarter longer than the decay time.
    pub(crate) const PER_DECAY: u8 = 4;

    /// Whether a whole decay time has passed since the end of the epoch `then`.
    pub(crate) fn has_outlasted(self, then: Self) -> bool {
        self.0.wrapping_sub(then.0) > Self::PER_DECAY
    }

    /// How many epochs to move on by after `elapsed_ms`. A long sleep counts as just enough for
    /// everything to decay, so that it cannot wrap the count.
    pub(crate) fn count_in(elapsed_ms: u32, epoch_ms: u32) -> u8 {
        (elapsed_ms / epoch_ms.max(1)).min(u32::from(Self::PER_DECAY) + 1) as u8
    }
}

/// Detects a program that writes only a small part of its blocks. Its free runs are not worth
/// keeping.
///
/// Each block that is cut from such a run writes a few more of its pages, so in the end all of them
/// would be in memory. Giving the run back costs only the faults of those few. The next blocks then
/// come from fresh memory, so their faults show whether the program is still sparse.
pub(crate) struct Sparseness {
    /// The totals of [`Evidence`] at the last call of [`Self::judge`].
    fresh: usize,
    faults: usize,
}

impl Sparseness {
    pub(crate) const fn new() -> Self {
        Self { fresh: 0, faults: 0 }
    }

    /// The huge-page setting to apply. `Auto` becomes `Off` in a sparse program, where faults in
    /// reused runs would be mistaken for densely written samples.
    #[inline]
    pub(crate) fn huge_pages(setting: Switch, is_sparse: bool) -> Switch {
        if is_sparse && setting == Switch::Auto { Switch::Off } else { setting }
    }

    /// Whether the total of `fresh` bytes has risen enough to call [`Self::judge`] again.
    pub(crate) fn is_due(&self, fresh: usize) -> bool {
        fresh.wrapping_sub(self.fresh) >= FAULT_COUNTING_HEAP
    }

    /// Whether under a quarter of the fresh memory since the last call has been written.
    pub(crate) fn judge(&mut self, now: Evidence, page_size: usize) -> bool {
        let Some(Paging { faults, .. }) = now.paging else { return false };
        let last = core::mem::replace(self, Self { fresh: now.fresh, faults });
        faults.wrapping_sub(last.faults) < now.fresh.wrapping_sub(last.fresh) / page_size / 4
    }
}

/// The length of an epoch. `None` if memory never decays.
#[inline]
pub(crate) fn epoch_ms(decay: Decay) -> Option<u32> {
    let Decay::AfterMs(ms) = decay else { return None };
    Some((ms / u32::from(Epoch::PER_DECAY)).max(SHORTEST_EPOCH_MS))
}

/// Whether to try to start a background thread, now that the heap has gone from `before` bytes to
/// `committed`. An attempt may cost a system call, so `Auto` makes only one for each 8 MiB of
/// growth.
pub(crate) fn wants_background_thread(setting: Switch, before: usize, committed: usize) -> bool {
    match setting {
        Switch::Auto => committed / WORTH_A_THREAD > before / WORTH_A_THREAD,
        Switch::On => true,
        Switch::Off => false,
    }
}
