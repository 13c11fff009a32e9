//! The memory behind our addresses: choosing its page size, zeroing it, giving it back.
//!
//! These functions call the system, so their callers hold no lock.

use super::dirty;
use super::map::{self, Segment, Tag};
use super::run::{CleanRun, OwnedRun};
use crate::policy::{self, Budget, Zeroing};
use crate::sync::Relaxed;
use crate::sys::{Backing, memory};
use crate::units::{Extent, HUGE_PAGE, PAGE};

/// A count of the huge pages that have been asked for.
pub(crate) static HUGE_PAGES: Relaxed<usize> = Relaxed::zero();

/// Asks for a page size for whole huge pages, unless they all have it.
pub(crate) fn advise(range: Extent, backing: Backing) {
    let is_huge = backing == Backing::HugePages;
    let flags = range.each(HUGE_PAGE).map(|at| Segment::of(at).is_in_huge_page());
    let changed =
        flags.filter(|flag| flag.get() != is_huge && flag.replace(is_huge) != is_huge).count();
    if changed != 0 {
        HUGE_PAGES.add(if is_huge { changed } else { changed.wrapping_neg() });
        memory::advise(range.pointer(), range.len(), backing);
    }
}

/// Prepares pages for going back to the system.
///
/// The huge-page advice is withdrawn, or the kernel would fill the gap with a huge page again. A
/// huge page that `range` covers only in part is split, or its memory would leave RSS without
/// becoming free.
///
/// # Safety
/// The pages are the caller's, and nobody needs what they hold.
unsafe fn leave_huge_pages(range: Extent, budget: &mut Budget) {
    let outer = range.outer(HUGE_PAGE);
    for &start in [outer.start, outer.end - HUGE_PAGE].iter().take(outer.len() / HUGE_PAGE) {
        let part = range.overlap(Extent::new(start, HUGE_PAGE));
        if part.len() != HUGE_PAGE && Segment::of(start).is_in_huge_page().get() {
            // SAFETY: the caller's promise.
            unsafe { memory::split_huge_page(part.pointer()) };
            budget.spend(Budget::SPLIT);
        }
    }
    advise(outer, Backing::SmallPages);
    budget.spend(Budget::CALL);
}

/// Gives a run's memory back to the system and keeps the addresses, unless the system refuses.
pub(crate) fn decommit(run: OwnedRun, budget: &mut Budget) -> Result<CleanRun, OwnedRun> {
    // SAFETY: the token shows that the pages are ours and unused, and afterwards they are clean.
    unsafe {
        if !decommit_pages(run.range(), budget) {
            return Err(run);
        }
        dirty::note_returned(run.range());
        Ok(CleanRun::new(run))
    }
}

/// Gives pages back to the system. On `true` they read as zeroes once they are committed again.
///
/// # Safety
/// They are the caller's, and nobody needs what they hold.
pub(super) unsafe fn decommit_pages(range: Extent, budget: &mut Budget) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        leave_huge_pages(range, budget);
        memory::decommit(range.pointer(), range.len())
    }
}

/// Clears the huge-page advice and the map's entries for a run. This must happen before it is moved
/// or unmapped, because from then on another thread may get its addresses at any moment.
pub(crate) fn forget(run: &OwnedRun) {
    advise(run.range().outer(HUGE_PAGE), Backing::SmallPages);
    dirty::set_bits(run.range(), false);
    map::set_tags(run, Tag::Unmapped);
    map::forget_details(run);
}

/// Makes the bytes that `start` reaches initialized, whatever the program left in them: the compiler
/// must assume that an `asm!` has stored what they then hold. Returns false where there is none.
#[inline(always)]
fn freeze(_start: *mut u8) -> bool {
    #[cfg(any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64"))]
    // SAFETY: it has no instruction.
    unsafe {
        core::arch::asm!("/* {} */", in(reg) _start, options(nostack, preserves_flags))
    };
    cfg!(any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64"))
}

/// The word at `address`, or 0 if it cannot be read.
///
/// # Safety
/// It is aligned, and the caller's.
#[inline(always)]
pub(crate) unsafe fn read_word(address: usize) -> usize {
    let word = core::ptr::with_exposed_provenance_mut::<usize>(address);
    // SAFETY: the caller's promise, and the word is frozen.
    if freeze(word.cast()) { unsafe { word.read() } } else { 0 }
}

/// Whether `range` may hold anything but zeroes. Reading a page that was never written costs a
/// fault, but no memory.
///
/// # Safety
/// The bytes are the caller's.
unsafe fn is_written(range: Extent) -> bool {
    let start = range.pointer().as_ptr();
    // SAFETY: the caller's promise, and the bytes are frozen.
    let bytes = || unsafe { core::slice::from_raw_parts(start, range.len()) };
    // Testing a few cache lines at a time lets the compiler use vector instructions.
    !freeze(start)
        || bytes().chunks(256).any(|bytes| bytes.iter().fold(0, |all, byte| all | byte) != 0)
}

/// Probes one page's worth near the end of `range`, to see whether most of it has been written.
///
/// # Safety
/// The bytes are the caller's.
pub(crate) unsafe fn is_filled(range: Extent) -> bool {
    // SAFETY: the caller's promise.
    unsafe { is_written(Extent::new(range.start + range.len() / 4 * 3, PAGE).overlap(range)) }
}

/// The parts of `range` that lie in pages which are not blank.
///
/// # Safety
/// The bytes are the caller's for as long as the iterator is used.
unsafe fn written_parts(range: Extent) -> impl Iterator<Item = Extent> {
    let parts = range.each(PAGE).map(move |page| Extent::new(page, PAGE).overlap(range));
    // SAFETY: the caller's promise.
    parts.filter(|&part| unsafe { is_written(part) })
}

/// Makes `range` read as zeroes.
///
/// # Safety
/// The bytes are the caller's, and nobody needs what they hold.
pub(crate) unsafe fn zero(range: Extent, may_discard: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        let write = |part| write_zeroes(part);
        let pages = range.inner(memory::page_size());
        let discard = || {
            leave_huge_pages(pages, &mut Budget::step(0));
            memory::discard(pages.pointer(), pages.len())
        };
        match policy::zeroing(range.len(), may_discard, || is_filled(range)) {
            Zeroing::Write => write(range),
            Zeroing::Discard if discard() => {
                written_parts(Extent { end: pages.start, ..range }).for_each(write);
                written_parts(Extent { start: pages.end, ..range }).for_each(write);
            }
            Zeroing::Discard | Zeroing::WriteUnlessBlank => written_parts(range).for_each(write),
        }
    }
}

/// Copies `from` to the address `to`, where the target holds zeroes from the address `zero_from` on.
/// Unless `from` is filled, its blank pages go on costing no memory.
///
/// # Safety
/// Both ranges are the caller's, and they do not overlap.
pub(crate) unsafe fn copy(from: Extent, to: usize, zero_from: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let copy = |part: Extent| {
            let target = Extent::new(to + (part.start - from.start), part.len());
            part.pointer().copy_to_nonoverlapping(target.pointer(), part.len());
        };
        if is_filled(from) {
            return copy(from);
        }
        written_parts(Extent { start: to, end: zero_from.min(to + from.len()) })
            .for_each(|part| write_zeroes(part));
        written_parts(from).for_each(copy);
    }
}

/// # Safety
/// The bytes are the caller's.
unsafe fn write_zeroes(range: Extent) {
    // SAFETY: the caller's promise.
    unsafe { range.pointer().write_bytes(0, range.len()) };
}
