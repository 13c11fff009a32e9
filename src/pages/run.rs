//! Tokens for the ownership of runs of segments.

use crate::units::Extent;

/// Mapped segments that belong to whoever holds this value, and that the program is not using.
///
/// It cannot be copied, and making one is `unsafe`. So a function that takes one is safe to call.
#[must_use = "pages whose token is dropped are lost"]
pub(crate) struct OwnedRun(Extent);

/// An [`OwnedRun`] that costs no memory, and reads as zeroes once it is committed.
#[must_use = "pages whose token is dropped are lost"]
pub(crate) struct CleanRun(OwnedRun);

impl OwnedRun {
    /// # Safety
    /// These are whole segments of the heap, which nothing else uses or lists.
    #[inline]
    pub(crate) unsafe fn new(range: Extent) -> Self {
        Self(range)
    }

    #[inline]
    pub(crate) fn range(&self) -> Extent {
        self.0
    }

    /// Keeps the segments before the address `at`, and returns the rest.
    #[inline]
    pub(crate) fn split_off(&mut self, at: usize) -> Self {
        let rest = Extent { start: at.max(self.0.start).min(self.0.end), ..self.0 };
        self.0.end = rest.start;
        Self(rest)
    }
}

impl CleanRun {
    /// # Safety
    /// Nothing has been written to the pages since they were mapped or decommitted.
    pub(crate) unsafe fn new(run: OwnedRun) -> Self {
        Self(run)
    }

    pub(crate) fn into_run(self) -> OwnedRun {
        self.0
    }
}
