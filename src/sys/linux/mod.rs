//! What is particular to Linux, with glibc, musl or bionic.
//!
//! `unix` calls the functions of this file, and looks after `errno`.

#[cfg(feature = "override")]
pub(crate) mod as_malloc;
pub(crate) mod barrier;
#[cfg(feature = "override")]
pub(crate) mod callers;
pub(crate) mod cgroup;
mod checkers;
mod direct;
pub(crate) mod futex;
#[cfg(feature = "profile-core")]
pub(crate) mod loader;
#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
pub(super) mod loader_locks;
#[cfg(feature = "override")]
pub(crate) mod lone_thread;
pub(super) mod nodes;
pub(super) mod paging;
mod privileges;
mod procfs;
#[cfg(not(no_rseq))]
pub(crate) mod rseq;
pub(super) mod scheduling;
pub(crate) mod signal;

use core::ffi::CStr;

use super::unix::keeping_errno;
pub(super) use checkers::has_checker;
pub(super) use privileges::is_like_main;
pub(super) use procfs::other_threads;

/// It is read without entering the kernel, or even the processor's counter.
pub(super) const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC_COARSE;
/// Exempts a mapping from the kernel's overcommit heuristic.
pub(super) const MAP_UNCOUNTED: libc::c_int = libc::MAP_NORESERVE;

pub(super) fn page_size() -> usize {
    // SAFETY: no preconditions. The kernel always supplies this entry.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// Whether the program is setuid, setgid or was given capabilities.
pub(super) fn is_privileged() -> bool {
    // SAFETY: no preconditions.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// An address in the image of the main program.
pub(super) fn main_program() -> Option<usize> {
    // SAFETY: no preconditions.
    Some(unsafe { libc::getauxval(libc::AT_PHDR) } as usize)
}

#[inline]
pub(super) fn current_cpu() -> Option<u32> {
    // glibc looks in the rseq area by itself. musl would ask the kernel.
    if cfg!(target_env = "musl")
        && let Some(cpu) = super::rseq::current_cpu()
    {
        return Some(cpu.0);
    }
    // SAFETY: no preconditions.
    u32::try_from(unsafe { libc::sched_getcpu() }).ok()
}

/// How many CPUs the machine can have, where `sysconf` is not to be trusted with that.
pub(super) fn possible_cpus() -> Option<usize> {
    // musl counts only those that this thread may run on. The white-box tests fake `sysconf`.
    (cfg!(target_env = "musl") && !super::probe::IS_UNDER_TEST).then(procfs::possible_cpus)?
}

pub(super) fn sleep_ms(ms: u32) {
    // SAFETY: no descriptors are passed, so `poll` only waits.
    unsafe { libc::poll(core::ptr::null_mut(), 0, ms as libc::c_int) };
}

/// A raw call, because libc's is a cancellation point, which `malloc` must not be.
pub(super) fn write(file: libc::c_int, bytes: &[u8]) -> isize {
    // SAFETY: `bytes` is readable for its length.
    unsafe { libc::syscall(libc::SYS_write, file, bytes.as_ptr(), bytes.len()) as isize }
}

/// `name` is under 16 bytes long, or is ignored.
pub(super) fn name_this_thread(name: &CStr) {
    // SAFETY: `name` ends in a NUL.
    unsafe { libc::pthread_setname_np(libc::pthread_self(), name.as_ptr()) };
}
