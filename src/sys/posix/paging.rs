//! Giving pages back where `madvise` does not promise zeroes.

use core::ptr::NonNull;

pub(crate) use crate::sys::plain_pages::*;
use crate::sys::unix::mapping::map_raw;
use crate::sys::unix::{errno, keeping_errno};
use crate::sys::{message, process};

/// Maps fresh pages over a range. On `true` it reads as zeroes; on `false` it is as it was.
///
/// # Safety
/// The range came from `map`, and nobody needs what it holds or touches it meanwhile.
pub(crate) unsafe fn discard(start: NonNull<u8>, len: usize) -> bool {
    // SAFETY: the caller's promise.
    let is_replaced = unsafe { map_raw(start.as_ptr(), len, libc::MAP_FIXED) }.is_some();
    // POSIX lets a call that fails leave a hole, which another thread may map at any moment.
    if !is_replaced && has_hole(start, len) {
        message::report(format_args!("{start:p}: the system unmapped part of the heap"));
        process::abort();
    }
    is_replaced
}

fn has_hole(start: NonNull<u8>, len: usize) -> bool {
    // SAFETY: it changes nothing in a private mapping.
    let check = || unsafe { libc::msync(start.as_ptr().cast(), len, libc::MS_ASYNC) };
    keeping_errno(|| super::uncancellable(|| check() != 0 && errno() == libc::ENOMEM))
}
