//! Address space, and the pages behind it.
//!
//! Every range given to these functions starts and ends on a multiple of [`page_size`].

use core::ptr::{self, NonNull};

pub(crate) use super::mapping::page_size;
use super::mapping::{calls, mapped};
use super::{keeping_errno, os};
use crate::sys::probe::{Call, fails};
use crate::sys::{Backing, Purpose};
pub(crate) use os::paging::*;

/// Whether [`unmap`] frees the addresses of part of a mapping at once.
pub(crate) const UNMAPS_PARTS: bool = true;

/// Maps `len` bytes of zeroes at a multiple of `align`, a power of two, backed by small pages.
pub(crate) fn map(len: usize, align: usize, purpose: Purpose) -> Option<NonNull<u8>> {
    map_near(0, len, align, purpose)
}

/// [`map`], at the address `hint` if that is not 0 and the system agrees.
pub(crate) fn map_near(
    hint: usize,
    len: usize,
    align: usize,
    purpose: Purpose,
) -> Option<NonNull<u8>> {
    let mut start = map_anywhere(hint, len, purpose)?;
    if start.addr().get() & (align - 1) != 0 {
        // SAFETY: the mapping is new, and nobody else knows of it.
        unsafe { unmap(start, len) };
        start = map_and_trim(len, align, purpose)?;
    }
    advise(start, len, Backing::SmallPages);
    Some(start)
}

fn map_anywhere(hint: usize, len: usize, purpose: Purpose) -> Option<NonNull<u8>> {
    if fails(Call::Map) {
        return None;
    }
    let (access, flags) = match purpose {
        Purpose::Block => (libc::PROT_READ | libc::PROT_WRITE, 0),
        Purpose::Placeholder => (libc::PROT_NONE, os::MAP_UNCOUNTED),
        _ => (libc::PROT_READ | libc::PROT_WRITE, os::MAP_UNCOUNTED),
    };
    let (hint, flags) =
        (ptr::without_provenance_mut(hint), libc::MAP_PRIVATE | libc::MAP_ANON | flags);
    // SAFETY: without `MAP_FIXED` a new mapping replaces nothing.
    mapped(keeping_errno(|| unsafe { calls::mmap(hint, len, access, flags, -1, 0) }))
}

fn map_and_trim(len: usize, align: usize, purpose: Purpose) -> Option<NonNull<u8>> {
    let slack = align - page_size();
    let wide = map_anywhere(0, len.checked_add(slack)?, purpose)?;
    let before = wide.addr().get().wrapping_neg() & (align - 1);
    // SAFETY: `before <= slack`, so both ends lie in the new mapping, which nobody else knows of.
    unsafe {
        let start = wide.add(before);
        unmap(wide, before);
        unmap(start.add(len), slack - before);
        Some(start)
    }
}

/// Gives up a range, which may be part of a mapping. On `false` it is still mapped.
///
/// # Safety
/// The range came from [`map`], and nothing will use it again.
pub(crate) unsafe fn unmap(start: NonNull<u8>, len: usize) -> bool {
    // SAFETY: the caller's promise.
    len == 0
        || !fails(Call::Unmap)
            && keeping_errno(|| unsafe { calls::munmap(start.as_ptr().cast(), len) }) == 0
}

/// Makes a range usable that was mapped as [`Purpose::Addresses`], or decommitted. What is usable
/// already stays as it is. Unix finds memory for a page when it is touched, so this never fails.
#[inline(always)]
pub(crate) fn commit(_start: NonNull<u8>, _len: usize) -> bool {
    true
}

/// [`discard`], for a caller that does not need the range to read as zeroes afterwards.
pub(crate) use discard as reset;

/// [`discard`], for a range that will be committed before it is used again.
///
/// # Safety
/// As for [`discard`].
#[inline]
pub(crate) unsafe fn decommit(start: NonNull<u8>, len: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { discard(start, len) }
}
