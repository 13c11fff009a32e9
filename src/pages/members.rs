//! Which private arena a span or a large block belongs to, if any, and each arena's lists of them.

use core::num::NonZeroU32;
use core::sync::atomic::{AtomicU16, Ordering};

use super::map::{self, Links, Segment};
use super::slot_table;
use crate::size_class::Geometry;
use crate::units::{Extent, SEGMENT};

/// The number of a private arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PrivateId(pub(crate) NonZeroU32);

/// How many members' segments have an address that ends in each 32 bits. It rules out most other
/// blocks in one load. Relaxed: whoever has a block has seen it counted, and no later count is zero.
static FILTER: [AtomicU16; 1 << 16] = [const { AtomicU16::new(0) }; 1 << 16];

#[inline(always)]
fn count_at(address: usize) -> &'static AtomicU16 {
    &FILTER[usize::from((address / SEGMENT) as u16)]
}

/// If this is false, the block that starts at `address` is in no private arena.
#[inline(always)]
pub(crate) fn may_be_private(address: usize) -> bool {
    count_at(address).load(Ordering::Relaxed) != 0
}

/// The private arena of the block around `address`. Safe for any address.
#[inline(always)]
pub(crate) fn arena_of(address: usize) -> Option<PrivateId> {
    NonZeroU32::new(Segment::find(address)?.private_arena().get()).map(PrivateId)
}

fn mark(run: Extent, arena: Option<PrivateId>) {
    map::set_private_arena(run, arena.map_or(0, |id| id.0.get()));
    // No block starts further into its run than a span is long.
    for start in run.each(SEGMENT).take(Geometry::MOST_SEGMENTS) {
        count_at(start).fetch_add(if arena.is_some() { 1 } else { u16::MAX }, Ordering::Relaxed);
    }
}

fn links(start: usize) -> Option<&'static Links> {
    (start != 0).then(|| Segment::of(start).links())
}

/// A list of runs that one private arena has, which is empty when zeroed.
pub(crate) struct Members {
    /// The start of the first, or 0.
    first: usize,
}

impl Members {
    /// Adds the run of a span that has no block yet, or of a large block that is the caller's.
    pub(crate) fn add(&mut self, run: Extent, arena: PrivateId) {
        mark(run, Some(arena));
        // Otherwise C's `free` would put the blocks in a CPU's cache.
        slot_table::set(run, None);
        let own = Segment::of(run.start).links();
        own.previous.set(0);
        own.next.set(self.first);
        links(self.first).inspect(|next| next.previous.set(run.start));
        self.first = run.start;
    }

    /// Takes out a run that is in this list.
    pub(crate) fn remove(&mut self, run: Extent) {
        mark(run, None);
        let own = Segment::of(run.start).links();
        let (previous, next) = (own.previous.get(), own.next.get());
        links(next).inspect(|next| next.previous.set(previous));
        match links(previous) {
            Some(previous) => previous.next.set(next),
            None => self.first = next,
        }
    }

    /// The start of each run. The one that was last returned may be removed meanwhile.
    pub(crate) fn starts(&self) -> impl Iterator<Item = usize> + use<> {
        let mut next = self.first;
        core::iter::from_fn(move || {
            links(next).map(|links| core::mem::replace(&mut next, links.next.get()))
        })
    }
}
