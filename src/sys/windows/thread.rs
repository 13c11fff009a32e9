//! Threads: telling them apart, and starting one.

use core::ffi::c_void;
use core::num::NonZeroUsize;
use core::{mem, ptr};

use windows_sys::Wdk::System::Threading::{NtQueryInformationThread, ThreadAmILastThread};
use windows_sys::Win32::Foundation::CloseHandle;
use windows_sys::Win32::System::Threading::{
    CreateThread, GetCurrentThread, GetCurrentThreadId, STACK_SIZE_PARAM_IS_A_RESERVATION,
};

use super::keeping_last_error;
use crate::sys::OtherThreads;

/// A number that no other live thread has.
#[inline]
pub(crate) fn id() -> NonZeroUsize {
    // SAFETY: no preconditions.
    NonZeroUsize::new(unsafe { GetCurrentThreadId() } as usize).unwrap_or(NonZeroUsize::MAX)
}

/// Whether this process has other threads, if the system will say. The Win32 way to ask lists every
/// thread of the machine.
pub(crate) fn other_threads() -> Option<OtherThreads> {
    let mut is_last = 0u32;
    // SAFETY: `is_last` is writable for the size that is passed.
    let status = unsafe {
        let answer = (&raw mut is_last).cast();
        NtQueryInformationThread(
            GetCurrentThread(),
            ThreadAmILastThread,
            answer,
            size_of::<u32>() as u32,
            ptr::null_mut(),
        )
    };
    let count = if is_last == 0 { usize::MAX } else { 0 };
    (status == 0).then_some(OtherThreads { count, main_has_ended: false })
}

/// The system starts threads of its own in any process.
pub(crate) fn has_always_been_alone() -> bool {
    false
}

/// Windows has no `fork` to make use of the answer.
pub(crate) fn is_alone_for_fork() -> bool {
    false
}

pub(crate) use is_alone_for_fork as is_plainly_alone_for_fork;

pub(crate) fn prepare_to_count() {}

/// Runs `work`, and has `ExitProcess` wait for it. That kills the other threads and then runs
/// destructors, which may need the heap's locks. But it first takes the lock that is held here.
pub(crate) fn without_being_killed<T>(work: impl FnOnce() -> T) -> T {
    windows_link::link!("ntdll.dll" "system" fn RtlAcquirePebLock());
    windows_link::link!("ntdll.dll" "system" fn RtlReleasePebLock());
    // SAFETY: no preconditions. Nothing asks for this lock while it holds one of the heap's.
    unsafe { RtlAcquirePebLock() };
    let result = work();
    // SAFETY: this thread holds it.
    unsafe { RtlReleasePebLock() };
    result
}

pub(crate) fn prepare_to_spawn() {}

/// [`spawn`] is safe anywhere.
pub(crate) fn may_spawn() -> bool {
    true
}

/// A new thread takes its privileges from the process.
pub(crate) fn is_like_main() -> bool {
    true
}

/// Runs `body` on a new thread. It does not wait for it, so it is safe under the loader's lock.
pub(crate) fn spawn(body: fn()) -> bool {
    /// The last thread to end runs the program's destructors, so this one gets the usual size.
    const STACK: usize = 0;
    unsafe extern "system" fn start(body: *mut c_void) -> u32 {
        // SAFETY: `spawn` passed a `fn()`.
        let body = unsafe { mem::transmute::<*mut c_void, fn()>(body) };
        body();
        0
    }

    // SAFETY: `start` takes what is passed here. Closing its handle lets the thread run on.
    keeping_last_error(|| unsafe {
        let (body, flags) = (body as *const c_void, STACK_SIZE_PARAM_IS_A_RESERVATION);
        let thread = CreateThread(ptr::null(), STACK, Some(start), body, flags, ptr::null_mut());
        if !thread.is_null() {
            CloseHandle(thread);
        }
        !thread.is_null()
    })
}
