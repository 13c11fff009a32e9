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
    #[inline]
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
        let (first, last) = (slot(range.start), slot(range.end - 1));
        (first / BITS..=last / BITS).all(|word| {
            let from_first = usize::MAX << first.saturating_sub(word * BITS);
            let up_to_last = usize::MAX >> (word * BITS + BITS - 1).saturating_sub(last);
            self.segment.bitmap_word(word).get() & from_first & up_to_last == 0
        })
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
            unsafe { self.release(out) };
            return None;
        };
        let slot = |block| geometry.slot_around(block - first_slot) as u16;
        let untouched_from = record.untouched_from.get();
        record.untouched_from.set(untouched_from.max(slot(high) + 1));
        Some(Taken { blocks, are_zero: slot(low) >= untouched_from, dirtied })
    }

    /// Frees blocks from the start of `blocks` for as long as they lie in this span, and returns
    /// how many. It ends the process if the first is no slot, or if one is free already.
    ///
    /// # Safety
    /// Nobody uses the blocks any more.
    #[inline]
    pub(crate) unsafe fn release(self, blocks: &[usize]) -> usize {
        let (geometry, record, slots) = (self.geometry(), self.record(), self.slots());
        let (size, mut count) = (geometry.size(), 0);
        while let Some(&block) = blocks.get(count) {
            let offset = block.wrapping_sub(slots.start);
            if offset >= slots.len() && count != 0 {
                break;
            }
            let slot = geometry.slot_around(offset % (Geometry::MOST_SEGMENTS * SEGMENT));
            if offset >= slots.len() || slot * size != offset {
                fatal(Misuse::NotABlock, block);
            }
            // Neighbours are often freed in order, and then take one step between them.
            let room = (slot % BITS, (BITS - 1 - slot % BITS).min(geometry.slots() - 1 - slot));
            let (below, above) = neighbours(blocks.get(count..).unwrap_or_default(), size, room);
            let bits = usize::MAX >> (BITS - 1 - below - above) << (slot % BITS - below);
            let word = self.segment.bitmap_word(slot / BITS);
            let free_already = bits & !word.get();
            if free_already != 0 {
                let slot = align_down(slot, BITS) + free_already.trailing_zeros() as usize;
                fatal(Misuse::DoubleFree, slots.start + slot * size);
            }
            word.set(word.get() & !bits);
            record.first_word.set(record.first_word.get().min((slot / BITS) as u16));
            count += 1 + below + above;
        }
        record.used.set((self.used() - count) as u16);
        count
    }
}

/// How many of the blocks after the first continue from it downwards, or else upwards, in steps of
/// `size`. `room` bounds the two.
#[inline]
fn neighbours(blocks: &[usize], size: usize, room: (usize, usize)) -> (usize, usize) {
    let [first, rest @ ..] = blocks else { return (0, 0) };
    let streak = |step: usize, room: usize| {
        let mut expected = *first;
        let continues = |&&block: &&usize| {
            expected = expected.wrapping_add(step);
            block == expected
        };
        rest.get(..room).unwrap_or(rest).iter().take_while(continues).count()
    };
    match rest.first() {
        Some(&next) if next == first.wrapping_sub(size) => (streak(size.wrapping_neg(), room.0), 0),
        Some(&next) if next == first.wrapping_add(size) => (0, streak(size, room.1)),
        _ => (0, 0),
    }
}
