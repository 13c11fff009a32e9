//! Size classes: the sizes that requests are rounded up to, so that blocks can be reused.
//!
//! | Sizes | Classes |
//! |---|---|
//! | to 512 B | 8 B, and then every 16 B |
//! | to 1 KiB | eight for the doubling |
//! | to 8 KiB | eight for each doubling, each one cache line longer than a round figure |
//! | to 256 KiB | the same, but four for each doubling |
//!
//! The extra line puts neighbouring blocks in different sets of the processor's cache, which
//! matters to a program that walks equal arrays in lockstep. Such blocks are aligned only to a
//! line, so from 1 to 64 KiB there are also two *aligned* classes for each doubling, which serve
//! only requests for more. A block that no class fits is *large*, and is never cached.

use core::alloc::Layout;

use crate::dimensions::{CLASSES_PER_DOUBLING, EVEN_CLASSES_UP_TO};
use crate::units::{CACHE_LINE, SEGMENT, align_up, colour};

/// The size of the smallest class.
pub(crate) const WORD: usize = 8;
/// Every other block is aligned to this, and is a multiple of it long.
pub(crate) const GRAIN: usize = 16;
/// The classes from here up have the extra line, or are aligned ones.
const PADDED_FROM: usize = 1 << 10;
/// The spans are long from here, so the free slots of more classes would cost more than the rounding.
const FEWER_FROM: usize = 8 << 10;
const LARGEST: usize = (256 << 10) + CACHE_LINE;
/// Sizes up to this are looked up in steps of a word, and larger ones in steps of a cache line.
const FINE_LIMIT: usize = PADDED_FROM - PADDED_FROM / 2 / CLASSES_PER_DOUBLING;

const fn is_aligned_class(size: usize) -> bool {
    size >= PADDED_FROM && size.is_multiple_of(2 * CACHE_LINE)
}

/// The size of the class after that of `size`.
const fn next_size(size: usize) -> usize {
    if size < EVEN_CLASSES_UP_TO {
        return align_up(size + 1, GRAIN);
    }
    if is_aligned_class(size) {
        return size + CACHE_LINE;
    }
    let round = if size < PADDED_FROM { size } else { size - CACHE_LINE };
    let steps =
        if round < FEWER_FROM { CLASSES_PER_DOUBLING } else { CLASSES_PER_DOUBLING.div_ceil(2) };
    let next = round + (1 << round.ilog2()) / steps;
    let has_aligned_class = next <= SEGMENT && next >> next.trailing_zeros() <= 3;
    if next < PADDED_FROM || has_aligned_class { next } else { next + CACHE_LINE }
}

const SIZES: &[u32; SizeClass::COUNT] = &{
    let mut sizes = [WORD as u32; SizeClass::COUNT];
    let mut class = 1;
    while class < SizeClass::COUNT {
        sizes[class] = next_size(sizes[class - 1] as usize) as u32;
        class += 1;
    }
    sizes
};

/// Entry `i` is the first ordinary class that holds `(i + 1) * step` bytes.
const fn lookup_table<const N: usize>(step: usize) -> [u8; N] {
    let mut table = [0; N];
    let (mut entry, mut class) = (0, 0);
    while entry < N {
        let size = SIZES[class] as usize;
        if size < (entry + 1) * step || is_aligned_class(size) {
            class += 1;
        } else {
            table[entry] = class as u8;
            entry += 1;
        }
    }
    table
}

const BY_WORD: &[u8; FINE_LIMIT / WORD] = &lookup_table(WORD);
const BY_LINE: &[u8; LARGEST / CACHE_LINE] = &lookup_table(CACHE_LINE);

/// The offset of the last byte, once the size is rounded up to the alignment. The class of a
/// multiple of the alignment is itself a multiple of it.
#[inline(always)]
fn last_byte(layout: Layout) -> usize {
    layout.size().wrapping_sub(1) | (layout.align() - 1)
}

/// One of the size classes. Invariant: below [`Self::COUNT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SizeClass(u8);

impl SizeClass {
    pub(crate) const COUNT: usize = {
        let (mut count, mut size) = (0, WORD);
        while size <= LARGEST {
            (count, size) = (count + 1, next_size(size));
        }
        count
    };

    /// The class of a layout under 1 KiB, in a comparison and a load.
    #[inline(always)]
    pub(crate) fn of_small(layout: Layout) -> Option<Self> {
        let last = last_byte(layout);
        (last < FINE_LIMIT).then(|| Self(BY_WORD[last / WORD]))
    }

    /// The class of any layout but those that need an aligned one.
    #[inline(always)]
    pub(crate) fn of_common(layout: Layout) -> Option<Self> {
        let last = last_byte(layout);
        // Calling `of_small` here would cost a hit one more jump.
        if last < FINE_LIMIT {
            return Some(Self(BY_WORD[last / WORD]));
        }
        crate::units::rarely();
        let entry = BY_LINE.get(last / CACHE_LINE).filter(|_| layout.align() <= CACHE_LINE)?;
        // SAFETY: it is a reference. A plain read would be merged with the other table's, which
        // makes that one's shift a variable.
        Some(Self(unsafe { core::ptr::read_volatile(entry) }))
    }

    /// The smallest class whose blocks are large enough for `layout`, and aligned for it.
    #[inline]
    pub(crate) fn of(layout: Layout) -> Option<Self> {
        let (size, align) = (layout.size().max(1), layout.align());
        if align <= CACHE_LINE {
            return Self::of_common(Layout::from_size_align(size, align).ok()?);
        }
        let first = SIZES.partition_point(|&other| (other as usize) < align_up(size, align));
        Self::all().skip(first).find(|class| class.size() & (align - 1) == 0)
    }

    /// A layout that spans a whole block, and has this class.
    #[allow(dead_code, reason = "C asks")]
    pub(crate) fn layout(self) -> Layout {
        let most = if is_aligned_class(self.size()) { 2 * CACHE_LINE } else { GRAIN };
        // SAFETY: the size is small, and the one class under `GRAIN` is a power of two.
        unsafe { Layout::from_size_align_unchecked(self.size(), most.min(self.size())) }
    }

    #[inline(always)]
    pub(crate) const fn from_index(index: usize) -> Option<Self> {
        if index < Self::COUNT { Some(Self(index as u8)) } else { None }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    #[inline(always)]
    pub(crate) const fn index(self) -> usize {
        // SAFETY: the type's invariant, which every constructor keeps.
        unsafe { core::hint::assert_unchecked((self.0 as usize) < Self::COUNT) };
        self.0 as usize
    }

    #[inline(always)]
    pub(crate) const fn size(self) -> usize {
        SIZES[self.index()] as usize
    }

    /// How a span of this class is cut up.
    #[inline]
    pub(crate) const fn geometry(self) -> &'static Geometry {
        const ALL: &[Geometry; SizeClass::COUNT] = &{
            let mut all = [Geometry::new(WORD); SizeClass::COUNT];
            let mut class = 0;
            while class < SizeClass::COUNT {
                all[class] = Geometry::new(SIZES[class] as usize);
                class += 1;
            }
            all
        };
        &ALL[self.index()]
    }
}

/// The length and the slots of a span.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    /// 2^40 / `size`, rounded up: it turns a division into a multiplication.
    reciprocal: u64,
    size: u32,
    slots: u16,
    segments: u8,
    /// At how many cache lines the first slot may begin. A power of two.
    colours: u8,
}

impl Geometry {
    pub(crate) const MOST_SEGMENTS: usize = 16;
    const FRACTION_BITS: u32 = 40;

    /// A span is as short as it can be while it wastes at most a 16th of its length, or from
    /// 512 KiB an eighth.
    const fn new(size: usize) -> Self {
        let mut len = SEGMENT;
        while len % size > len / if len < 8 * SEGMENT { 16 } else { 8 } {
            len += SEGMENT;
        }
        assert!(len / SEGMENT <= Self::MOST_SEGMENTS);
        let is_padded = size > PADDED_FROM && !is_aligned_class(size);
        let spare_lines = if is_padded { len % size / CACHE_LINE } else { 0 };
        Self {
            reciprocal: (1u64 << Self::FRACTION_BITS).div_ceil(size as u64),
            size: size as u32,
            slots: (len / size) as u16,
            segments: (len / SEGMENT) as u8,
            colours: 1 << if spare_lines < 127 { spare_lines + 1 } else { 128 }.ilog2(),
        }
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size as usize
    }

    #[inline]
    pub(crate) const fn slots(&self) -> usize {
        self.slots as usize
    }

    #[inline]
    pub(crate) fn span_len(&self) -> usize {
        usize::from(self.segments) * SEGMENT
    }

    /// The address of the first slot in the span at `base`.
    #[inline]
    pub(crate) fn first_slot(&self, base: usize) -> usize {
        base + (colour(base) & (usize::from(self.colours) * CACHE_LINE - 1))
    }

    /// The slot that holds the byte at `offset` from the first.
    #[inline]
    pub(crate) fn slot_around(&self, offset: usize) -> usize {
        ((offset as u64 * self.reciprocal) >> Self::FRACTION_BITS) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_gets_the_smallest_class_that_fits_and_is_aligned() {
        for align in (0..=SEGMENT.ilog2() + 1).map(|log| 1 << log) {
            for size in (0..5000).chain((5000..LARGEST + 64).step_by(7)) {
                let layout = Layout::from_size_align(size, align).unwrap();
                let fits = |class: &SizeClass| {
                    let may_serve = align > CACHE_LINE || !is_aligned_class(class.size());
                    class.size() >= size && class.size().is_multiple_of(align) && may_serve
                };
                let class = SizeClass::of(layout);
                assert_eq!(class, SizeClass::all().find(fits), "{layout:?}");
                assert!(SizeClass::of_common(layout).is_none_or(|common| Some(common) == class));
                let first =
                    |class: SizeClass| class.geometry().first_slot(size % (1 << 14) * SEGMENT);
                assert!(class.is_none_or(|class| first(class).is_multiple_of(align)), "{layout:?}");
            }
        }
        assert!(SizeClass::all().all(|class| SizeClass::of(class.layout()) == Some(class)));
    }

    #[test]
    fn every_slot_lies_in_its_span_and_is_found_from_any_of_its_bytes() {
        for geometry in SizeClass::all().map(SizeClass::geometry) {
            for base in (0..500).map(|segment| segment * SEGMENT) {
                let end = geometry.first_slot(base) + geometry.slots() * geometry.size();
                assert!(end <= base + geometry.span_len(), "{geometry:?}");
            }
            for offset in 0..geometry.span_len() {
                assert_eq!(geometry.slot_around(offset), offset / geometry.size());
            }
        }
    }
}
