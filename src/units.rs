//! The sizes that memory is divided into, and the small types that name its parts.

use core::num::NonZeroUsize;
use core::ptr::{self, NonNull};

/// A processor with longer lines sees half as many [colours](colour).
pub(crate) const CACHE_LINE: usize = 64;
/// The unit in which memory is counted. The system's own pages may be a multiple of it.
pub(crate) const PAGE: usize = 4 << 10;
/// The unit of the address map. Every span, large block and free run is whole segments.
pub(crate) const SEGMENT: usize = 64 << 10;
/// The size and alignment of a transparent huge page.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// How far into the run at `start` its first block begins, where there is room.
///
/// If equal arrays all began on a page boundary, a program that walks them in lockstep would use
/// one set of the processor's cache. The 32 offsets stay in the first half of the page, so that a
/// block of which only the start is written seldom reaches into another.
#[inline]
pub(crate) fn colour(start: usize) -> usize {
    const GOLDEN_RATIO: u32 = 0x9e37_79b9;
    (((start / SEGMENT) as u32).wrapping_mul(GOLDEN_RATIO) >> 27) as usize * CACHE_LINE
}

/// Tells the compiler that the branch it is in is seldom taken.
#[cold]
#[inline(always)]
pub(crate) fn rarely() {}

/// Rounds down to a multiple of `align`, which is a power of two.
#[inline]
pub(crate) const fn align_down(value: usize, align: usize) -> usize {
    value & !(align - 1)
}

/// Rounds up to a multiple of `align`, which is a power of two. Sizes are at most `isize::MAX`, so
/// none overflows.
#[inline]
pub(crate) const fn align_up(value: usize, align: usize) -> usize {
    align_down(value.wrapping_add(align - 1), align)
}

/// The address of a block.
///
/// The layers below the fast path seldom touch a block, so they treat it as a number. Each mapping
/// exposes its pointer provenance when it is made, and [`Block::as_ptr`] recovers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Block(NonZeroUsize);

impl Block {
    #[inline]
    pub(crate) fn at(address: usize) -> Option<Self> {
        NonZeroUsize::new(address).map(Self)
    }

    /// # Safety
    /// `pointer` is not null.
    #[inline]
    pub(crate) unsafe fn from_ptr(pointer: *mut u8) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { NonZeroUsize::new_unchecked(pointer.expose_provenance()) })
    }

    #[inline]
    pub(crate) fn address(self) -> usize {
        self.0.get()
    }

    #[inline]
    pub(crate) fn as_ptr(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address())
    }
}

/// The addresses from `start` up to `end`. It does not imply ownership of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Extent {
    pub(crate) const EMPTY: Self = Self::new(0, 0);

    #[inline]
    pub(crate) const fn new(start: usize, len: usize) -> Self {
        Self { start, end: start + len }
    }

    /// The pages of a new mapping.
    pub(crate) fn mapped_at(start: NonNull<u8>, len: usize) -> Self {
        Self::new(start.as_ptr().expose_provenance(), len)
    }

    /// In bytes.
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.end.saturating_sub(self.start)
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.end <= self.start
    }

    #[inline]
    pub(crate) fn last_segment(self) -> usize {
        self.end - SEGMENT
    }

    /// The whole units that lie inside.
    #[inline]
    pub(crate) fn inner(self, unit: usize) -> Self {
        Self { start: align_up(self.start, unit), end: align_down(self.end, unit) }
    }

    /// The whole units that it touches.
    #[inline]
    pub(crate) fn outer(self, unit: usize) -> Self {
        Self { start: align_down(self.start, unit), end: align_up(self.end, unit) }
    }

    #[inline]
    pub(crate) fn overlap(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// The shortest run that holds both.
    #[inline]
    pub(crate) fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The address of each unit that it touches.
    #[inline]
    pub(crate) fn each(self, unit: usize) -> impl DoubleEndedIterator<Item = usize> {
        let units = if self.is_empty() { 0..0 } else { self.start / unit..self.end.div_ceil(unit) };
        units.map(move |number| number * unit)
    }

    pub(crate) fn pointer(self) -> NonNull<u8> {
        NonNull::new(ptr::with_exposed_provenance_mut(self.start)).unwrap_or(NonNull::dangling())
    }
}

/// An arena's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ArenaId(u8);

impl ArenaId {
    pub(crate) const LIMIT: usize = crate::dimensions::MOST_ARENAS;

    #[inline]
    pub(crate) const fn new(index: usize) -> Self {
        Self((index % Self::LIMIT) as u8)
    }

    #[inline]
    pub(crate) const fn index(self) -> usize {
        self.0 as usize
    }

    /// Its stripe for a CPU with this id.
    #[inline]
    pub(crate) const fn stripe(self, cpu: usize) -> StripeId {
        StripeId::new(self.index() * StripeId::PER_ARENA + cpu % StripeId::PER_ARENA)
    }
}

/// The number of a stripe: the half of an arena that serves its even or its odd CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StripeId(u8);

impl StripeId {
    pub(crate) const PER_ARENA: usize = 2;
    pub(crate) const LIMIT: usize = ArenaId::LIMIT * Self::PER_ARENA;

    #[inline]
    pub(crate) const fn new(index: usize) -> Self {
        Self((index % Self::LIMIT) as u8)
    }

    #[inline]
    pub(crate) const fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub(crate) const fn arena(self) -> ArenaId {
        ArenaId::new(self.index() / Self::PER_ARENA)
    }
}
