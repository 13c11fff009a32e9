//! The marks of `sync::race`, which here report data races.

use std::cell::Cell;
use std::ops::Range;

use super::{CELLS, check_mapping};

#[repr(transparent)]
pub(crate) struct Guarded<T>(Cell<T>);

// SAFETY: only one of loom's threads runs at a time.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T: Copy> Guarded<T> {
    pub(crate) fn get(&self) -> T {
        read(self, 1);
        self.0.get()
    }

    pub(crate) fn set_if_changed(&self, value: T) {
        self.set(value);
    }

    pub(crate) fn set(&self, value: T) {
        write(self, 1);
        self.0.set(value);
    }
}

fn addresses<T>(start: *const T, count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |index| start.wrapping_add(index).addr()).inspect(|&at| check_mapping(at))
}

pub(crate) fn read<T>(start: *const T, count: usize) {
    addresses(start, count).for_each(|at| CELLS.with_borrow_mut(|cells| cells.at(at)).with(|_| ()));
}

pub(crate) fn write<T>(start: *const T, count: usize) {
    addresses(start, count)
        .for_each(|at| CELLS.with_borrow_mut(|cells| cells.at(at)).with_mut(|_| ()));
}

/// Marks a write to everything in a range that has been used so far.
pub(crate) fn overwrite(range: Range<usize>) {
    CELLS.with_borrow(|cells| {
        cells.by_address.range(range).for_each(|(_, cell)| cell.with_mut(|_| ()));
    });
}
