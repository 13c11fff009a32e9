//! Keeping the heap consistent across `fork`.
//!
//! The child gets a copy of the heap and only the forking thread. So that thread holds every lock
//! during the `fork`, which ensures that no other thread is halfway through a change.
//!
//! A process with one thread takes no lock. Its `fork` may come from a signal handler that has
//! interrupted the heap, and parent and child then each finish that call when the handler returns.

use super::{HEAP, purger, reports};
use crate::sync::{FORK_PASS, ForkStep, HasLocks, Relaxed};
use crate::sys::{at_load, process, thread};

/// Only the loader and set-up use this, and the loader has finished before threads allocate.
static ARE_INSTALLED: Relaxed<bool> = Relaxed::zero();

at_load! {
    /// The earlier the handlers are installed, the later `fork` takes the heap's locks: after other
    /// handlers have waited for threads that may be allocating.
    static EARLY = install_handlers;
}

pub(super) extern "C" fn install_handlers() {
    // Referring to the constructor keeps the linker from dropping it.
    core::hint::black_box(&EARLY);
    // A child that was forked during set-up does set-up again, but has the handlers already.
    if !ARE_INSTALLED.replace(true) {
        thread::prepare_to_count();
        process::on_fork(before, in_parent, in_child);
        #[cfg(all(feature = "override", target_os = "linux", target_env = "gnu"))]
        crate::sys::as_malloc::fork::lock_libc_first();
    }
}

/// What every `pthread_atfork` comes to. A library's constructor may run ahead of ours, so the
/// heap's handlers are installed here, before the first of anyone else's. A static program has no
/// such library, and keeps libc's function.
#[cfg(all(
    feature = "override",
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static")
))]
#[unsafe(no_mangle)]
unsafe extern "C" fn __register_atfork(
    before: *mut u8,
    in_parent: *mut u8,
    in_child: *mut u8,
    library: *mut u8,
) -> core::ffi::c_int {
    install_handlers();
    // SAFETY: the caller's promise.
    unsafe { crate::sys::as_malloc::fork::register(before, in_parent, in_child, library) }
}

extern "C" fn before() {
    if thread::is_alone_for_fork() {
        return;
    }
    // SAFETY: `Hold` has no precondition, and after it this thread has every lock of the heap.
    unsafe {
        #[cfg(all(feature = "profile-core", target_os = "linux"))]
        crate::profile::Locks.around_fork(ForkStep::Hold);
        HEAP.around_fork(ForkStep::Hold);
        FORK_PASS.grant();
    }
}

extern "C" fn in_parent() {
    if !FORK_PASS.revoke() {
        return;
    }
    // SAFETY: this thread took the locks in `before`.
    unsafe {
        HEAP.around_fork(ForkStep::Release);
        #[cfg(all(feature = "profile-core", target_os = "linux"))]
        crate::profile::Locks.around_fork(ForkStep::Release);
    }
}

extern "C" fn in_child() {
    purger::forget();
    if FORK_PASS.is_mine() {
        #[cfg(all(feature = "override", target_os = "linux"))]
        crate::sys::callers::forget();
        #[cfg(not(no_rseq))]
        crate::sys::rseq::forget_pauses();
        // SAFETY: the child has one thread, which is not in the middle of a call to the heap.
        unsafe {
            #[cfg(all(feature = "profile-core", target_os = "linux"))]
            crate::profile::outlive_other_threads();
            HEAP.outlive_other_threads();
        }
    }
    in_parent();
    reports::after_fork();
}
