//! A list of spans, linked through their records.

use crate::pages::map::Record;
use crate::pages::{Segment, Span};

/// A circular, doubly linked list, which is empty when zeroed. Whoever has access to the list may
/// use the spans in it.
pub(crate) struct SpanList {
    /// The address of the first span, or 0.
    first: usize,
}

#[inline]
fn record(address: usize) -> &'static Record {
    Segment::of(address).record()
}

impl SpanList {
    pub(super) const fn new() -> Self {
        Self { first: 0 }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.first == 0
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<Span> {
        (!self.is_empty()).then(|| Span::around(self.first))?
    }

    pub(super) fn last(&self) -> Option<Span> {
        Span::around(self.first()?.record().previous.get())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Span> {
        let next = |span: &Span| Some(span.record().next.get()).filter(|&next| next != self.first);
        core::iter::successors(self.first(), move |span| Span::around(next(span)?))
    }

    #[inline]
    pub(super) fn push_first(&mut self, span: Span) {
        let base = span.range().start;
        let (previous, next) = if self.is_empty() {
            (base, base)
        } else {
            (record(self.first).previous.get(), self.first)
        };
        span.record().previous.set(previous);
        span.record().next.set(next);
        record(previous).next.set(base);
        record(next).previous.set(base);
        self.first = base;
    }

    /// Takes out a span that is in this list.
    #[inline]
    pub(super) fn remove(&mut self, span: Span) {
        let (base, previous, next) =
            (span.range().start, span.record().previous.get(), span.record().next.get());
        if next == base {
            self.first = 0;
            return;
        }
        record(previous).next.set(next);
        record(next).previous.set(previous);
        if self.first == base {
            self.first = next;
        }
    }
}
