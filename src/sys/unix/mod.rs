//! What every Unix does in the same way. The rest comes from `os`: Linux, macOS or plain POSIX.

pub(crate) mod clock;
pub(crate) mod cpu;
pub(crate) mod exit;
pub(crate) mod library;
pub(in crate::sys) mod mapping;
pub(crate) mod memory;
pub(crate) mod process;
pub(crate) mod system_heap;
pub(crate) mod thread;

use core::ffi::{CStr, c_void};
use core::ptr::NonNull;

#[cfg(any(target_os = "illumos", target_os = "solaris"))]
use libc::___errno as errno_location;
#[cfg(any(target_os = "android", target_os = "netbsd", target_os = "openbsd"))]
use libc::__errno as errno_location;
#[cfg(any(target_os = "linux", target_os = "dragonfly"))]
use libc::__errno_location as errno_location;
#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
use libc::__error as errno_location;

use super::os;
pub(crate) use os::{barrier, futex};

/// Why the last call failed. It is meant for use inside [`keeping_errno`].
pub(super) fn errno() -> libc::c_int {
    // SAFETY: as in `keeping_errno`.
    unsafe { errno_location().read() }
}

/// Runs `call` and restores `errno`. The program may call `free` between a failed call and reading
/// `errno`.
pub(super) fn keeping_errno<T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: libc gives each thread a valid `errno` for as long as the thread lives.
    let errno = unsafe { errno_location() };
    // SAFETY: as above, and only this thread uses it.
    let saved = unsafe { errno.read() };
    let result = call();
    // SAFETY: as above.
    unsafe { errno.write(saved) };
    result
}

/// Looks up a symbol that not every libc has, and that the binary therefore must not link to.
/// It may allocate, and it takes the dynamic loader's lock.
pub(super) fn optional_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    symbol_in(libc::RTLD_DEFAULT, name)
}

#[cfg(not(target_feature = "crt-static"))]
fn symbol_in(scope: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    keeping_errno(|| {
        // SAFETY: `name` ends in a NUL, and both callers pass a scope that libc defines.
        let symbol = NonNull::new(unsafe { libc::dlsym(scope, name.as_ptr()) });
        if symbol.is_none() {
            // SAFETY: no preconditions. It clears our error, which the program must not see.
            unsafe { libc::dlerror() };
        }
        symbol
    })
}

#[cfg(target_feature = "crt-static")]
fn symbol_in(_scope: *mut c_void, _name: &CStr) -> Option<NonNull<c_void>> {
    None
}
