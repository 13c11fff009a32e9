//! A shortcut past the address map, for C's `free`: one load gives a block's class, and shows that
//! the pointer is the start of a slot.
//!
//! Let `m` be a little more than `2^64 / size`, so that `e = size * m` is small modulo 2^64. Then
//! `x * m` is `n * e` if `x` is `n * size`, and far larger otherwise. So `x * m < slots * e` exactly
//! if a slot begins at the distance `x` from the first. A segment's entry is
//! `class - first_slot * m`, which makes `address * m + entry` that product. The class is less than
//! `e`, and so cannot change the comparison. It is stored in the low byte, which the other term
//! leaves clear.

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

/// `m` and `slots * e` by an entry's low byte, which is 1 + the class. The others are 0, which no
/// product is below.
const FACTORS: &[[u64; 256]; 2] = &{
    let ([mut multipliers, mut bounds], mut index) = ([[0; 256]; 2], 0);
    while let Some(class) = SizeClass::from_index(index) {
        index += 1;
        let size = class.size() as u64;
        // With a multiple of 32, a slot's address gives a multiple of 256, and `e` is at least that.
        multipliers[index] = (u64::MAX / size + 1).next_multiple_of(32) + 32;
        bounds[index] = class.geometry().slots() as u64 * size.wrapping_mul(multipliers[index]);
    }
    [multipliers, bounds]
};

fn entry_of_span(start: usize, class: SizeClass) -> u64 {
    let ([multipliers, _], byte) = (FACTORS, class.index() + 1);
    let first = class.geometry().first_slot(start) as u64;
    (byte as u64).wrapping_sub(first.wrapping_mul(multipliers[byte]))
}

#[inline(always)]
fn class_at(address: usize, entry: u64) -> Option<SizeClass> {
    let ([multipliers, bounds], byte) = (FACTORS, usize::from(entry as u8));
    let product = (address as u64).wrapping_mul(multipliers[byte]).wrapping_add(entry);
    // SAFETY: only the bytes of classes have a bound that anything is below.
    (product < bounds[byte]).then(|| unsafe { SizeClass::from_index(byte - 1).unwrap_unchecked() })
}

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
    let value = class.map_or(0, |class| entry_of_span(span.start, class));
    span.each(SEGMENT).filter_map(entry).for_each(|entry| entry.store(value, Ordering::Relaxed));
}

/// The class of the slot that begins at `address`. Safe for any address. On `None` the caller asks
/// [`look_up`](super::look_up).
#[inline(always)]
pub(crate) fn slot_class(address: usize) -> Option<SizeClass> {
    class_at(address, entry(address)?.load(Ordering::Relaxed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_starts_of_a_spans_slots_have_its_class() {
        for (class, start) in SizeClass::all().zip((1..).map(|number| number * 301 * SEGMENT)) {
            let (geometry, entry) = (class.geometry(), entry_of_span(start, class));
            let starts = (start..start + geometry.span_len())
                .filter(|&at| class_at(at, entry).inspect(|&it| assert_eq!(it, class)).is_some());
            let slots = (geometry.first_slot(start)..).step_by(class.size()).take(geometry.slots());
            assert!(starts.eq(slots), "{class:?}");
            assert_eq!(class_at(start, 0), None);
        }
    }
}
