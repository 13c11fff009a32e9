//! The process: its environment, stderr, and `fork`.

use core::ffi::{CStr, c_char};

use super::{errno, keeping_errno, os};

/// Calls `read` with the value of an environment variable. A setuid program sees none.
pub(crate) fn with_variable<T>(name: &CStr, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
    if keeping_errno(os::is_privileged) {
        return None;
    }
    // SAFETY: `name` ends in a NUL. Whoever changes the environment must keep other threads out.
    let value = unsafe { libc::getenv(name.as_ptr()) };
    // SAFETY: `getenv` returns null or a C string.
    (!value.is_null()).then(|| read(unsafe { CStr::from_ptr(value) }.to_bytes()))
}

/// The slots of the environment, each with its `NAME=value`.
///
/// # Safety
/// Nobody changes the environment meanwhile.
unsafe fn entries<'a>() -> impl Iterator<Item = (*mut *mut c_char, &'a [u8])> {
    #[cfg(not(target_vendor = "apple"))]
    let mut slot = {
        unsafe extern "C" {
            static mut environ: *mut *mut c_char;
        }
        // SAFETY: the caller's promise.
        unsafe { environ }
    };
    #[cfg(target_vendor = "apple")]
    // SAFETY: the caller's promise.
    let mut slot = unsafe { *libc::_NSGetEnviron() };
    // SAFETY: the list is null, or holds C strings up to a null.
    core::iter::from_fn(move || unsafe {
        let entry = slot.as_ref().filter(|entry| !entry.is_null())?;
        let this = slot;
        slot = slot.add(1);
        Some((this, CStr::from_ptr(*entry).to_bytes()))
    })
}

fn name_of(entry: &[u8]) -> &[u8] {
    entry.split(|&byte| byte == b'=').next().unwrap_or(entry)
}

/// Shows the name of each variable that [`with_variable`] could read.
pub(crate) fn for_each_variable_name(visit: &mut dyn FnMut(&[u8])) {
    if !keeping_errno(os::is_privileged) {
        // SAFETY: whoever changes the environment must keep other threads out.
        unsafe { entries() }.for_each(|(_, entry)| visit(name_of(entry)));
    }
}

/// Gives a variable that is set a new `NAME=value`. Unlike `putenv` it takes no lock and stores one
/// pointer, so a thread that reads the environment meanwhile finds the old value or the new.
#[cfg(all(feature = "profile-core", target_os = "linux"))]
pub(crate) fn replace_variable(new: &'static CStr) {
    use core::sync::atomic::{AtomicPtr, Ordering};
    // SAFETY: whoever changes the environment must keep other threads out, and its slots are
    // writable. Release: a reader that finds the pointer finds the text.
    unsafe {
        for (slot, _) in entries().filter(|(_, old)| name_of(old) == name_of(new.to_bytes())) {
            AtomicPtr::from_ptr(slot).store(new.as_ptr().cast_mut(), Ordering::Release);
        }
    }
}

/// Writes as much of `bytes` as stderr will take.
pub(crate) fn write_stderr(mut bytes: &[u8]) {
    keeping_errno(|| {
        while !bytes.is_empty() {
            match usize::try_from(os::write(libc::STDERR_FILENO, bytes)) {
                Ok(written @ 1..) => bytes = bytes.get(written..).unwrap_or_default(),
                Err(_) if errno() == libc::EINTR => {}
                _ => return,
            }
        }
    });
}

pub(crate) fn abort() -> ! {
    // SAFETY: no preconditions.
    unsafe { libc::abort() }
}

/// Has `fork` call `before` first, and then one of the others. It may allocate.
pub(crate) fn on_fork(
    before: extern "C" fn(),
    in_parent: extern "C" fn(),
    in_child: extern "C" fn(),
) {
    // SAFETY: the handlers are safe functions, and libc forgets them if their library is unloaded.
    keeping_errno(|| unsafe {
        libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child))
    });
}
