//! A Unix of which nothing is assumed but POSIX and anonymous mappings.
//!
//! `unix` calls the functions of this file, and looks after `errno`.

pub(crate) mod barrier;
#[cfg_attr(target_os = "dragonfly", path = "futex/dragonfly.rs")]
#[cfg_attr(target_os = "freebsd", path = "futex/freebsd.rs")]
#[cfg_attr(target_os = "openbsd", path = "futex/openbsd.rs")]
#[cfg_attr(
    not(any(target_os = "dragonfly", target_os = "freebsd", target_os = "openbsd")),
    path = "futex/nap.rs"
)]
pub(crate) mod futex;
pub(super) mod paging;

use core::ffi::{CStr, c_int};

use super::OtherThreads;

pub(super) const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
pub(super) const MAP_UNCOUNTED: c_int = 0;

pub(super) fn page_size() -> usize {
    // SAFETY: no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub(super) fn is_privileged() -> bool {
    // SAFETY: no preconditions.
    unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() }
}

pub(super) fn main_program() -> Option<usize> {
    None
}

#[inline(always)]
pub(super) fn current_cpu() -> Option<u32> {
    None
}

pub(super) fn possible_cpus() -> Option<usize> {
    None
}

/// POSIX cannot count threads, so there is no purging thread.
pub(super) fn other_threads() -> Option<OtherThreads> {
    None
}

pub(super) fn has_checker() -> bool {
    false
}

/// The threads of a process share their privileges.
pub(super) fn is_like_main() -> bool {
    true
}

/// A new thread keeps what it inherits.
pub(super) mod scheduling {
    pub(in crate::sys) fn note_process_cpus() {}
    pub(in crate::sys) unsafe fn make_ordinary(_thread: libc::pthread_t) {}
    pub(in crate::sys) fn take_main_priority() {}
}

pub(super) fn name_this_thread(_name: &CStr) {}

pub(super) fn sleep_ms(ms: u32) {
    sleep_us(ms.saturating_mul(1000));
}

fn sleep_us(us: u32) {
    // SAFETY: a `timespec` is plain integers.
    let mut time: libc::timespec = unsafe { core::mem::zeroed() };
    (time.tv_sec, time.tv_nsec) = ((us / 1_000_000) as _, (us % 1_000_000 * 1000) as _);
    // SAFETY: `time` is readable, and the time left is not asked for.
    uncancellable(|| unsafe { libc::nanosleep(&time, core::ptr::null_mut()) });
}

pub(super) fn write(file: c_int, bytes: &[u8]) -> isize {
    // SAFETY: `bytes` is readable for its length.
    uncancellable(|| unsafe { libc::write(file, bytes.as_ptr().cast(), bytes.len()) })
}

/// Runs a call that is a cancellation point, which `malloc` must not be.
fn uncancellable<T>(call: impl FnOnce() -> T) -> T {
    const DISABLE: c_int = if cfg!(target_vendor = "apple") { 0 } else { 1 };
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    }
    let mut before = DISABLE;
    pthread_setcancelstate(DISABLE, &mut before);
    let result = call();
    pthread_setcancelstate(before, &mut 0);
    result
}
