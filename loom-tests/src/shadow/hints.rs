//! The atomics behind `sync::Relaxed`, which order nothing.
//!
//! loom tries every stale value of each. A model that would then take too long can have them always
//! be up to date.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::atomic::{Atomic, Bits, Ordering};

pub(crate) type AtomicBool = Hint<bool>;
pub(crate) type AtomicU8 = Hint<u8>;
pub(crate) type AtomicU16 = Hint<u16>;
pub(crate) type AtomicU32 = Hint<u32>;
pub(crate) type AtomicUsize = Hint<usize>;

thread_local! {
    /// The values by address, if loom is not to see them.
    static HIDDEN: RefCell<Option<BTreeMap<usize, usize>>> = const { RefCell::new(None) };
}

pub(super) fn reset() {
    HIDDEN.take();
}

/// Hides every hint from loom for this execution. It must come before the first is used.
pub(crate) fn never_stale() {
    HIDDEN.set(Some(BTreeMap::new()));
}

#[repr(transparent)]
pub(crate) struct Hint<T>(Atomic<T>);

impl<T: Bits> Hint<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(Atomic::new(value))
    }

    /// If hints are hidden, changes the value and returns the one before.
    fn update(&self, change: impl FnOnce(usize) -> usize) -> Option<T> {
        HIDDEN.with_borrow_mut(|values| {
            let value = values.as_mut()?.entry(self.0.as_ptr().addr()).or_default();
            Some(T::from_bits(std::mem::replace(value, change(*value))))
        })
    }

    pub(crate) fn load(&self, order: Ordering) -> T {
        self.update(|value| value).unwrap_or_else(|| self.0.load(order))
    }

    pub(crate) fn store(&self, value: T, order: Ordering) {
        if self.update(|_| value.to_bits()).is_none() {
            self.0.store(value, order);
        }
    }

    pub(crate) fn swap(&self, value: T, order: Ordering) -> T {
        self.update(|_| value.to_bits()).unwrap_or_else(|| self.0.swap(value, order))
    }
}

impl AtomicUsize {
    pub(crate) fn fetch_add(&self, amount: usize, order: Ordering) -> usize {
        self.update(|value| value.wrapping_add(amount))
            .unwrap_or_else(|| self.0.fetch_add(amount, order))
    }

    pub(crate) fn fetch_sub(&self, amount: usize, order: Ordering) -> usize {
        self.update(|value| value.wrapping_sub(amount))
            .unwrap_or_else(|| self.0.fetch_sub(amount, order))
    }

    pub(crate) fn fetch_update(
        &self,
        order: Ordering,
        failure: Ordering,
        change: impl Fn(usize) -> Option<usize>,
    ) -> Result<usize, usize> {
        if let Some(before) = self.update(|value| change(value).unwrap_or(value)) {
            return change(before).map(|_| before).ok_or(before);
        }
        // Adding nothing reads the latest value, as a failed exchange would in the end.
        let mut before = self.0.fetch_add(0, failure);
        loop {
            let after = change(before).ok_or(before)?;
            match self.0.compare_exchange(before, after, order, failure) {
                Ok(_) => return Ok(before),
                Err(newer) => before = newer,
            }
        }
    }

    pub(crate) fn fetch_max(&self, least: usize, order: Ordering) -> usize {
        self.update(|value| value.max(least)).unwrap_or_else(|| self.0.fetch_max(least, order))
    }
}
