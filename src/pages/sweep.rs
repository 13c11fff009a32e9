//! Sweeping a span: giving back its *idle* pages, which are dirty and overlap no used slot.

use super::span::Span;
use super::{backing, dirty, map};
use crate::policy::Budget;
use crate::size_class::Geometry;
use crate::sys::memory;
use crate::units::{Extent, PAGE, SEGMENT};

/// A bit for each page of a span.
#[derive(Clone, Copy, Default)]
struct Pages([u16; Geometry::MOST_SEGMENTS]);

impl Pages {
    fn idle_in(span: Span) -> Self {
        let (mut idle, range, page_size) = (Self::default(), span.range(), memory::page_size());
        let mut words = idle.0.iter_mut();
        map::visit_dirty_bits(range, |entry, start| {
            let pages = Extent::new(start, SEGMENT).each(page_size);
            let free = pages.map(|at| Extent::new(at, page_size)).filter(|&it| span.is_free(it));
            let bits = free.fold(0, |bits, page| bits | dirty::bits_of(page, start));
            words.next().into_iter().for_each(|word| *word = bits & entry.get());
        });
        idle
    }

    /// The stretches of consecutive pages, in the span `range`.
    fn stretches(self, range: Extent) -> impl Iterator<Item = Extent> {
        let has = move |address: usize| {
            let offset = address - range.start;
            self.0
                .get(offset / SEGMENT)
                .is_some_and(|word| word >> (offset % SEGMENT / PAGE) & 1 != 0)
        };
        let mut pages = range.each(PAGE);
        core::iter::from_fn(move || {
            let start = pages.find(|&page| has(page))?;
            Some(Extent { start, end: pages.find(|&page| !has(page)).unwrap_or(range.end) })
        })
    }
}

/// The ownership of a span's idle pages, while they go back to the system with no lock held.
#[must_use]
pub(crate) struct Sweep {
    span: Span,
    /// How many slots were used when it began.
    used: usize,
    /// The pages to give back, and afterwards those that have gone.
    pages: Pages,
}

impl Sweep {
    /// The bytes that a sweep of `span` would give back.
    pub(crate) fn estimate(span: Span) -> usize {
        Pages::idle_in(span).0.iter().map(|word| word.count_ones() as usize * PAGE).sum()
    }

    /// `None` if the span has no idle page.
    ///
    /// # Safety
    /// Until [`Swept::finish`], no slot is taken from the span, and it is not dissolved.
    pub(crate) unsafe fn start(span: Span) -> Option<Self> {
        let pages = Pages::idle_in(span);
        pages.0.iter().any(|&word| word != 0).then(|| Self { span, used: span.used(), pages })
    }

    /// Gives the pages back. Those that the system refuses stay dirty.
    pub(crate) fn discard(mut self, budget: &mut Budget) -> Swept {
        let range = self.span.range();
        for pages in self.pages.stretches(range) {
            // SAFETY: every slot in these pages is free, and stays so by the promise of `start`.
            if !unsafe { backing::decommit_pages(pages, budget) } {
                let words = self.pages.0.iter_mut().zip(range.each(SEGMENT));
                words.for_each(|(word, start)| *word &= !dirty::bits_of(pages, start));
            }
        }
        Swept(self)
    }
}

/// A [`Sweep`] whose pages have gone back.
#[must_use]
pub(crate) struct Swept(Sweep);

impl Swept {
    /// Returns the span, how many slots were used at the start, and the bytes that have gone back.
    /// The caller holds the lock of the span's bin.
    pub(crate) fn finish(self) -> (Span, usize, usize) {
        let Sweep { span, used, pages } = self.0;
        (span, used, pages.stretches(span.range()).map(dirty::note_returned).sum())
    }
}
