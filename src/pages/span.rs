//! A span: a run that is cut into slots of one size class, with a bitmap of the used ones.
//!
//! The record lies in the address map. Nothing here reads or writes the span's own memory.

use super::map::{self, Record, Segment, Tag};
use super::run::OwnedRun;
use super::{dirty, slot_table};
use crate::size_class::{Geometry, SizeClass};
use crate::sys::message::{Misuse, fatal};
use crate::units::{Extent, SEGMENT, StripeId, align_down};

const BITS: usize = usize::BITS as usize;
/// Neighbours that come back in order are freed this many at a time.
const STREAK: usize = 8;

/// A span. Its place, class and owner are fixed while any slot is used. All else is guarded by the
/// lock of its owner's bin for that class.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    base: usize,
    segment: Segment,
    owner: StripeId,
    class: SizeClass,
}

/// What [`Span::take`] did.
pub(crate) struct Taken {
    pub(crate) blocks: usize,
    /// Whether they are all known to hold zeroes.
    pub(crate) are_zero: bool,
    /// The bytes of the pages that have become dirty.
    pub(crate) dirtied: usize,
}

impl Span {
    /// The span around an address that should be ours.
    #[inline(always)]
    pub(crate) fn around(address: usize) -> Option<Self> {
        let segment = Segment::of(address);
        let Tag::Span { owner, class, index } = segment.tag() else { return None };
        let base = align_down(address, SEGMENT) - index * SEGMENT;
        Some(Self {
            base,
            segment: if index == 0 { segment } else { Segment::of(base) },
            owner,
            class,
        })
    }

    /// The same, if that is a span of `owner`'s bin for `class`.
    #[inline(always)]
    pub(crate) fn of_bin(address: usize, owner: StripeId, class: SizeClass) -> Option<Self> {
        // Taking the two from the caller lets its loop look up their geometry once.
        let span = Self::around(address).filter(|it| (it.owner, it.class) == (owner, class))?;
        Some(Self { owner, class, ..span })
    }

    /// Makes a span of a run that has the length for its class, with every slot free.
    pub(crate) fn format(run: OwnedRun, is_zero: bool, owner: StripeId, class: SizeClass) -> Self {
        let base = run.range().start;
        if run.range().len() != class.geometry().span_len() {
            fatal(Misuse::BrokenRecords, base);
        }
        let span = Self { base, segment: Segment::of(base), owner, class };
        span.record().untouched_from.set(if is_zero { 0 } else { u16::MAX });
        span.record().first_word.set(0);
        map::set_tags(&run, Tag::Span { owner, class, index: 0 });
        slot_table::set(span.range(), Some(class));
        span
    }

    /// Turns an empty span back into a run.
    ///
    /// # Safety
    /// It has left its bin, and is not used again.
    pub(crate) unsafe fn dissolve(self) -> OwnedRun {
        debug_assert!(self.used() == 0);
        // SAFETY: the caller's promise.
        let run = unsafe { OwnedRun::new(self.range()) };
        slot_table::set(self.range(), None);
        map::set_tags(&run, Tag::Free);
        run
    }

    #[inline]
    pub(crate) fn range(self) -> Extent {
        Extent::new(self.base, self.geometry().span_len())
    }

    #[inline]
    pub(crate) fn owner(self) -> StripeId {
        self.owner
    }

    #[inline]
    pub(crate) fn class(self) -> SizeClass {
        self.class
    }

    #[inline]
    pub(crate) fn geometry(self) -> &'static Geometry {
        self.class.geometry()
    }

    #[inline]
    pub(crate) fn record(self) -> &'static Record {
        self.segment.record()
    }

    #[inline]
    pub(crate) fn used(self) -> usize {
        self.record().used.get().into()
    }

    /// The addresses of all the slots.
    #[inline]
    pub(crate) fn slots(self) -> Extent {
        let geometry = self.geometry();
        Extent::new(geometry.first_slot(self.base), geometry.slots() * geometry.size())
    }

    #[inline]
    pub(super) fn has_slot_at(self, address: usize) -> bool {
        let (geometry, offset) = (self.geometry(), address.wrapping_sub(self.slots().start));
        offset < self.slots().len() && geometry.slot_around(offset) * geometry.size() == offset
    }

    /// Whether no used slot overlaps `range`.
    pub(crate) fn is_free(self, range: Extent) -> bool {
        let range = range.overlap(self.slots());
        if range.is_empty() {
            return true;
        }
        let slot = |address| self.geometry().slot_around(address - self.slots().start);
        let mut words = masks(slot(range.start), slot(range.end - 1));
        words.all(|(word, bits)| self.segment.bitmap_word(word).get() & bits == 0)
    }

    /// Fills the start of `out` with the lowest free slots, in rising order. `None` if there is
    /// none, or their pages would take the heap past `limit`.
    #[inline]
    pub(crate) fn take(self, out: &mut [usize], limit: usize) -> Option<Taken> {
        let (geometry, record, first_slot) = (self.geometry(), self.record(), self.slots().start);
        let (size, blocks) = (geometry.size(), out.len().min(geometry.slots() - self.used()));
        let out = &mut out[..blocks];
        let (mut index, mut rest) = (usize::from(record.first_word.get()), &mut *out);
        loop {
            let word = self.segment.bitmap_word(index);
            let (mut free, first) = (!word.get(), first_slot + index * BITS * size);
            let mut filled = 0;
            if let (usize::MAX, Some(whole)) = (free, rest.first_chunk_mut::<BITS>()) {
                whole.iter_mut().enumerate().for_each(|(slot, block)| *block = first + slot * size);
                (free, filled) = (0, BITS);
            }
            while let (1.., Some(block)) = (free, rest.get_mut(filled)) {
                *block = first + free.trailing_zeros() as usize * size;
                (free, filled) = (free & (free - 1), filled + 1);
            }
            word.set(!free);
            rest = rest.get_mut(filled..).unwrap_or_default();
            if rest.is_empty() {
                break;
            }
            index += 1;
        }
        record.first_word.set(index as u16);
        record.used.set((self.used() + blocks) as u16);

        let (low, high) = (*out.first()?, *out.last()?);
        let Some(dirtied) = dirty::commit(Extent { start: low, end: high + size }, limit) else {
            // SAFETY: they have not been handed out.
            out.chunks(1).for_each(|block| _ = unsafe { self.release(block) });
            return None;
        };
        let slot = |block| geometry.slot_around(block - first_slot) as u16;
        let untouched_from = record.untouched_from.get();
        record.untouched_from.set(untouched_from.max(slot(high) + 1));
        Some(Taken { blocks, are_zero: slot(low) >= untouched_from, dirtied })
    }

    /// # Safety
    /// Nobody uses any of its blocks any more.
    #[cfg(feature = "heaps")]
    pub(crate) unsafe fn release_all(self) {
        let words = self.geometry().slots().div_ceil(BITS);
        (0..words).for_each(|word| self.segment.bitmap_word(word).set_if_changed(0));
        self.record().used.set(0);
        self.record().first_word.set(0);
    }

    /// Frees the first of `blocks`, and those after it that are its neighbours in order. Returns how
    /// many. It ends the process if one is no slot, or is free already.
    ///
    /// # Safety
    /// Nobody uses the blocks any more, and the first lies in this span.
    #[inline(always)]
    pub(crate) unsafe fn release(self, blocks: &[usize]) -> usize {
        let Some(&block) = blocks.first() else { return 0 };
        let (geometry, offset) = (self.geometry(), block.wrapping_sub(self.slots().start));
        let slot = geometry.slot_around(offset % (Geometry::MOST_SEGMENTS * SEGMENT));
        if slot >= geometry.slots() || slot * geometry.size() != offset {
            fatal(Misuse::NotABlock, block);
        }
        // A structure is often dropped in the order in which it was built, or in reverse.
        let reach = (STREAK - 1) * geometry.size();
        if blocks.get(STREAK - 1).is_some_and(|last| last.abs_diff(block) == reach)
            && let count @ 1.. = self.release_streak(slot, blocks)
        {
            return count;
        }
        self.clear(slot / BITS, 1 << (slot % BITS), 1);
        1
    }

    /// Frees as many whole [`STREAK`]s as begin `blocks`, of which the first is `slot`.
    #[inline(never)]
    fn release_streak(self, slot: usize, blocks: &[usize]) -> usize {
        let (size, &[first, second, ..]) = (self.geometry().size(), blocks) else { return 0 };
        let (step, room) = if second > first {
            (size, self.geometry().slots() - slot)
        } else {
            (size.wrapping_neg(), slot + 1)
        };
        let mut expected: [usize; STREAK] =
            core::array::from_fn(|at| first.wrapping_add(step.wrapping_mul(at)));
        // There is no branch for each block, so the compiler compares several at once.
        let is_in_order = |chunk: &&[usize]| {
            let differences =
                chunk.iter().zip(&expected).fold(0, |all, (block, it)| all | (block ^ it));
            expected.iter_mut().for_each(|it| *it = it.wrapping_add(step.wrapping_mul(STREAK)));
            differences == 0
        };
        let count = blocks
            .get(..room)
            .unwrap_or(blocks)
            .chunks_exact(STREAK)
            .take_while(is_in_order)
            .count()
            * STREAK;
        let low = if second > first { slot } else { slot + 1 - count };
        if count != 0 {
            masks(low, low + count - 1)
                .for_each(|(word, bits)| self.clear(word, bits, bits.count_ones() as u16));
        }
        count
    }

    /// Marks the `count` slots that have these bits in a word of the bitmap as free.
    #[inline(always)]
    fn clear(self, index: usize, bits: usize, count: u16) {
        let (word, record) = (self.segment.bitmap_word(index), self.record());
        let before = word.get();
        if before & bits != bits {
            let slot = index * BITS + (bits & !before).trailing_zeros() as usize;
            fatal(Misuse::DoubleFree, self.slots().start + slot * self.geometry().size());
        }
        word.set(before ^ bits);
        record.first_word.set(record.first_word.get().min(index as u16));
        record.used.set(record.used.get() - count);
    }
}

/// Each word of a bitmap that holds some of the slots from `first` to `last`, with their bits.
#[inline]
fn masks(first: usize, last: usize) -> impl Iterator<Item = (usize, usize)> {
    (first / BITS..last / BITS + 1).map(move |word| {
        let from_first = usize::MAX << first.saturating_sub(word * BITS);
        (word, from_first & usize::MAX >> (word * BITS + BITS - 1).saturating_sub(last))
    })
}
