//! Time, to the nearest scheduler tick.

#[cfg(not(all(feature = "override", target_os = "linux")))]
use libc::clock_gettime;

use super::{keeping_errno, os};
#[cfg(all(feature = "override", target_os = "linux"))]
use crate::sys::as_malloc::unwrapped::clock_gettime;

/// Milliseconds since some moment in the past. It wraps, so only differences mean anything.
#[inline]
pub(crate) fn now_ms() -> u32 {
    // SAFETY: a `timespec` is plain integers.
    let mut time: libc::timespec = unsafe { core::mem::zeroed() };
    // SAFETY: `time` is writable. On failure it stays zero, and time stands still.
    keeping_errno(|| unsafe { clock_gettime(os::CLOCK, &mut time) });
    (time.tv_sec as u32).wrapping_mul(1000).wrapping_add(time.tv_nsec as u32 / 1_000_000)
}

/// Sleeps for about `ms` milliseconds.
pub(crate) fn sleep_ms(ms: u32) {
    keeping_errno(|| os::sleep_ms(ms));
}
