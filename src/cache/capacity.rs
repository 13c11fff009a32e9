//! How the bytes that one cache may hold are shared among the size classes.
//!
//! A cached block keeps its page in memory. So every class starts with no cache space, and gets
//! more only when a call finds its stack empty or full.

use super::stacks::{Stack, most_blocks};
use crate::dimensions::{STARTER, STARTER_MISSES};
use crate::size_class::SizeClass;
use crate::sys::thread_pointer;

/// What last sent a class to the slow path.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Trend {
    /// A free found the stack full. This is also the initial value.
    Freeing = 0,
    /// An allocation found the stack empty.
    Allocating,
    /// A free found the stack full again, and the flushed blocks went to nearly empty spans.
    Draining,
}

/// The capacity of each stack in a slab. When zeroed, every capacity is zero.
pub(crate) struct Capacities {
    blocks: [u16; SizeClass::COUNT],
    trends: [Trend; SizeClass::COUNT],
    /// For each class, its misses at a capacity of [`STARTER`], up to [`STARTER_MISSES`].
    starter_misses: [u8; SizeClass::COUNT],
    /// The serial number of the thread that last added to `starter_misses`.
    last_to_miss: u32,
    /// The sum of `blocks * size`.
    bytes: usize,
    /// How many more failures to grow must pass before [`Self::find_donor`] searches again.
    search_backoff: u8,
}

/// The most blocks that move between a cache and an arena at once.
#[inline]
pub(super) fn batch(class: SizeClass) -> usize {
    class.geometry().slots().min(256)
}

impl Capacities {
    #[inline]
    pub(crate) fn of(&self, class: SizeClass) -> usize {
        self.blocks[class.index()].into()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the total capacity is no more than would fit in the starter areas.
    pub(super) fn are_small(&self) -> bool {
        SizeClass::all().map(|class| self.of(class)).sum::<usize>() <= STARTER * SizeClass::COUNT
    }

    #[inline]
    pub(super) fn trend(&mut self, class: SizeClass) -> &mut Trend {
        &mut self.trends[class.index()]
    }

    /// Sets a stack's capacity, but never below the number of blocks that it holds.
    pub(super) fn set(&mut self, stack: &mut Stack<'_>, capacity: usize) {
        let class = stack.class();
        stack.set_capacity(capacity);
        self.bytes = self.bytes - self.of(class) * class.size() + stack.capacity() * class.size();
        self.blocks[class.index()] = stack.capacity() as u16;
    }

    /// Doubles a stack's capacity, as far as the slab's `limit` in bytes allows. If the limit
    /// leaves no room at all, this may return a class that has far more space and should give some
    /// up.
    #[inline]
    pub(super) fn grow(&mut self, stack: &mut Stack<'_>, limit: usize) -> Option<SizeClass> {
        let (class, capacity) = (stack.class(), stack.capacity());
        let first = (batch(class) / 4).clamp(1, STARTER);
        let wanted = (capacity * 2).max(first).min(most_blocks(class));
        if wanted == capacity {
            return None;
        }
        if capacity == STARTER && !self.has_outgrown_starter(class) {
            return None;
        }
        let room = limit.saturating_sub(self.bytes);
        if room >= class.size() {
            self.set(stack, wanted.min(capacity + room / class.size()));
            return None;
        }
        self.find_donor(wanted * class.size())
    }

    /// Counts a miss at a capacity of [`STARTER`], and returns whether the stack may now grow past
    /// it. Each change of thread subtracts one miss from every class: the change costs more than a
    /// miss, and a stream of short-lived threads would otherwise enlarge every stack in the end.
    fn has_outgrown_starter(&mut self, class: SizeClass) -> bool {
        let me = thread_pointer::serial();
        if core::mem::replace(&mut self.last_to_miss, me) != me {
            self.starter_misses.iter_mut().for_each(|misses| *misses = misses.saturating_sub(1));
        }
        let misses = &mut self.starter_misses[class.index()];
        let has_outgrown = *misses == STARTER_MISSES;
        *misses += u8::from(!has_outgrown);
        has_outgrown
    }

    /// Finds the class with the most cache space, provided that it would still have `bytes` after
    /// giving up half. That condition keeps two classes from passing space back and forth.
    fn find_donor(&mut self, bytes: usize) -> Option<SizeClass> {
        self.search_backoff = self.search_backoff.saturating_sub(1);
        if self.search_backoff != 0 {
            return None;
        }
        let held = |class: &SizeClass| self.of(*class) * class.size();
        let largest = SizeClass::all().max_by_key(held).filter(|class| held(class) >= 2 * bytes);
        self.search_backoff = if largest.is_some() { 0 } else { 32 };
        largest
    }
}
