//! Ranges of addresses that are believed to be unmapped.
//!
//! They are only hints for `mmap`: anything else in the process may have mapped one meanwhile.

use crate::dimensions::MOST_HOLES;
use crate::units::{Extent, HUGE_PAGE, align_up};

/// Invariant: the first `len` ranges are in rising order, and no two touch.
pub(super) struct Holes {
    len: usize,
    ranges: [Extent; MOST_HOLES],
}

impl Holes {
    pub(super) const fn new() -> Self {
        Self { len: 0, ranges: [Extent::EMPTY; MOST_HOLES] }
    }

    pub(super) fn all(&self) -> &[Extent] {
        self.ranges.get(..self.len).unwrap_or_default()
    }

    /// Takes from the lowest hole that has `least` bytes at a multiple of `align`, and up to about
    /// `most`. Always choosing the lowest keeps the heap together, so that its free runs merge.
    pub(super) fn take(&mut self, least: usize, most: usize, align: usize) -> Option<Extent> {
        let mut aligned =
            self.all().iter().map(|&hole| Extent { start: align_up(hole.start, align), ..hole });
        let hole = aligned.find(|hole| hole.start != 0 && hole.len() >= least)?;
        Some(self.take_front(hole, most))
    }

    fn take_front(&mut self, hole: Extent, most: usize) -> Extent {
        let end = hole.start + most.min(hole.len());
        // Ending on a boundary lets the last huge page be a whole one.
        let end =
            if most >= HUGE_PAGE { align_up(end, HUGE_PAGE).clamp(end, hole.end) } else { end };
        let taken = Extent { end, ..hole };
        self.remove(taken);
        taken
    }

    /// If a hole contains `range`, takes that range, extended to about `most` bytes where the
    /// hole allows.
    pub(super) fn take_at(&mut self, range: Extent, most: usize) -> Option<Extent> {
        let hole =
            *self.all().iter().find(|hole| hole.start <= range.start && hole.end >= range.end)?;
        Some(self.take_front(Extent { start: range.start, ..hole }, most.max(range.len())))
    }

    pub(super) fn insert(&mut self, range: Extent) {
        self.replace_touching(range, |all| [all, Extent::EMPTY]);
    }

    pub(super) fn remove(&mut self, range: Extent) {
        self.replace_touching(range, |all| {
            [Extent { end: range.start, ..all }, Extent { start: range.end, ..all }]
        });
    }

    /// Removes the holes that touch `range`, and inserts the ranges that `parts` returns for the
    /// union of `range` and those holes. If the list is full, a new hole is forgotten.
    fn replace_touching(&mut self, range: Extent, parts: impl Fn(Extent) -> [Extent; 2]) {
        let first = self.all().partition_point(|hole| hole.end < range.start);
        let count = self.all().partition_point(|hole| hole.start <= range.end) - first;
        let union = self.all().iter().skip(first).take(count).fold(range, |all, &it| all.union(it));
        self.ranges[first..self.len].rotate_left(count);
        self.len -= count;
        for part in parts(union).into_iter().rev().filter(|part| !part.is_empty()) {
            if let Some(from_first) = self.ranges.get_mut(first..=self.len) {
                from_first.rotate_right(1);
                from_first[0] = part;
                self.len += 1;
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::units::SEGMENT;

    #[test]
    fn holes_match_a_map_of_every_segment() {
        let (mut holes, mut is_hole) = (Holes::new(), [false; 200]);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (first, count) = (random.usize(1..180), random.usize(1..20));
            let range = Extent::new(first * SEGMENT, count * SEGMENT);
            let (changed, is_inserted) = match random.u8(..4) {
                0 => (holes.take(range.len(), range.len(), SEGMENT), false),
                1 => (Some(range).inspect(|&range| holes.remove(range)), false),
                _ => (Some(range).inspect(|&range| holes.insert(range)), true),
            };
            for address in changed.into_iter().flat_map(|range| range.each(SEGMENT)) {
                is_hole[address / SEGMENT] = is_inserted;
            }
            let listed = holes.all().iter().flat_map(|hole| hole.each(SEGMENT));
            assert!(listed.eq((0..200).filter(|&at| is_hole[at]).map(|at| at * SEGMENT)));
            assert!(holes.all().is_sorted_by(|one, next| one.end < next.start));
        }
    }

    #[test]
    fn the_lowest_hole_that_fits_is_taken() {
        let mut holes = Holes::new();
        const SEGMENT: usize = HUGE_PAGE / 8;
        let segments = |first: usize, count: usize| Extent::new(first * SEGMENT, count * SEGMENT);
        for hole in [segments(1, 2), segments(5, 4), segments(11, 100)] {
            holes.insert(hole);
        }
        assert_eq!(holes.take(3 * SEGMENT, 6 * SEGMENT, SEGMENT), Some(segments(5, 4)));
        assert_eq!(holes.take(SEGMENT, 9 * SEGMENT, HUGE_PAGE), Some(segments(16, 16)));
        assert_eq!(holes.take(90 * SEGMENT, 90 * SEGMENT, SEGMENT), None);
    }

    #[test]
    fn a_full_list_forgets_new_holes() {
        let mut holes = Holes::new();
        (1..=MOST_HOLES + 100).for_each(|at| holes.insert(Extent::new(2 * at * SEGMENT, SEGMENT)));
        assert_eq!(holes.all().len(), MOST_HOLES);
    }
}
