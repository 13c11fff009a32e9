//! Bringing the heap's own pages into memory ahead of their use, for a program that must take no
//! page faults later. Nothing that they hold changes.

use core::ptr::NonNull;

use super::map::{self, REGION, Segment, Tag};
use super::slot_table;
use crate::sys::memory;
use crate::units::{Extent, HUGE_PAGE, SEGMENT};

fn populate(range: Extent) {
    let pages = range.outer(memory::page_size());
    if !range.is_empty() {
        memory::populate(pages.pointer(), pages.len());
    }
}

pub(crate) fn record<T: ?Sized>(record: &T) {
    populate(Extent::mapped_at(NonNull::from(record).cast(), size_of_val(record)));
}

/// The records that describe `range`.
pub(crate) fn records_of(range: Extent) {
    range.each(HUGE_PAGE).for_each(|at| record(Segment::of(at).details().0));
    record(slot_table::entries(range));
}

/// The free slots of the first spans, which are older than the program's reserve.
pub(crate) fn first_spans() {
    const MOST: usize = 64;
    let segments = map::regions()
        .flat_map(|start| Extent { start, end: start.saturating_add(REGION) }.each(SEGMENT));
    let spans = segments.filter(|&at| matches!(Segment::of(at).tag(), Tag::Span { .. }));
    spans.take(MOST).map(|at| Extent::new(at, SEGMENT)).for_each(|range| {
        populate(range);
        records_of(range);
    });
}
