//! Named points where a test can fail a system call or count an event.
//!
//! They compile to nothing unless the source is built with `--cfg whitebox`.

#[cfg(whitebox)]
mod failures;
#[cfg(whitebox)]
pub mod sequences;
#[cfg(whitebox)]
pub mod traffic;

#[cfg(not(whitebox))]
pub(crate) use absent::*;
#[cfg(whitebox)]
pub(crate) use {
    failures::fails,
    traffic::{note_failed_try, note_lock, note_write},
};

/// Whether this is the build whose system the white-box tests fake.
pub(crate) const IS_UNDER_TEST: bool = cfg!(whitebox);

/// A request to the system that can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `mmap`.
    Map,
    /// `munmap`.
    Unmap,
    /// `mremap`.
    Remap,
    /// `madvise`, to give pages back.
    Discard,
    /// `madvise`, to choose the page size.
    Advise,
    /// `membarrier`.
    Fence,
    /// `pthread_create`.
    Spawn,
    /// Reading the number of threads.
    CountThreads,
}

#[cfg(not(whitebox))]
mod absent {
    /// Whether this call is to fail without reaching the system.
    #[inline(always)]
    pub(crate) fn fails(_call: super::Call) -> bool {
        false
    }

    #[inline(always)]
    pub(crate) fn note_lock<T>(_lock: *const T) {}

    #[inline(always)]
    pub(crate) fn note_failed_try<T>(_lock: *const T) {}

    #[inline(always)]
    pub(crate) fn note_write<T>(_number: *const T) {}
}
