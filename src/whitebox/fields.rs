//! The addresses of the heap's records, for tests that damage one to see the checker notice.

use core::sync::atomic::Ordering::Relaxed;
use std::vec::Vec;

use crate::heap::Heap;
use crate::pages::{LEDGER, Segment, Span, map};

pub(super) type Field = (&'static str, *mut u8);

fn field<T>(name: &'static str, value: &T) -> Field {
    (name, core::ptr::from_ref(value).cast_mut().cast())
}

/// Fields that describe the slot at `address`, its stripe and a cache of its class.
pub(super) fn around(heap: &Heap, address: usize) -> Vec<Field> {
    let span = Span::around(address).expect("the block is a slot");
    let (segment, record, class) = (Segment::of(address), span.record(), span.class());
    let stripe = heap.arenas.stripe(span.owner());
    let (bin, runs) = (stripe.bin(class).lock(), stripe.runs.lock());
    let pool = heap.arenas.segments.pools[0].lock();
    let free_run =
        Segment::of(pool.clean.longest().expect("some run is free").last_segment()).record();
    let mut slabs = heap.cache.table.iter().map(|entry| entry.slab);
    let slab =
        slabs.find(|slab| slab.state.lock().capacities.of(class) != 0).expect("a stack has room");
    let mut fields = vec![
        field("page size", segment.is_in_huge_page()),
        field("span's place", &record.place),
        field("previous span", &record.previous),
        field("next span", &record.next),
        field("used slots", &record.used),
        field("first word", &record.first_word),
        field("bitmap", segment.bitmap_word(0)),
        field("bin's spans", &bin.spans),
        field("bin's used slots", &bin.used),
        field("bin's dirty bytes", &bin.dirty),
        field("large bytes", &runs.large_bytes),
        field("occupied lists", &pool.clean.occupied),
        field("free run's link", &free_run.previous),
        field("free run's length", &free_run.len),
        field("committed bytes", &LEDGER.committed),
        field("room", &slab.hints.room),
        field("top", slab.stacks.top(class)),
        field("floor", slab.stacks.floor(class)),
        ("slot", slab.stacks.slot(slab.stacks.top(class).load(Relaxed) as usize).cast_mut().cast()),
    ];
    map::visit_dirty_bits(span.range(), |bits, _| fields.push(field("dirty bits", bits)));
    fields
}
