//! What it takes to leave a process with one thread, as `unshare` and `setns` may require.

use core::ffi::c_int;

use crate::sys::unix::{errno, keeping_errno};

/// The kernel's id for this thread.
pub(crate) fn own_id() -> u32 {
    // SAFETY: the call takes no arguments.
    keeping_errno(|| unsafe { libc::syscall(libc::SYS_gettid) }) as u32
}

/// Whether this process has a thread with that id. None has 0.
pub(crate) fn is_alive(id: u32) -> bool {
    // SAFETY: signal 0 is not sent.
    id != 0
        && keeping_errno(|| unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, 0) }) == 0
}

/// Unlike the rest of `sys`, it sets `errno`.
pub(crate) fn unshare(flags: c_int) -> c_int {
    // SAFETY: the call takes no pointer, and the program has asked for it.
    unsafe { libc::syscall(libc::SYS_unshare, flags) as c_int }
}

/// Unlike the rest of `sys`, it sets `errno`.
pub(crate) fn setns(file: c_int, kinds: c_int) -> c_int {
    // SAFETY: as in `unshare`.
    unsafe { libc::syscall(libc::SYS_setns, file, kinds) as c_int }
}

/// Whether the call that has just returned `result` may have failed because of other threads.
pub(crate) fn is_refusal(result: c_int) -> bool {
    result < 0 && matches!(errno(), libc::EINVAL | libc::EUSERS)
}
