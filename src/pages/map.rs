//! The address map: from any address to what is known about its segment.
//!
//! Address space is cut into regions of 32 MiB. A region in which we have mapped anything has a
//! record, found through a hash table, so nothing here depends on how wide addresses are. A record
//! is 1.8% of its region, is touched only where it is used, and is never unmapped: a reference
//! into one is always safe to hold.

use core::ptr::{self, NonNull};

use super::run::OwnedRun;
use crate::size_class::{SizeClass, WORD};
use crate::sync::atomic::{AtomicPtr, Ordering};
use crate::sync::{Guarded, Relaxed, Zeroed};
use crate::sys::message::{Misuse, fatal};
use crate::sys::{Purpose, memory};
use crate::units::{CACHE_LINE, Extent, HUGE_PAGE, PAGE, SEGMENT, StripeId, align_down, rarely};

pub(crate) const REGION: usize = 32 << 20;
const SEGMENTS: usize = REGION / SEGMENT;
/// Regions share a chain only if they lie a multiple of 256 GiB apart.
const CHAINS: usize = if usize::BITS > 32 { 8192 } else { 128 };

static REGIONS: [AtomicPtr<Region>; CHAINS] = [const { AtomicPtr::new(ptr::null_mut()) }; CHAINS];
/// A count of the records that exist.
static REGION_COUNT: Relaxed<usize> = Relaxed::zero();

/// The record of one region. A segment's entries are written only by whoever owns the segment, or
/// holds the lock of the bin or the free list that it is in.
#[repr(C, align(4096))]
struct Region {
    /// `address / REGION`. This and `next` are fixed before the record is published.
    number: Guarded<usize>,
    next: AtomicPtr<Region>,
    /// For each 2 MiB, whether the system has been asked for a huge page there. Any thread that
    /// owns pages in it may change the flag. A lost race only costs one wrong `madvise`.
    huge_pages: [Relaxed<bool>; REGION / HUGE_PAGE],
    /// An encoded [`Tag`]. It does not change while a block in the segment is live.
    tags: [Relaxed<u32>; SEGMENTS],
    /// A bit for each page: see [`dirty`](super::dirty).
    dirty: [Guarded<u16>; SEGMENTS],
    /// The epoch in which the segment last became free.
    freed_in: [Guarded<u8>; SEGMENTS],
    /// The number of the private arena that has the segment, or 0. It changes only as the tag may.
    #[cfg(feature = "heaps")]
    private_arenas: [Relaxed<u32>; SEGMENTS],
    details: [Details; REGION / HUGE_PAGE],
}

// SAFETY: it is made of atomic integers and pointers, and is aligned to a page.
unsafe impl Zeroed for Region {}

/// The part of a region's record that describes 2 MiB, and is given back when they are unmapped.
#[repr(C, align(4096))]
pub(super) struct Details {
    records: [Record; HUGE_PAGE / SEGMENT],
    /// The bitmaps past their first line, with the second lines of all together, and so on. Only
    /// the smallest classes need many, so most of these pages are never touched.
    lines: [[Line; HUGE_PAGE / SEGMENT]; SEGMENT / WORD / 8 / CACHE_LINE - 1],
    #[cfg(feature = "heaps")]
    links: [Links; HUGE_PAGE / SEGMENT],
}

/// The neighbours of a span or a large block among the [members](super::members) of its arena.
#[cfg(feature = "heaps")]
pub(super) struct Links {
    pub(super) previous: Guarded<usize>,
    pub(super) next: Guarded<usize>,
}

const WORDS_IN_LINE: usize = CACHE_LINE / size_of::<usize>();

#[repr(align(64))]
struct Line([Guarded<usize>; WORDS_IN_LINE]);

/// What is known about the span, large block or free run that begins or ends in a segment.
#[repr(C)]
pub(crate) struct Record {
    /// The neighbours of a span or a free run in its list.
    pub(crate) previous: Guarded<usize>,
    pub(crate) next: Guarded<usize>,
    /// The length of a free run, or of a large block's run.
    pub(crate) len: Guarded<usize>,
    /// At the ends of a free run, the address of the set that lists it. Otherwise 0. Anyone may
    /// read it: it changes to or from a set's address only under that set's lock.
    pub(crate) listed_in: Relaxed<usize>,
    /// The address of the live large block, or 0, and the end of the bytes that it may use.
    pub(crate) block: Relaxed<usize>,
    pub(crate) block_end: Guarded<usize>,
    /// For a span: `used = bits set in its bitmap`.
    pub(crate) used: Guarded<u16>,
    /// Slots from here up have never been handed out, and hold zeroes.
    pub(crate) untouched_from: Guarded<u16>,
    /// Every word of the bitmap before this one is full.
    pub(crate) first_word: Guarded<u16>,
    /// The bin's list that the span is in, and the epoch in which a block last left or came back.
    pub(crate) place: Guarded<u8>,
    pub(crate) active_in: Guarded<u8>,
    bitmap: Line,
}

/// What a segment is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    Unmapped,
    Free,
    /// `index` counts the span's segments before this one.
    Span {
        owner: StripeId,
        class: SizeClass,
        index: usize,
    },
    Large(StripeId),
}

impl Tag {
    const FREE: u8 = 254;
    const LARGE: u8 = 255;

    /// A byte for the kind or class, four bits for the index, and the owner.
    #[inline]
    fn encode(self) -> u32 {
        (match self {
            Self::Unmapped => 0,
            Self::Free => Self::FREE.into(),
            Self::Span { owner, class, index } => {
                (class.index() + 1) | index << 8 | owner.index() << 12
            }
            Self::Large(owner) => usize::from(Self::LARGE) | owner.index() << 12,
        }) as u32
    }

    #[inline]
    fn decode(word: u32) -> Self {
        let (kind, owner) = (word as u8, StripeId::new(word as usize >> 12));
        match SizeClass::from_index(usize::from(kind).wrapping_sub(1)) {
            Some(class) => Self::Span { owner, class, index: word as usize >> 8 & 15 },
            None if kind == Self::LARGE => Self::Large(owner),
            None if kind == Self::FREE => Self::Free,
            None => Self::Unmapped,
        }
    }
}

/// One segment's entry in the map.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    region: &'static Region,
    index: usize,
}

impl Segment {
    /// Looks up any address. Returns `None` if its region has no record.
    #[inline(always)]
    pub(crate) fn find(address: usize) -> Option<Self> {
        // Acquire: pairs with the exchange in `add_region`, for the whole chain.
        let mut next = chain(address).load(Ordering::Acquire);
        loop {
            // SAFETY: a link is null, or points to a record, which is never unmapped.
            let region = unsafe { next.as_ref() }?;
            if region.number.get() == address / REGION {
                return Some(Self { region, index: address % REGION / SEGMENT });
            }
            rarely();
            // Relaxed: it was fixed before the head was published.
            next = region.next.load(Ordering::Relaxed);
        }
    }

    /// Looks up an address that should be ours, and ends the process if its region has no record.
    #[inline]
    pub(crate) fn of(address: usize) -> Self {
        Self::find(address).unwrap_or_else(|| fatal(Misuse::NotOurs, address))
    }

    #[inline]
    pub(crate) fn tag(self) -> Tag {
        Tag::decode(self.region.tags[self.index % SEGMENTS].get())
    }

    #[inline]
    pub(super) fn details(self) -> (&'static Details, usize) {
        const PER_DETAILS: usize = HUGE_PAGE / SEGMENT;
        (&self.region.details[self.index % SEGMENTS / PER_DETAILS], self.index % PER_DETAILS)
    }

    #[inline]
    pub(crate) fn record(self) -> &'static Record {
        let (details, index) = self.details();
        &details.records[index]
    }

    /// A word of the bitmap of the span that begins here. Where there is no span, all are zero.
    #[inline]
    pub(crate) fn bitmap_word(self, word: usize) -> &'static Guarded<usize> {
        let (details, index) = self.details();
        let later = details.lines.get((word / WORDS_IN_LINE).wrapping_sub(1));
        &later.map_or(&details.records[index].bitmap, |lines| &lines[index]).0[word % WORDS_IN_LINE]
    }

    #[cfg(feature = "heaps")]
    #[inline(always)]
    pub(super) fn private_arena(self) -> &'static Relaxed<u32> {
        &self.region.private_arenas[self.index % SEGMENTS]
    }

    #[cfg(feature = "heaps")]
    pub(super) fn links(self) -> &'static Links {
        let (details, index) = self.details();
        &details.links[index]
    }

    pub(crate) fn is_in_huge_page(self) -> &'static Relaxed<bool> {
        &self.region.huge_pages[self.index % SEGMENTS / (HUGE_PAGE / SEGMENT)]
    }

    #[inline]
    pub(crate) fn freed_in(self) -> &'static Guarded<u8> {
        &self.region.freed_in[self.index % SEGMENTS]
    }
}

#[inline(always)]
fn chain(address: usize) -> &'static AtomicPtr<Region> {
    &REGIONS[address / REGION % CHAINS]
}

/// Visits the entry in one of the regions' arrays, and the address, of each segment that `range`
/// touches.
#[inline]
fn visit<T: 'static>(
    range: Extent,
    array: impl Fn(&'static Region) -> &'static [T; SEGMENTS],
    mut each: impl FnMut(&'static T, usize),
) {
    let mut at = align_down(range.start, SEGMENT);
    while at < range.end {
        let first = Segment::of(at);
        for entry in
            array(first.region).iter().skip(first.index).take((range.end - at).div_ceil(SEGMENT))
        {
            each(entry, at);
            at += SEGMENT;
        }
    }
}

#[inline]
pub(crate) fn visit_dirty_bits(range: Extent, each: impl FnMut(&'static Guarded<u16>, usize)) {
    visit(range, |region| &region.dirty, each);
}

/// Tags every segment of a run. For a span, `tag` is that of the first.
#[inline]
pub(crate) fn set_tags(run: &OwnedRun, tag: Tag) {
    let (mut word, step) = (tag.encode(), u32::from(matches!(tag, Tag::Span { .. })) << 8);
    visit(
        run.range(),
        |region| &region.tags,
        |entry, _| {
            entry.set(word);
            word += step;
        },
    );
}

#[inline]
pub(crate) fn set_freed_in(run: &OwnedRun, epoch: u8) {
    visit(run.range(), |region| &region.freed_in, |entry, _| entry.set(epoch));
}

#[cfg(feature = "heaps")]
pub(super) fn set_private_arena(run: Extent, number: u32) {
    visit(run, |region| &region.private_arenas, |entry, _| entry.set(number));
}

/// Gives every segment of `range` an entry. `None` if there is no memory for that.
pub(crate) fn cover(range: Extent) -> Option<()> {
    let missing = range.each(REGION).filter(|&address| Segment::find(address).is_none()).count();
    Regions::map(missing).map(|regions| regions.cover(range))
}

/// Records that have yet to be given a region. Those left over are unmapped.
pub(crate) struct Regions(Extent);

impl Regions {
    fn map(count: usize) -> Option<Self> {
        let len = count.checked_mul(Region::mapped_size())?;
        let map = || Some(Extent::mapped_at(memory::map(len, 1, Purpose::Reserve)?, len));
        if count == 0 { Some(Extent::EMPTY) } else { map() }.map(Self)
    }

    /// Maps enough records to cover `len` bytes at any address.
    pub(crate) fn for_len(len: usize) -> Option<Self> {
        Self::map(len / REGION + 2)
    }

    /// Gives every segment of `range` an entry. The caller has mapped enough records for that.
    pub(crate) fn cover(mut self, range: Extent) {
        range.each(REGION).for_each(|address| self.add_region(address));
    }

    fn add_region(&mut self, address: usize) {
        // Acquire: as in `Segment::find`. It is read first, so that the exchange notices any later
        // record.
        let mut head = chain(address).load(Ordering::Acquire);
        while Segment::find(address).is_none() && !self.0.is_empty() {
            let record = self.0.pointer().cast::<Region>();
            // SAFETY: it is mapped, valid as zeroes, and ours alone until the exchange succeeds.
            let region = unsafe { record.as_ref() };
            region.number.set(address / REGION);
            // Relaxed: the exchange publishes it.
            region.next.store(head, Ordering::Relaxed);
            // Release: publishes the record. Acquire: as in `Segment::find`.
            let (new, link) = (record.as_ptr(), chain(address));
            match link.compare_exchange(head, new, Ordering::AcqRel, Ordering::Acquire) {
                Ok(_) => {
                    REGION_COUNT.add(1);
                    self.0.start += Region::mapped_size();
                }
                Err(newer) => head = newer,
            }
        }
    }
}

impl Drop for Regions {
    fn drop(&mut self) {
        // SAFETY: these were never published.
        let _ = self.0.is_empty() || unsafe { memory::unmap(self.0.pointer(), self.0.len()) };
    }
}

/// Gives back the pages of the map that describe only `run`, which is in no list and no use.
pub(super) fn forget_details(run: &OwnedRun) {
    let range = run.range().inner(HUGE_PAGE);
    // On a 32-bit target, the end of the last region would overflow.
    let region = |start: usize| Extent { start, end: start.saturating_add(REGION) };
    for part in range.each(REGION).map(|start| range.overlap(region(start))) {
        let first = NonNull::from(Segment::of(part.start).details().0).cast();
        let pages = Extent::mapped_at(first, part.len() / HUGE_PAGE * size_of::<Details>())
            .inner(memory::page_size());
        if !pages.is_empty() {
            // SAFETY: the pages are part of a record's mapping, and describe only segments that the
            // caller owns. All in them is atomic, and either is zero or means nothing.
            unsafe { memory::reset(pages.pointer(), pages.len()) };
        }
    }
}

/// The start of each region that has a record.
pub(crate) fn regions() -> impl Iterator<Item = usize> {
    // SAFETY: a link is null, or points to a record, which is never unmapped. Acquire: as in
    // `Segment::find`.
    let follow = |link: &AtomicPtr<Region>| unsafe { link.load(Ordering::Acquire).as_ref() };
    let chains = REGIONS
        .iter()
        .flat_map(move |head| core::iter::successors(follow(head), move |at| follow(&at.next)));
    chains.map(|region| region.number.get() * REGION)
}

/// How many records there are, and the address space that each takes.
pub(crate) fn mapped_size() -> (usize, usize) {
    (REGION_COUNT.get(), Region::mapped_size())
}

/// About how much memory the map takes while `spans` bytes are in spans.
pub(crate) fn memory_use(spans: usize) -> usize {
    mapped_size().0 * PAGE + spans.div_ceil(HUGE_PAGE) * 3 * PAGE
}
