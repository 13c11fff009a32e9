//! Which pages count as committed.
//!
//! The address map has a bit for each page. It is set while the page is *dirty*: the page has been
//! part of a block or of a huge page, and has not gone back to the system since. Any other page
//! holds zeroes and costs nothing. `committed = dirty pages * PAGE`.
//!
//! Whoever calls these functions owns the segments that the range touches.

use super::map;
use crate::sync::{Guarded, Relaxed};
use crate::sys::memory;
use crate::units::{Extent, PAGE, SEGMENT};

/// The counters of the whole process, in bytes. They are written only when memory comes from the
/// system or goes back, which costs page faults anyway.
#[repr(align(128))]
pub(crate) struct Ledger {
    pub(crate) committed: Relaxed<usize>,
    pub(crate) peak: Relaxed<usize>,
    /// Running totals of what `committed` has risen and fallen by. They wrap.
    pub(crate) grown: Relaxed<usize>,
    pub(crate) returned: Relaxed<usize>,
}

pub(crate) static LEDGER: Ledger = Ledger {
    committed: Relaxed::zero(),
    peak: Relaxed::zero(),
    grown: Relaxed::zero(),
    returned: Relaxed::zero(),
};

/// Bytes that count as committed. Unless they are confirmed, dropping this takes them off again.
pub(crate) struct Reservation(usize);

impl Reservation {
    pub(crate) fn confirm(self) {
        LEDGER.grown.add(core::mem::ManuallyDrop::new(self).0);
        if LEDGER.committed.get() > LEDGER.peak.get() {
            LEDGER.peak.raise_to(LEDGER.committed.get());
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        LEDGER.committed.subtract(self.0);
    }
}

impl Ledger {
    /// Counts `bytes` more, unless that would pass `limit`.
    pub(crate) fn reserve(&self, bytes: usize, limit: usize) -> Option<Reservation> {
        self.committed.add_within(bytes, limit).map(|_| Reservation(bytes))
    }

    pub(crate) fn note_returned(&self, bytes: usize) {
        self.committed.subtract(bytes);
        self.returned.add(bytes);
    }
}

/// The bits, in the entry of the segment at `start`, of the whole pages in `range`.
#[inline]
pub(super) fn bits_of(range: Extent, start: usize) -> u16 {
    let page = |address: usize| address.saturating_sub(start).min(SEGMENT) / PAGE;
    ((1u32 << page(range.end)) - (1u32 << page(range.start))) as u16
}

/// Sums the pages that `each` selects from the entries of `range`, given the bits of the range.
#[inline]
fn sum(range: Extent, mut each: impl FnMut(&Guarded<u16>, u16) -> u16) -> usize {
    let mut pages = 0;
    map::visit_dirty_bits(range, |entry, start| {
        let is_whole = start >= range.start && start + SEGMENT <= range.end;
        match each(entry, if is_whole { u16::MAX } else { bits_of(range, start) }) {
            0 => {}
            u16::MAX => pages += SEGMENT / PAGE,
            bits => pages += bits.count_ones() as usize,
        }
    });
    pages * PAGE
}

/// The dirty bytes among whole pages.
#[inline]
pub(crate) fn count(range: Extent) -> usize {
    sum(range, |entry, bits| entry.get() & bits)
}

/// The address after the last dirty page in a run, or its start if it has none.
pub(crate) fn end_of(range: Extent) -> usize {
    let mut end = range.start;
    map::visit_dirty_bits(range, |entry, start| {
        if entry.get() != 0 {
            end = start + (entry.get().ilog2() as usize + 1) * PAGE;
        }
    });
    end
}

/// Sets or clears the bits of whole pages, and leaves the ledger to the caller.
pub(crate) fn set_bits(range: Extent, are_dirty: bool) {
    sum(range, |entry, bits| {
        entry.set(if are_dirty { entry.get() | bits } else { entry.get() & !bits });
        0
    });
}

/// Makes the pages that `range` touches dirty, and returns the bytes that were not. `None` if that
/// would take the heap past `limit`, or the system refuses.
#[inline]
pub(crate) fn commit(range: Extent, limit: usize) -> Option<usize> {
    let range = range.outer(memory::page_size());
    let missing = sum(range, |entry, bits| !entry.get() & bits);
    if missing != 0 {
        let reservation = LEDGER.reserve(missing, limit)?;
        // Only Windows has anything to do here, or can refuse.
        memory::commit(range.pointer(), range.len()).then(|| reservation.confirm())?;
        set_bits(range, true);
    }
    Some(missing)
}

/// Records that whole pages have gone back to the system, and returns the bytes that were dirty.
pub(crate) fn note_returned(range: Extent) -> usize {
    let bytes = count(range);
    set_bits(range, false);
    LEDGER.note_returned(bytes);
    bytes
}
