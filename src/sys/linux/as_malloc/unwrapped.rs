//! glibc's own functions, past any library that wraps them, as glibc's `malloc` calls them.
//!
//! A wrapper may allocate under a lock of its own, and libfaketime's clock may stand still. Raw
//! system calls would avoid that too, but they would hide the heap from the libraries for RDMA,
//! which patch glibc's functions to learn when registered pages go away.

use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use core::{mem, ptr};

/// The oldest version in this processor's glibc. Where it is wrong, the wrappers are called.
const FIRST: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };

macro_rules! unwrapped {
    ($($version:expr => fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        /// Null until found. Relaxed: each is the address of code.
        struct Addresses {
            $($name: AtomicPtr<c_void>,)*
        }
        static OWN: Addresses = Addresses { $($name: AtomicPtr::new(ptr::null_mut()),)* };

        /// It takes the dynamic loader's lock.
        pub(crate) fn find() {
            $(OWN.$name.store(versioned(concat!(stringify!($name), "\0"), $version), Relaxed);)*
        }

        $(/// # Safety
        /// As for libc's function.
        #[inline]
        pub(in crate::sys) unsafe fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: the pointer is null or that function, and the caller's promise.
            unsafe {
                match mem::transmute::<*mut c_void, Option<Function>>(OWN.$name.load(Relaxed)) {
                    Some(own) => own($($argument),*),
                    None => libc::$name($($argument),*),
                }
            }
        })*
    };
}

// x86-64 and aarch64 pass `mremap`'s optional last argument as they do any other.
unwrapped! {
    c"GLIBC_2.17" => fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int;
    FIRST => fn madvise(start: *mut c_void, len: usize, advice: c_int) -> c_int;
    FIRST => fn munmap(start: *mut c_void, len: usize) -> c_int;
    FIRST => fn mmap(
        start: *mut c_void, len: usize, access: c_int, flags: c_int, file: c_int, at: libc::off_t
    ) -> *mut c_void;
    FIRST => fn mremap(
        start: *mut c_void, len: usize, new_len: usize, flags: c_int, to: *mut c_void
    ) -> *mut c_void;
}

/// A wrapper's symbol has no version, and so does not match. `name` ends in a NUL.
#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
fn versioned(name: &str, version: &CStr) -> *mut c_void {
    // SAFETY: both are C strings. `dlerror` clears an error that the program must not see.
    crate::sys::unix::keeping_errno(|| unsafe {
        let own = libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr().cast(), version.as_ptr());
        libc::dlerror();
        own
    })
}

#[cfg(not(all(target_env = "gnu", not(target_feature = "crt-static"))))]
fn versioned(_name: &str, _version: &CStr) -> *mut c_void {
    ptr::null_mut()
}
