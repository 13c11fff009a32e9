//! Address space, and the pages behind it. The contracts are those of `unix::memory`.
//!
//! Windows differs in two ways. A page must be committed before it is touched, and counts against
//! a limit for the whole system from then on. And a reservation is released whole or not at all.
//! So each begins with a page of our own, which counts the bytes that have not been unmapped:
//!
//! ```text
//!     | count | slack for alignment | the range that `map` returned | slack |
//! ```
//!
//! That page also keeps two ranges from touching, so no merged run lies in two reservations.

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicUsize, Ordering};

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_DECOMMIT, MEM_RELEASE, MEM_RESERVE, MEM_RESET, MEMORY_BASIC_INFORMATION,
    PAGE_READWRITE, VirtualAlloc, VirtualFree, VirtualQuery, VirtualUnlock,
};

use super::keeping_last_error;
use crate::sys::Purpose;
pub(crate) use crate::sys::plain_pages::*;

/// The addresses of a part are freed only with the rest of its reservation.
pub(crate) const UNMAPS_PARTS: bool = false;

/// It is the same on every processor that Windows runs on.
#[inline]
pub(crate) fn page_size() -> usize {
    4 << 10
}

/// Maps `len` bytes of zeroes at a multiple of `align`, a power of two.
pub(crate) fn map(len: usize, align: usize, purpose: Purpose) -> Option<NonNull<u8>> {
    let align = align.max(page_size());
    let total = len.checked_add(align)?;
    // SAFETY: a new reservation replaces nothing.
    let base = keeping_last_error(|| unsafe {
        VirtualAlloc(ptr::null(), total, MEM_RESERVE, PAGE_READWRITE)
    });
    let base = NonNull::new(base.cast::<u8>())?;
    // SAFETY: the offset is at least a page and at most `align`, so all of this lies in the new
    // reservation, which nobody else knows of.
    unsafe {
        let start = base.add(align - (base.addr().get() & (align - 1)));
        if !commit(base, page_size()) || purpose != Purpose::Addresses && !commit(start, len) {
            release(base);
            return None;
        }
        base.cast().write(AtomicUsize::new(len));
        Some(start)
    }
}

/// [`map`]. Two reservations can never be used as one, so there is no gain in choosing a place.
pub(crate) fn map_near(
    _hint: usize,
    len: usize,
    align: usize,
    purpose: Purpose,
) -> Option<NonNull<u8>> {
    map(len, align, purpose)
}

/// # Safety
/// `base` starts a reservation that nothing will use again.
unsafe fn release(base: NonNull<u8>) {
    // SAFETY: the caller's promise.
    keeping_last_error(|| unsafe { VirtualFree(base.as_ptr().cast(), 0, MEM_RELEASE) });
}

/// Gives up a range. Its memory goes back now, and its addresses with the rest of its reservation.
///
/// # Safety
/// The range came from [`map`], and nothing will use it again.
pub(crate) unsafe fn unmap(start: NonNull<u8>, len: usize) -> bool {
    if len == 0 {
        return true;
    }
    let mut found = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: the address is only looked up, and `found` is writable for its size.
    keeping_last_error(|| unsafe {
        VirtualQuery(start.as_ptr().cast(), &mut found, size_of_val(&found))
    });
    let Some(base) = NonNull::new(found.AllocationBase.cast::<u8>()) else { return false };
    // SAFETY: the caller's promise. The count stays until it reaches zero, which takes this range.
    unsafe {
        let is_given_up = decommit(start, len);
        // AcqRel: whoever releases the reservation comes after all who gave up a part of it.
        if is_given_up
            && base.cast::<AtomicUsize>().as_ref().fetch_sub(len, Ordering::AcqRel) == len
        {
            release(base);
        }
        is_given_up
    }
}

/// Makes a range usable. What is usable already stays as it is, and the rest reads as zeroes.
/// On `false` the system has reached its limit.
pub(crate) fn commit(start: NonNull<u8>, len: usize) -> bool {
    // SAFETY: it changes nothing that could be read before.
    let call = || unsafe { VirtualAlloc(start.as_ptr().cast(), len, MEM_COMMIT, PAGE_READWRITE) };
    len == 0 || !keeping_last_error(call).is_null()
}

/// Gives back the pages of a range and their charge. It must be committed before it is used again.
///
/// # Safety
/// The range came from [`map`], and nobody needs what it holds.
pub(crate) unsafe fn decommit(start: NonNull<u8>, len: usize) -> bool {
    // A length of zero would mean the whole reservation.
    // SAFETY: the caller's promise.
    len == 0
        || keeping_last_error(|| unsafe { VirtualFree(start.as_ptr().cast(), len, MEM_DECOMMIT) })
            != 0
}

/// Only decommitting promises zeroes, and a system at its limit may not let us commit again. So this
/// declines, and a caller that needs zeroes writes them.
///
/// # Safety
/// The range came from [`map`], and nobody needs what it holds or touches it meanwhile.
pub(crate) unsafe fn discard(_start: NonNull<u8>, _len: usize) -> bool {
    false
}

/// Gives the pages of a range back, but keeps their charge. Each stays as it is, or becomes zeroes.
///
/// # Safety
/// As for [`discard`].
pub(crate) unsafe fn reset(start: NonNull<u8>, len: usize) -> bool {
    // SAFETY: the caller's promise. Unlocking pages that are not locked takes them out of the
    // working set.
    keeping_last_error(|| unsafe {
        let is_reset =
            !VirtualAlloc(start.as_ptr().cast(), len, MEM_RESET, PAGE_READWRITE).is_null();
        VirtualUnlock(start.as_ptr().cast(), len);
        is_reset
    })
}
