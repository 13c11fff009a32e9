//! Heap profiles.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;

use coreheap::profile;

/// Returns 0 or an `errno` value.
fn error_code(result: io::Result<()>) -> c_int {
    let Err(error) = result else { return 0 };
    error.raw_os_error().unwrap_or(match error.kind() {
        ErrorKind::Unsupported => libc::ENOTSUP,
        ErrorKind::OutOfMemory => libc::ENOMEM,
        ErrorKind::Interrupted => libc::EINTR,
        _ => libc::EIO,
    })
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_profile_start() -> c_int {
    error_code(profile::start())
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_profile_stop() -> c_int {
    profile::stop();
    0
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_profile_is_running() -> c_int {
    profile::is_running().into()
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_profile_set_sample_interval(bytes: usize) -> c_int {
    profile::set_sample_interval(bytes);
    0
}

/// # Safety
/// `path` is null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn coreheap_profile_dump(path: *const c_char) -> c_int {
    if path.is_null() {
        return libc::EINVAL;
    }
    // SAFETY: the caller's promise.
    let path = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
    error_code(File::create(path).and_then(profile::dump))
}
