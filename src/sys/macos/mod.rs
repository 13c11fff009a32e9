//! What macOS offers beyond POSIX.
//!
//! `unix` calls the functions of this file, and looks after `errno`.

pub(crate) mod barrier;
pub(crate) mod futex;

use core::ffi::{CStr, c_int};
use core::mem::MaybeUninit;

use super::OtherThreads;
pub(super) use super::posix::{
    CLOCK, MAP_UNCOUNTED, has_checker, is_like_main, main_program, page_size, paging,
    possible_cpus, scheduling, sleep_ms, write,
};

pub(super) fn is_privileged() -> bool {
    unsafe extern "C" {
        safe fn issetugid() -> c_int;
    }
    issetugid() != 0
}

/// The call came with macOS 11, as Apple's processors did. Rust supports older systems on Intel's.
#[inline]
pub(super) fn current_cpu() -> Option<u32> {
    let mut cpu = 0;
    // SAFETY: `cpu` is writable.
    let is_known =
        cfg!(target_arch = "aarch64") && unsafe { libc::pthread_cpu_number_np(&mut cpu) } == 0;
    is_known.then_some(cpu as u32)
}

pub(super) fn other_threads() -> Option<OtherThreads> {
    const SIZE: c_int = size_of::<libc::proc_taskinfo>() as c_int;
    let mut task = MaybeUninit::<libc::proc_taskinfo>::uninit();
    // SAFETY: `task` is writable for its size, and is read only if the call has filled all of it.
    let task = unsafe {
        let filled = libc::proc_pidinfo(
            libc::getpid(),
            libc::PROC_PIDTASKINFO,
            0,
            task.as_mut_ptr().cast(),
            SIZE,
        );
        (filled == SIZE).then(|| task.assume_init())
    }?;
    let count = usize::try_from(task.pti_threadnum).ok()?.checked_sub(1)?;
    Some(OtherThreads { count, main_has_ended: false })
}

pub(super) fn name_this_thread(name: &CStr) {
    // SAFETY: `name` ends in a NUL.
    unsafe { libc::pthread_setname_np(name.as_ptr()) };
}
