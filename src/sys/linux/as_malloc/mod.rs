//! What it takes to be libc's own `malloc`: running before libc does, and under its locks.

#[cfg(target_env = "gnu")]
pub(crate) mod fork;
pub(crate) mod unwrapped;

use core::ffi::c_char;
use core::ptr;

type Variables = *const *const c_char;

unsafe extern "C" {
    static mut environ: Variables;
}

/// False until libc's constructor has run, and after `clearenv`.
pub(crate) fn has_environment() -> bool {
    // SAFETY: whoever changes the environment must keep other threads out.
    !unsafe { environ }.is_null()
}

/// Runs `body` with `getenv` working, even if libc's constructor has yet to run.
///
/// # Safety
/// The caller is a constructor, and `variables` is its third argument.
pub(crate) unsafe fn with_environment(variables: Variables, body: impl FnOnce()) {
    // SAFETY: only glibc passes that argument: the list that it is about to install, at a time when
    // there is one thread. Later on it passes `environ` itself, so then nothing is written.
    unsafe {
        let is_lent = cfg!(target_env = "gnu") && environ.is_null() && !variables.is_null();
        if is_lent {
            environ = variables;
        }
        body();
        if is_lent {
            environ = ptr::null();
        }
    }
}
