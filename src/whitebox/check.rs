//! The heap checker: it walks the address map, and compares every list and count with what it finds.

use core::alloc::Layout;
use core::iter::successors;
use std::collections::BTreeMap;
use std::vec::Vec;

use super::{caches, privates};
use crate::arena::bin::{Bin, Place};
use crate::arena::stripe::Stripe;
use crate::heap::Heap;
use crate::pages::map::{self, REGION};
use crate::pages::{LEDGER, LargeBlock, Segment, Span, Tag, backing, dirty};
use crate::segments::FreeRuns;
use crate::size_class::SizeClass;
use crate::sync::Zeroed;
use crate::sys::memory;
use crate::units::{Block, Extent, HUGE_PAGE, PAGE, SEGMENT};

/// What a sound heap was found to hold, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Census {
    /// In blocks that the caches hold.
    pub cached: usize,
    /// In pages that have not gone back to the system.
    pub committed: usize,
    /// All that is mapped, records included.
    pub address_space: usize,
}

/// A block that is with a cache or with the program.
#[derive(Clone, Copy, Debug)]
struct Out {
    bytes: Extent,
    class: Option<SizeClass>,
}

/// What the address map holds, in rising order.
#[derive(Default)]
struct Found {
    /// By stripe and class.
    spans: BTreeMap<(usize, usize), Vec<Span>>,
    large_bytes: BTreeMap<usize, usize>,
    members: privates::Members,
    free_segments: Vec<usize>,
    out: Vec<Out>,
    committed: usize,
    mapped: usize,
}

pub(super) fn check(heap: &Heap, live: impl Iterator<Item = (usize, Layout)>) -> Census {
    let mut found = Found::default();
    found.walk_map();
    found.check_free_runs(heap);
    for (index, stripe) in heap.arenas.stripes.iter() {
        let large_bytes = found.large_bytes.remove(&index).unwrap_or(0);
        assert_eq!(stripe.runs.lock().large_bytes, large_bytes, "a stripe's large bytes");
        for class in SizeClass::all() {
            check_bin(
                &stripe.bin(class).lock(),
                &found.spans.remove(&(index, class.index())).unwrap_or_default(),
            );
        }
    }
    assert!(found.spans.is_empty() && found.large_bytes.is_empty(), "an owner does not exist");
    assert_eq!(LEDGER.committed.get(), found.committed, "the ledger's committed bytes");
    assert!(LEDGER.peak.get() >= found.committed, "the peak is below what is committed");

    let (mut cached, slab_records) = caches::check(heap);
    cached.extend(core::mem::take(&mut found.members).check(&heap.arenas.privates, check_bin));
    let cached_bytes = cached.iter().map(|(_, class)| class.size()).sum();
    let cached = cached.into_iter().map(|(at, class)| (at, class.size(), Some(class), "cached"));
    let live = live.map(|(at, layout)| (at, layout.size(), SizeClass::of(layout), "live"));
    found.account_for(cached.chain(live).collect());

    let stats = super::stats(heap);
    let out: usize = found.out.iter().map(|block| block.bytes.len()).sum();
    assert_eq!(
        [stats.allocated, stats.cached, stats.committed, stats.mapped],
        [out - cached_bytes, cached_bytes, found.committed, found.mapped],
        "the statistics: allocated, cached, committed, mapped"
    );
    let (regions, region_size) = map::mapped_size();
    let records = regions * region_size
        + heap.arenas.stripes.iter().count() * Stripe::mapped_size()
        + privates::mapped_size(&heap.arenas.privates)
        + slab_records;
    Census {
        cached: cached_bytes,
        committed: found.committed,
        address_space: found.mapped + records,
    }
}

impl Found {
    fn walk_map(&mut self) {
        let mut regions: Vec<_> = map::regions().collect();
        regions.sort_unstable();
        assert!(regions.is_sorted_by(|one, next| one < next), "a region has two records");
        assert_eq!(regions.len(), map::mapped_size().0, "the count of regions");
        let each =
            |unit| regions.iter().flat_map(move |&start| Extent::new(start, REGION).each(unit));

        let huge_pages = each(HUGE_PAGE).filter(|&at| Segment::of(at).is_in_huge_page().get());
        let is_dirty = |&at: &usize| {
            assert_eq!(dirty::count(Extent::new(at, HUGE_PAGE)), HUGE_PAGE, "a huge page")
        };
        assert_eq!(
            backing::HUGE_PAGES.get(),
            huge_pages.inspect(is_dirty).count(),
            "the count of huge pages"
        );

        let mut reached = 0;
        for at in each(SEGMENT) {
            let (segment, range) = (Segment::of(at), Extent::new(at, SEGMENT));
            self.committed += dirty::count(range);
            self.mapped += if segment.tag() == Tag::Unmapped { 0 } else { SEGMENT };
            match segment.tag() {
                _ if at < reached => {}
                Tag::Unmapped => {
                    assert_eq!(dirty::count(range), 0, "{at:#x} is dirty and unmapped")
                }
                Tag::Free => {
                    expect_clean_pages_zero(range, "a clean page");
                    assert_eq!(privates::arena_of(range), None, "{at:#x} is free");
                    self.free_segments.push(at);
                }
                Tag::Span { .. } => reached = self.note_span(at),
                Tag::Large(_) => reached = self.note_large(at),
            }
        }
    }

    /// Returns its end.
    fn note_span(&mut self, base: usize) -> usize {
        let span = Span::around(base).expect("it has a span's tag");
        let (owner, class, record) = (span.owner(), span.class(), span.record());
        for (index, at) in Extent::new(base, class.geometry().span_len()).each(SEGMENT).enumerate()
        {
            assert_eq!(
                Segment::of(at).tag(),
                Tag::Span { owner, class, index },
                "the tag of {at:#x}"
            );
        }
        let (before, untouched_from) = (self.out.len(), usize::from(record.untouched_from.get()));
        let (bits, slots) = (usize::BITS as usize, class.geometry().slots());
        for word in 0..slots.div_ceil(bits) {
            let mut used = Segment::of(base).bitmap_word(word).get();
            assert!(
                word >= record.first_word.get().into() || used == usize::MAX,
                "a free slot before the first word"
            );
            while used != 0 {
                let slot = word * bits + used.trailing_zeros() as usize;
                assert!(
                    slot < slots.min(untouched_from),
                    "{base:#x} has a block among its untouched slots"
                );
                self.note_out(
                    Extent::new(span.slots().start + slot * class.size(), class.size()),
                    Some(class),
                );
                used &= used - 1;
            }
        }
        assert_eq!(span.used(), self.out.len() - before, "the used count of {base:#x}");
        if untouched_from < slots {
            expect_zero(
                Extent {
                    start: span.slots().start + untouched_from * class.size(),
                    ..span.range()
                },
                "an untouched slot",
            );
        }
        expect_clean_pages_zero(span.range(), "a swept page");
        match privates::arena_of(span.range()) {
            Some(arena) => self.members.of(arena).0.push(span),
            None => self.spans.entry((owner.index(), class.index())).or_default().push(span),
        }
        span.range().end
    }

    /// Returns the end of its run.
    fn note_large(&mut self, start: usize) -> usize {
        let address = Segment::of(start).record().block.get();
        assert!(
            (start..start + PAGE).contains(&address),
            "no block begins in the run at {start:#x}"
        );
        let live = LargeBlock::at(Block::at(address).expect("it is not zero"));
        assert!(
            live.bytes.end <= live.run.end && live.run.len().is_multiple_of(SEGMENT),
            "a large block's run"
        );
        assert!(
            live.run.each(SEGMENT).all(|at| Segment::of(at).tag() == Tag::Large(live.owner)),
            "a large block's tags"
        );
        self.note_out(live.bytes, None);
        privates::arena_of(live.run).inspect(|&arena| self.members.of(arena).1.push(live));
        *self.large_bytes.entry(live.owner.index()).or_default() += live.bytes.len();
        live.run.end
    }

    fn note_out(&mut self, bytes: Extent, class: Option<SizeClass>) {
        let pages = bytes.outer(PAGE);
        assert_eq!(dirty::count(pages), pages.len(), "{bytes:x?} has a page that is not dirty");
        self.out.push(Out { bytes, class });
    }

    /// Every free segment is in exactly one set.
    fn check_free_runs(&self, heap: &Heap) {
        let (mut listed, mut free) = (Vec::new(), 0);
        for pool in &heap.arenas.segments.pools {
            let pool = pool.lock();
            let clean = runs_of(&pool.clean);
            assert!(
                clean.iter().all(|&run| dirty::count(run) == 0),
                "a clean run has a dirty page"
            );
            listed.extend(clean.into_iter().chain(runs_of(&pool.dirty)));
            free += pool.dirty.bytes();
        }
        assert_eq!(heap.arenas.segments.free(), free, "the pools' free bytes");
        for (index, stripe) in heap.arenas.stripes.iter() {
            let spare: Vec<_> = stripe.runs.lock().spare.iter().flat_map(runs_of).collect();
            let is_hinted =
                heap.arenas.hints.has_spare.starting_at(0).any(|member| member == index);
            assert!(is_hinted || spare.is_empty(), "hidden spare runs");
            listed.extend(spare);
        }
        listed.sort_unstable_by_key(|run| run.start);
        assert!(
            listed.iter().flat_map(|run| run.each(SEGMENT)).eq(self.free_segments.iter().copied()),
            "the free runs"
        );
    }

    /// The blocks that are held are exactly those that are out.
    fn account_for(&self, mut held: Vec<(usize, usize, Option<SizeClass>, &str)>) {
        held.sort_unstable_by_key(|&(address, ..)| address);
        for pair in held.windows(2) {
            let ((one, .., first), (other, .., second)) = (pair[0], pair[1]);
            assert_ne!(one, other, "a block is held twice: {first} and {second}");
        }
        let mut out = self.out.iter();
        for (address, size, class, holder) in held {
            let block = out.next().filter(|block| block.bytes.start <= address);
            let Some(block) = block else { panic!("{address:#x} is both {holder} and free") };
            assert_eq!(block.bytes.start, address, "{block:x?} is lost");
            assert!(
                block.class == class && block.bytes.len() >= size,
                "{block:x?} is not of its size"
            );
        }
        assert!(out.as_slice().is_empty(), "{:x?} is lost", out.next());
    }
}

fn runs_of(set: &FreeRuns) -> Vec<Extent> {
    let mut runs = Vec::new();
    for (list, &head) in set.heads.iter().enumerate() {
        assert_eq!(set.occupied >> list & 1 != 0, head != 0, "the bit of free list {list}");
        let (mut previous, mut at) = (0, head);
        while at != 0 {
            let record = Segment::find(at).expect("a free list leaves the heap").record();
            let run = Extent::new((at + SEGMENT).wrapping_sub(record.len.get()), record.len.get());
            assert_eq!(set.starting_at(run.start), Some(run), "the ends of a free run");
            assert_eq!(set.starting_at(run.end), None, "{run:x?} is not merged with the next");
            // This also ends a cycle.
            assert_eq!(record.previous.get(), previous, "a free run's link");
            runs.push(run);
            (previous, at) = (at, record.next.get());
        }
    }
    assert_eq!(set.bytes(), runs.iter().map(|run| run.len()).sum(), "the count of free bytes");
    runs
}

/// `spans` are those whose tags name this bin, in rising order.
fn check_bin(bin: &Bin, spans: &[Span]) {
    assert_eq!(bin.spans, spans.len(), "a bin's count of spans");
    assert_eq!(bin.used, spans.iter().map(|span| span.used()).sum(), "a bin's used count");
    assert_eq!(
        bin.dirty,
        spans.iter().map(|span| dirty::count(span.range())).sum(),
        "a bin's dirty bytes"
    );
    for &span in spans {
        let (place, is_full) = (Place::of(span), span.used() == span.geometry().slots());
        assert!(place != Place::Sweeping && (place == Place::Full) == is_full, "a span's place");
        assert!(span.used() != 0 || place == Place::Active, "an empty span would never go back");
    }
    for place in [Place::Active, Place::Swept] {
        let first = bin.lists[place as usize].first().map(|span| span.range().start);
        let next = |&at: &usize| {
            let next = Segment::of(at).record().next.get();
            // This also ends a cycle that leaves the first span out.
            assert_eq!(
                (Segment::of(next).record().previous.get(), next % SEGMENT),
                (at, 0),
                "span links"
            );
            Some(next).filter(|&next| Some(next) != first)
        };
        let mut linked: Vec<_> = successors(first, next).collect();
        linked.sort_unstable();
        let marked = spans.iter().filter(|&&span| Place::of(span) == place);
        assert!(marked.map(|span| span.range().start).eq(linked), "the spans that are {place:?}");
    }
}

fn expect_clean_pages_zero(range: Extent, what: &str) {
    if dirty::count(range) == 0 {
        return expect_zero(range, what);
    }
    let pages = range.each(memory::page_size()).map(|at| Extent::new(at, memory::page_size()));
    pages.filter(|&page| dirty::count(page) != page.len()).for_each(|page| expect_zero(page, what));
}

/// Pages that are not in memory are taken to be zero, so that looking does not bring them in.
fn expect_zero(range: Extent, what: &str) {
    const ZEROES: &[u8] = &[0; PAGE];
    let (whole, page) = (range.outer(memory::page_size()), memory::page_size());
    let mut answers = vec![0; whole.len() / page];
    // Not through `sys`, where it would count as one of the allocator's own calls.
    // SAFETY: there is a byte for each page. If the call fails they stay zero.
    unsafe { libc::mincore(whole.pointer().as_ptr().cast(), whole.len(), answers.as_mut_ptr()) };
    for (start, _) in whole.each(page).zip(answers).filter(|(_, answer)| answer & 1 != 0) {
        let part = range.overlap(Extent::new(start, page));
        // SAFETY: it is mapped, and free.
        let bytes = unsafe { core::slice::from_raw_parts(part.pointer().as_ptr(), part.len()) };
        assert!(
            bytes.chunks(PAGE).all(|chunk| chunk == &ZEROES[..chunk.len()]),
            "{what} at {start:#x} is not zero"
        );
    }
}
