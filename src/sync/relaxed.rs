//! Atomic values with relaxed ordering, for data that does not synchronise anything else.

use super::atomic::Ordering;
use super::hints::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicUsize};
use crate::sys::probe;

/// A value with an atomic counterpart.
pub(crate) trait Word: Copy {
    type Atomic: Sync;
    const ZERO: Self::Atomic;
    fn load(cell: &Self::Atomic) -> Self;
    fn store(self, cell: &Self::Atomic);
    fn swap(self, cell: &Self::Atomic) -> Self;
}

macro_rules! words {
    ($($word:ty: $atomic:ty = $zero:expr),*) => {$(
        impl Word for $word {
            type Atomic = $atomic;
            #[allow(clippy::declare_interior_mutable_const, reason = "only ever an initial value")]
            const ZERO: $atomic = <$atomic>::new($zero);

            #[inline(always)]
            fn load(cell: &$atomic) -> Self {
                cell.load(Ordering::Relaxed)
            }

            #[inline(always)]
            fn store(self, cell: &$atomic) {
                cell.store(self, Ordering::Relaxed);
            }

            fn swap(self, cell: &$atomic) -> Self {
                cell.swap(self, Ordering::Relaxed)
            }
        }
    )*};
}

words!(bool: AtomicBool = false, u8: AtomicU8 = 0, u16: AtomicU16 = 0, u32: AtomicU32 = 0, usize: AtomicUsize = 0);

/// A shared value that is read and written with relaxed ordering, which costs what a plain field
/// does.
///
/// Use this name for a hint or a counter, where a stale value does no harm. For a field that a lock
/// protects, use the alias [`Guarded`](super::Guarded).
#[repr(transparent)]
pub(crate) struct Relaxed<T: Word>(T::Atomic);

impl<T: Word> Relaxed<T> {
    pub(crate) const fn zero() -> Self {
        Self(T::ZERO)
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> T {
        T::load(&self.0)
    }

    #[inline(always)]
    pub(crate) fn set(&self, value: T) {
        probe::note_write(self);
        value.store(&self.0);
    }

    /// Sets the value and returns the one before, in one step.
    pub(crate) fn replace(&self, value: T) -> T {
        probe::note_write(self);
        value.swap(&self.0)
    }

    /// Writes only a change, so that a cache line that many CPUs read stays shared.
    #[inline]
    pub(crate) fn set_if_changed(&self, value: T)
    where
        T: PartialEq,
    {
        if self.get() != value {
            self.set(value);
        }
    }
}

/// For counts with more than one writer. Each returns the value before.
impl Relaxed<usize> {
    pub(crate) fn add(&self, amount: usize) -> usize {
        probe::note_write(self);
        self.0.fetch_add(amount, Ordering::Relaxed)
    }

    /// Adds nothing, and returns `None`, if the sum would be over `most`.
    pub(crate) fn add_within(&self, amount: usize, most: usize) -> Option<usize> {
        probe::note_write(self);
        let add = |before: usize| before.checked_add(amount).filter(|&sum| sum <= most);
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).ok()
    }

    pub(crate) fn subtract(&self, amount: usize) -> usize {
        probe::note_write(self);
        self.0.fetch_sub(amount, Ordering::Relaxed)
    }

    pub(crate) fn raise_to(&self, least: usize) -> usize {
        probe::note_write(self);
        self.0.fetch_max(least, Ordering::Relaxed)
    }
}
