//! Address space: mapping it for the pools, and unmapping what is empty.
//!
//! Nothing is reserved ahead. Empty segments are unmapped, so they do not count towards resource
//! limits, `mlockall` or core files. To keep the heap contiguous all the same, each mapping is
//! requested at the lowest address that is known to be free, in a *window* of addresses far from
//! other mappings. The system may ignore the request, which only means that fewer free runs merge.

use super::holes::Holes;
use crate::pages::{CleanRun, OwnedRun, slot_table};
use crate::sync::{Lock, RawLock, Relaxed};
use crate::sys::{Purpose, memory};
use crate::units::{Extent, HUGE_PAGE, SEGMENT, align_down, align_up};

/// With 32 bits the system may map the very last addresses. The heap stays out of those, so that
/// any of its addresses can be rounded up to a huge page.
const HIGHEST_END: usize = align_down(usize::MAX, HUGE_PAGE) - HUGE_PAGE;

pub(crate) struct Space {
    /// Never held across a system call.
    holes: Lock<Holes>,
    /// How many holes there are, for those who do not hold the lock. Written under it.
    hole_count: Relaxed<usize>,
    /// Whether the window has been added to the holes. Written under their lock.
    has_window: Relaxed<bool>,
}

impl Space {
    pub(crate) const fn new() -> Self {
        Self {
            holes: Lock::new(Holes::new()),
            hole_count: Relaxed::zero(),
            has_window: Relaxed::zero(),
        }
    }

    pub(crate) fn raw_lock(&self) -> &RawLock {
        self.holes.raw()
    }

    fn with_holes<T>(&self, change: impl FnOnce(&mut Holes) -> T) -> T {
        let mut holes = self.holes.lock();
        // A 32-bit address space has no room for a separate window, so there the system chooses.
        if usize::BITS > 32 && !self.has_window.get() {
            self.has_window.set(true);
            let window = self.window();
            slot_table::begin_at(window.start);
            holes.insert(window);
        }
        let result = change(&mut holes);
        self.hole_count.set(holes.all().len());
        result
    }

    /// Stacks lie near the top of the addresses, and the system maps downwards from there. So the
    /// window starts at a quarter to a half of that height. Where exactly depends on two addresses
    /// that the system has randomized, one of which differs for each copy of this crate.
    fn window(&self) -> Extent {
        let top = core::ptr::from_ref(&self).addr();
        let seed = (top ^ core::ptr::from_ref(self).addr()) as u64;
        let offset = (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8) as usize % (top / 4).max(1);
        Extent::new(align_down(top / 4 + offset, SEGMENT), align_down(top / 8, HUGE_PAGE))
    }

    /// How many gaps the heap has left in its addresses.
    pub(crate) fn holes(&self) -> usize {
        self.hole_count.get()
    }

    /// Maps whole segments at a multiple of `align`: about `most` bytes, and at least `least`.
    pub(crate) fn map(&self, least: usize, most: usize, align: usize) -> Option<CleanRun> {
        let align = align.max(SEGMENT);
        let hint = self.with_holes(|holes| holes.take(least, most, align));
        self.map_clean(hint, least, most, align)
    }

    /// Maps the whole segments of `range` and up to about `most` bytes from its start, if they are
    /// believed to be free. If they were not, the result lies elsewhere.
    pub(crate) fn map_at(&self, range: Extent, most: usize) -> Option<CleanRun> {
        memory::UNMAPS_PARTS.then_some(())?;
        let hint = self.with_holes(|holes| holes.take_at(range, most))?;
        self.map_clean(Some(hint), range.len(), most, SEGMENT)
    }

    fn map_clean(
        &self,
        hint: Option<Extent>,
        least: usize,
        most: usize,
        align: usize,
    ) -> Option<CleanRun> {
        let range = self.place(hint, least, most, align, Purpose::Addresses)?;
        // SAFETY: the mapping is new, and nobody else knows of it.
        Some(unsafe { CleanRun::new(OwnedRun::new(range)) })
    }

    /// Maps memory at `hint` if possible, and corrects the holes if the result differs. The caller
    /// has already taken `hint` out of the holes.
    fn place(
        &self,
        hint: Option<Extent>,
        least: usize,
        most: usize,
        align: usize,
        purpose: Purpose,
    ) -> Option<Extent> {
        let (start, len, best_align) = match hint {
            Some(hint) => (hint.start, hint.len(), align),
            // Where the system chooses the place, a mapping of whole huge pages is asked for.
            // Otherwise it might contain none.
            None if most >= HUGE_PAGE && most > least => {
                (0, align_up(most, HUGE_PAGE), align.max(HUGE_PAGE))
            }
            None => (0, most, align),
        };
        let map = |len, align| {
            let mapped = Extent::mapped_at(memory::map_near(start, len, align, purpose)?, len);
            if mapped.end > HIGHEST_END {
                // SAFETY: the mapping is new, and nobody else knows of it.
                unsafe { memory::unmap(mapped.pointer(), len) };
            }
            (mapped.end <= HIGHEST_END).then_some(mapped)
        };
        let mapped = map(len, best_align)
            .or_else(|| ((len, best_align) != (least, align)).then(|| map(least, align))?);
        if mapped != hint {
            self.with_holes(|holes| {
                // If the system chose another place, something else is in this one.
                hint.filter(|_| mapped.is_none_or(|mapped| mapped.start == start))
                    .inspect(|&hint| holes.insert(hint));
                mapped.inspect(|&mapped| holes.remove(mapped));
            });
        }
        mapped
    }

    /// Unmaps whole segments, unless the system refuses.
    pub(crate) fn unmap(&self, run: OwnedRun) -> Result<(), OwnedRun> {
        let range = run.range();
        // SAFETY: the token shows that nobody will use the pages again.
        if !unsafe { memory::unmap(range.pointer(), range.len()) } {
            return Err(run);
        }
        self.with_holes(|holes| holes.insert(range));
        Ok(())
    }

    /// Maps `len` bytes for `old` to move to. If both lie alike in their huge pages, the system moves
    /// whole page tables, and keeps huge pages whole.
    pub(super) fn map_like(
        &self,
        old: Extent,
        len: usize,
        align: usize,
        purpose: Purpose,
    ) -> Option<Extent> {
        let offset = old.start % HUGE_PAGE;
        let hint = self.with_holes(|holes| {
            let wide = holes.take(offset + len, offset + len, align.max(HUGE_PAGE))?;
            let hint = Extent::new(wide.start + offset, len);
            holes.insert(wide);
            holes.remove(hint);
            Some(hint)
        });
        self.place(hint, len, len, align, purpose)
    }

    /// Records that the system has unmapped `old`, and mapped `new`.
    pub(super) fn note_moved(&self, old: Extent, new: Extent) {
        self.with_holes(|holes| {
            holes.insert(old);
            holes.remove(new);
        });
    }
}

/// Whether the system could back `len` more bytes. The heap's mappings are exempt from the kernel's
/// overcommit heuristic, so that they can merge to any size. A very long request is therefore
/// tested first with an ordinary mapping.
pub(crate) fn is_plausible(len: usize) -> bool {
    const ANY_MACHINE_HAS: usize = 1 << 30;
    len <= ANY_MACHINE_HAS
        // SAFETY: the mapping is new, and nobody else knows of it.
        || memory::map(len, 1, Purpose::Block).inspect(|&at| _ = unsafe { memory::unmap(at, len) }).is_some()
}
