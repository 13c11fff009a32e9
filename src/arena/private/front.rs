//! A private arena's front: a stash for the calls that one thread makes through a handle, where no
//! scope says when they end.
//!
//! The first thread to make many such calls becomes the *keeper*, for the arena's life. Decay takes
//! the stash back without the keeper's help, as it does a leased slab:
//!
//! ```text
//! keeper                      decay
//! is_busy = true              open = 0
//! light fence                 heavy fence
//! use `open`, unless 0        take the stash, unless `is_busy`
//! is_busy = false
//! ```

use super::stash::HeldStash;
use crate::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::sync::{Guarded, Relaxed};
use crate::sys::{fence, thread_pointer};

/// Except for [`Self::with`] and [`Self::is_due`], its methods need the arena's lock.
pub(super) struct Front {
    /// The keeper's thread pointer, 0 for none yet, or [`NOBODY`]. No second thread is ever named.
    keeper: Relaxed<usize>,
    /// The address of the stash, or 0. `open` is the same, unless the stash has been recalled.
    held: Guarded<usize>,
    open: AtomicUsize,
    /// Only the keeper writes it.
    is_busy: AtomicBool,
    /// The calls that could have used a front. A lost race only makes one come later.
    calls: Relaxed<u8>,
}

const NOBODY: usize = usize::MAX;

impl Front {
    /// Runs `work` on the stash, if this thread is the keeper and has one. The caller has a handle.
    #[inline(always)]
    pub(super) fn with<T>(&self, work: impl FnOnce(HeldStash<'static>) -> T) -> Option<T> {
        if self.keeper.get() != thread_pointer::get() {
            return None;
        }
        // Relaxed: the fences order these two.
        self.is_busy.store(true, Ordering::Relaxed);
        fence::light();
        // SAFETY: nobody takes an open stash while its keeper is busy.
        let result = unsafe { HeldStash::at(self.open.load(Ordering::Relaxed)) }.map(work);
        // Release: pairs with `take_if_recalled`.
        self.is_busy.store(false, Ordering::Release);
        result
    }

    /// Counts a call that had no stash, and returns whether this thread should now ask for one.
    #[inline]
    pub(super) fn is_due(&self) -> bool {
        [0, thread_pointer::get()].contains(&self.keeper.get()) && {
            self.calls.set((self.calls.get() + 1) % crate::dimensions::CALLS_WORTH_A_FRONT);
            self.calls.get() == 0
        }
    }

    /// Makes this thread the keeper if it can, and reopens a recalled stash. Returns whether this
    /// thread is the keeper and needs a new stash.
    pub(super) fn claim(&self) -> bool {
        if self.keeper.get() == 0 {
            self.keeper.set(thread_pointer::get());
        }
        self.keeper.get() == thread_pointer::get() && {
            self.set(self.held.get());
            self.held.get() == 0
        }
    }

    /// Only the keeper gives it an address other than 0.
    pub(super) fn set(&self, stash: usize) {
        self.held.set(stash);
        // Relaxed: the keeper reads its own store, and all others hold the lock.
        self.open.store(stash, Ordering::Relaxed);
    }

    /// From now on every call takes the lock, as a budget needs.
    pub(super) fn close(&self) {
        self.keeper.set(NOBODY);
    }

    /// Returns whether there is a stash.
    pub(super) fn recall(&self) -> bool {
        // Relaxed: the heavy fence orders it.
        self.open.store(0, Ordering::Relaxed);
        self.held.get() != 0
    }

    /// # Safety
    /// There has been a heavy fence since the last [`Self::recall`].
    pub(super) unsafe fn take_if_recalled(&self) -> Option<HeldStash<'static>> {
        // Relaxed: it changes only under the lock. Acquire: sees all that the keeper has done.
        let is_idle =
            self.open.load(Ordering::Relaxed) == 0 && !self.is_busy.load(Ordering::Acquire);
        // SAFETY: the keeper's next call sees that the stash is not open.
        is_idle.then(|| unsafe { self.take() })?
    }

    /// # Safety
    /// The keeper is not using the stash, and will find it gone.
    pub(super) unsafe fn take(&self) -> Option<HeldStash<'static>> {
        let stash = self.held.get();
        self.set(0);
        // SAFETY: the caller's promise.
        unsafe { HeldStash::at(stash) }
    }

    /// Readies it for a new arena.
    pub(super) fn reset(&self) {
        self.keeper.set(0);
        self.calls.set(0);
        // Relaxed: it is set only if the keeper vanished in a `fork`.
        self.is_busy.store(false, Ordering::Relaxed);
    }
}
