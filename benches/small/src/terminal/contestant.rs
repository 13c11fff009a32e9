//! What the model needs of a pool.

use std::mem::MaybeUninit;
use std::ops::DerefMut;

use coreheap::pool::{SharedPool, SharedSlot, Slot, UntouchedPool};

/// A pool of `T`s under test.
pub trait Contestant<T> {
    /// Returns its item when dropped.
    type Handle<'pool>: DerefMut<Target = MaybeUninit<T>>
    where
        Self: 'pool;

    /// Takes an item, or panics.
    fn take(&self) -> Self::Handle<'_>;
}

impl<T> Contestant<T> for UntouchedPool<T> {
    type Handle<'pool>
        = Slot<'pool, T>
    where
        T: 'pool;

    #[inline]
    fn take(&self) -> Slot<'_, T> {
        self.create().expect("out of memory")
    }
}

impl<T> Contestant<T> for SharedPool<T> {
    type Handle<'pool>
        = SharedSlot<'pool, T>
    where
        T: 'pool;

    #[inline]
    fn take(&self) -> SharedSlot<'_, T> {
        self.create().expect("out of memory")
    }
}
