//! A set of free runs, in lists by length, so that a good fit is found in constant time.
//!
//! Runs that touch are merged. A run is identified by its last segment, whose record holds the
//! links. Runs are cut from the front, so using up a long one touches the links of one record.

use core::iter::successors;

use crate::pages::map::Record;
use crate::pages::{OwnedRun, Segment};
use crate::sys::message::{Misuse, fatal};
use crate::units::{Extent, SEGMENT, align_up};

const LISTS: usize = 128;
/// How many runs of one list a search tries before it moves on to longer ones.
const TRIES: usize = 3;

/// One list for each length up to 16 segments, then 8 for each doubling, and one for the rest.
#[inline]
fn list_of(len: usize) -> usize {
    let segments = len / SEGMENT;
    let shift = (segments | 8).ilog2() as usize - 3;
    (shift * 8 + (segments >> shift)).min(LISTS - 1)
}

#[inline]
fn record(address: usize) -> &'static Record {
    Segment::of(address).record()
}

/// When zeroed, the set is empty. Its runs name it by its address, so it must not move.
pub(crate) struct FreeRuns {
    bytes: usize,
    /// A bit for each list that is not empty.
    pub(crate) occupied: u128,
    /// The position of a walk over the runs, which stays valid when runs are added or removed: the
    /// current list, and the last segment of the next run, or 0.
    walk_list: usize,
    walk_next: usize,
    /// The last segment of the first run of each list, or 0.
    pub(crate) heads: [usize; LISTS],
}

impl FreeRuns {
    pub(super) const fn new() -> Self {
        Self { bytes: 0, occupied: 0, walk_list: 0, walk_next: 0, heads: [0; LISTS] }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The length of the run of this set that begins or ends in the segment at `address`.
    #[inline]
    fn len_at(&self, address: usize) -> Option<usize> {
        let record = Segment::find(address)?.record();
        (record.listed_in.get() == core::ptr::from_ref(self).addr()).then(|| record.len.get())
    }

    /// The run that starts where some other run ends.
    #[inline]
    pub(crate) fn starting_at(&self, start: usize) -> Option<Extent> {
        self.len_at(start).map(|len| Extent::new(start, len))
    }

    /// The run that ends where some other run starts.
    #[inline]
    pub(super) fn ending_at(&self, end: usize) -> Option<Extent> {
        self.len_at(end.wrapping_sub(SEGMENT)).map(|len| Extent::new(end - len, len))
    }

    /// Adds a run, and returns the one that it has become part of.
    #[inline]
    pub(crate) fn put(&mut self, run: OwnedRun) -> Extent {
        let mut range = run.range();
        if !range.is_empty() {
            for neighbour in
                [self.ending_at(range.start), self.starting_at(range.end)].into_iter().flatten()
            {
                self.remove(neighbour);
                range = range.union(neighbour);
            }
            self.insert(range);
        }
        range
    }

    /// Takes `part` out of the run `whole`, whose other segments stay.
    #[inline]
    pub(crate) fn carve(&mut self, whole: Extent, part: Extent) -> OwnedRun {
        if part.is_empty()
            || whole.overlap(part) != part
            || self.starting_at(whole.start) != Some(whole)
        {
            fatal(Misuse::BrokenRecords, part.start);
        }
        self.remove(whole);
        for rest in [Extent { end: part.start, ..whole }, Extent { start: part.end, ..whole }] {
            if !rest.is_empty() {
                self.insert(rest);
            }
        }
        // SAFETY: the segments were in the set, and are not any more.
        unsafe { OwnedRun::new(part) }
    }

    /// Takes at least `len` bytes at a multiple of `align`, and up to `most` if the run has them.
    #[inline]
    pub(crate) fn take(&mut self, len: usize, most: usize, align: usize) -> Option<OwnedRun> {
        let whole = self.find(len, align)?;
        let start = align_up(whole.start, align);
        Some(self.carve(whole, Extent::new(start, most.min(whole.end - start))))
    }

    #[inline]
    fn insert(&mut self, run: Extent) {
        let (list, last) = (list_of(run.len()), record(run.last_segment()));
        for end in [record(run.start), last] {
            end.len.set(run.len());
            end.listed_in.set(core::ptr::from_ref(self).addr());
        }
        let next = core::mem::replace(&mut self.heads[list], run.last_segment());
        last.previous.set(0);
        last.next.set(next);
        if next != 0 {
            record(next).previous.set(run.last_segment());
        }
        self.occupied |= 1 << list;
        self.bytes += run.len();
    }

    #[inline]
    fn remove(&mut self, run: Extent) {
        let (list, last) = (list_of(run.len()), record(run.last_segment()));
        [record(run.start), last].iter().for_each(|end| end.listed_in.set(0));
        let (previous, next) = (last.previous.get(), last.next.get());
        if self.walk_next == run.last_segment() {
            self.walk_next = next;
        }
        if next != 0 {
            record(next).previous.set(previous);
        }
        if previous != 0 {
            record(previous).next.set(next);
        } else {
            self.heads[list] = next;
            self.occupied &= !(u128::from(next == 0) << list);
        }
        self.bytes -= run.len();
    }

    /// A short run that has room for `len` bytes at a multiple of `align`.
    #[inline]
    pub(super) fn find(&self, len: usize, align: usize) -> Option<Extent> {
        let mut lists = self.occupied & u128::MAX << list_of(len);
        while lists != 0 {
            let mut runs = self.list(lists.trailing_zeros() as usize).take(TRIES);
            let skipped = |run: &Extent| run.start.wrapping_neg() & (align - 1);
            if let Some(run) = runs.find(|run| run.len().saturating_sub(skipped(run)) >= len) {
                return Some(run);
            }
            lists &= lists - 1;
        }
        None
    }

    #[inline]
    fn list(&self, list: usize) -> impl Iterator<Item = Extent> + use<> {
        let after = |run: &Extent| with_last_segment(record(run.last_segment()).next.get());
        successors(with_last_segment(self.heads[list % LISTS]), after)
    }

    /// One of the longest runs.
    pub(crate) fn longest(&self) -> Option<Extent> {
        self.list(self.occupied.checked_ilog2()? as usize).next()
    }

    pub(crate) fn take_longest(&mut self) -> Option<OwnedRun> {
        self.longest().map(|run| self.carve(run, run))
    }

    /// Starts a walk from the longest lists down. It may miss runs that are added meanwhile.
    pub(super) fn start_walk(&mut self) {
        (self.walk_list, self.walk_next) = (LISTS, 0);
    }

    pub(super) fn step(&mut self) -> Option<Extent> {
        while self.walk_next == 0 {
            self.walk_list = self.walk_list.checked_sub(1)?;
            self.walk_next = self.heads[self.walk_list % LISTS];
        }
        let run = with_last_segment(self.walk_next)?;
        self.walk_next = record(run.last_segment()).next.get();
        Some(run)
    }

    /// Makes the walk visit `rest`, which is what remains of the run that it last returned.
    pub(super) fn revisit(&mut self, rest: Extent) {
        if !rest.is_empty() && list_of(rest.len()) == self.walk_list {
            self.walk_next = rest.last_segment();
        }
    }
}

#[inline]
fn with_last_segment(address: usize) -> Option<Extent> {
    let len = (address != 0).then(|| record(address).len.get())?;
    Some(Extent::new(address + SEGMENT - len, len))
}
