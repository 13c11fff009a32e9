//! The bare calls that `memory` and each system's `paging` are built on.

use core::num::NonZeroUsize;
use core::ptr::NonNull;

#[cfg(not(all(feature = "override", target_os = "linux")))]
pub(in crate::sys) use libc as calls;
use once_cell::race::OnceNonZeroUsize;

use super::{keeping_errno, os};
#[cfg(all(feature = "override", target_os = "linux"))]
pub(in crate::sys) use crate::sys::as_malloc::unwrapped as calls;

/// The system's page size: a power of two, from 4 to 64 KiB.
#[inline]
pub(crate) fn page_size() -> usize {
    static KNOWN: OnceNonZeroUsize = OnceNonZeroUsize::new();
    const LEAST: NonZeroUsize = NonZeroUsize::new(4 << 10).unwrap();
    KNOWN.get_or_init(|| NonZeroUsize::new(keeping_errno(os::page_size)).unwrap_or(LEAST)).get()
}

/// Private, writable zeroes.
///
/// # Safety
/// With `MAP_FIXED`, the range is the caller's and nobody needs what it holds.
pub(in crate::sys) unsafe fn map_raw(
    at: *mut u8,
    len: usize,
    flags: libc::c_int,
) -> Option<NonNull<u8>> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON | flags;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the caller's promise.
    mapped(keeping_errno(|| unsafe { calls::mmap(at.cast(), len, access, flags, -1, 0) }))
}

pub(in crate::sys) fn mapped(result: *mut libc::c_void) -> Option<NonNull<u8>> {
    NonNull::new(result.cast()).filter(|_| result != libc::MAP_FAILED)
}
