//! Windows 10 and later.

pub(crate) mod barrier;
pub(crate) mod clock;
pub(crate) mod cpu;
pub(crate) mod exit;
pub(crate) mod futex;
pub(crate) mod library;
pub(crate) mod memory;
pub(crate) mod process;
pub(crate) mod system_heap;
pub(crate) mod thread;

use windows_sys::Win32::Foundation::{GetLastError, SetLastError};

/// Runs `call` and restores the last error. The program may call `free` between a failed call and
/// reading that error.
fn keeping_last_error<T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: no preconditions.
    let saved = unsafe { GetLastError() };
    let result = call();
    // SAFETY: no preconditions.
    unsafe { SetLastError(saved) };
    result
}
