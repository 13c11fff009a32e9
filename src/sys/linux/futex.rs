//! Sleeping on a word of memory.

use core::ffi::c_long;
use core::sync::atomic::AtomicU32;

use super::direct;

fn futex(word: &AtomicU32, operation: libc::c_int, value: u32, timeout: Option<&[c_long; 2]>) {
    let timeout = timeout.map_or(0, |time| time.as_ptr().expose_provenance());
    let operation = (operation | libc::FUTEX_PRIVATE_FLAG) as usize;
    let arguments = [word.as_ptr().expose_provenance(), operation, value as usize, timeout];
    // SAFETY: `word` is a live, aligned 32-bit word, and neither operation writes to it. The timeout
    // is null or the `timespec` that this call takes.
    unsafe { direct::call(libc::SYS_futex, arguments) };
}

/// Sleeps while `word` holds `expected`. It may return early.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    futex(word, libc::FUTEX_WAIT, expected, None);
}

/// [`wait`], for at most `ms` milliseconds.
pub(crate) fn wait_ms(word: &AtomicU32, expected: u32, ms: u32) {
    let time = [(ms / 1000) as c_long, (ms % 1000 * 1_000_000) as c_long];
    futex(word, libc::FUTEX_WAIT, expected, Some(&time));
}

/// Wakes one thread that sleeps on `word`.
pub(crate) fn wake_one(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, 1, None);
}
