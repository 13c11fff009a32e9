//! A shortcut past the address map, for C's `free`: one load gives a block's class, and shows that
//! the pointer is the start of a slot.
//!
//! With `m = 2^64 / size` rounded up, `size` divides `x` exactly if `x * m < m` modulo 2^64. A
//! segment's entry is `class - first_slot * m`, so `address * m + entry` is that product for the
//! distance from the span's first slot. The class is too small to change the comparison. It is
//! stored in the low byte, which the other term leaves clear.

use core::sync::atomic::{AtomicU64, Ordering};

use crate::size_class::SizeClass;
use crate::sync::Relaxed;
use crate::units::{Extent, SEGMENT};

/// The table covers the first 4 GiB of the heap. A longer one would take more of the memory that
/// `mlockall` may lock.
const LEN: usize = 1 << 16;

#[repr(C)]
struct Table {
    /// The address that the first entry describes. It is set once, before any span exists.
    base: Relaxed<usize>,
    /// Relaxed: an entry does not change while a block in its span is live.
    entries: [AtomicU64; LEN],
}

static TABLE: Table = Table { base: Relaxed::zero(), entries: [const { AtomicU64::new(0) }; LEN] };

/// `m` by an entry's low byte, which is 1 + the class. The others are 0, which no product is below.
const MULTIPLIERS: &[u64; 256] = &{
    let (mut all, mut index) = ([0; 256], 0);
    while let Some(class) = SizeClass::from_index(index) {
        index += 1;
        // A multiple of 32, so that its product with a slot's address is a multiple of 256.
        all[index] = (u64::MAX / class.size() as u64 + 1).next_multiple_of(32);
    }
    all
};

pub(crate) fn begin_at(base: usize) {
    TABLE.base.set(base);
}

#[inline(always)]
fn entry(address: usize) -> Option<&'static AtomicU64> {
    TABLE.entries.get(address.wrapping_sub(TABLE.base.get()) / SEGMENT)
}

pub(super) fn entries(range: Extent) -> &'static [AtomicU64] {
    let index = |address: usize| (address.wrapping_sub(TABLE.base.get()) / SEGMENT).min(LEN);
    TABLE.entries.get(index(range.start)..index(range.end)).unwrap_or_default()
}

/// Records that there is a span of this class, or none any more.
pub(super) fn set(span: Extent, class: Option<SizeClass>) {
    let value = class.map_or(0, |class| {
        let (byte, first) = (class.index() + 1, class.geometry().first_slot(span.start));
        (byte as u64).wrapping_sub((first as u64).wrapping_mul(MULTIPLIERS[byte]))
    });
    span.each(SEGMENT).filter_map(entry).for_each(|entry| entry.store(value, Ordering::Relaxed));
}

/// The class of the slot that begins at `address`. Safe for any address. On `None` the caller asks
/// [`look_up`](super::look_up).
#[inline(always)]
pub(crate) fn slot_class(address: usize) -> Option<SizeClass> {
    let entry = entry(address)?.load(Ordering::Relaxed);
    let multiplier = MULTIPLIERS[usize::from(entry as u8)];
    let is_slot = (address as u64).wrapping_mul(multiplier).wrapping_add(entry) < multiplier;
    // SAFETY: only the bytes of classes have a multiplier that anything is below.
    is_slot
        .then(|| unsafe { SizeClass::from_index(usize::from(entry as u8) - 1).unwrap_unchecked() })
}
