//! What it takes to be libc's own `malloc`: running before libc does, and under its locks.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use core::{mem, ptr};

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

/// glibc's own `clock_gettime`, or null. Relaxed: it is the address of code.
static OWN_CLOCK: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Looks past any library that wraps `clock_gettime`, as libfaketime does. Such a wrapper may
/// allocate under a lock of its own, and its time may stand still.
pub(crate) fn find_clock() {
    #[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
    // SAFETY: both are C strings. A wrapper's symbol has no version, and so does not match.
    // `dlerror` clears an error that the program must not see.
    super::keeping_errno(|| unsafe {
        let name = c"clock_gettime".as_ptr();
        let own = libc::dlvsym(libc::RTLD_DEFAULT, name, c"GLIBC_2.17".as_ptr());
        OWN_CLOCK.store(own, Relaxed);
        libc::dlerror();
    });
}

/// # Safety
/// `time` is writable.
#[inline]
pub(in crate::sys) unsafe fn clock_gettime(
    clock: libc::clockid_t,
    time: *mut libc::timespec,
) -> c_int {
    type Read = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;
    // SAFETY: the pointer is null or that function, and the caller's promise.
    unsafe {
        let own = mem::transmute::<*mut c_void, Option<Read>>(OWN_CLOCK.load(Relaxed));
        own.unwrap_or(libc::clock_gettime)(clock, time)
    }
}

/// Calls the `__register_atfork` that ours stands in front of. The first call looks it up, which
/// may allocate.
///
/// # Safety
/// The arguments are that function's.
#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
pub(crate) unsafe fn register_atfork(
    before: *mut u8,
    in_parent: *mut u8,
    in_child: *mut u8,
    library: *mut u8,
) -> c_int {
    type Register = unsafe extern "C" fn(*mut u8, *mut u8, *mut u8, *mut u8) -> c_int;
    /// Relaxed: it is the address of code.
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: the name is a C string, and gives null or that function. The caller's promise.
    unsafe {
        if NEXT.load(Relaxed).is_null() {
            let find = || libc::dlsym(libc::RTLD_NEXT, c"__register_atfork".as_ptr());
            NEXT.store(super::keeping_errno(find), Relaxed);
        }
        // There is none in a static program that has no `fork`.
        mem::transmute::<*mut c_void, Option<Register>>(NEXT.load(Relaxed))
            .map_or(0, |register| register(before, in_parent, in_child, library))
    }
}

/// Has `fork` lock glibc's list of streams ahead of the handler that was registered last.
///
/// `fork` takes that lock after every handler has run. But `fflush(NULL)` holds it while it waits
/// for a stream, and `getline` holds a stream while it waits for the heap. So the heap's locks must
/// come after it, as those of glibc's own `malloc` do. The lock is recursive.
#[cfg(target_env = "gnu")]
pub(crate) fn lock_streams_first() {
    use core::sync::atomic::AtomicBool;

    use crate::sys::{process, thread};

    unsafe extern "C" {
        fn _IO_list_lock();
        fn _IO_list_unlock();
        fn _IO_list_resetlock();
    }
    /// Relaxed: the list's lock guards it, or there is one thread.
    static IS_LOCKED: AtomicBool = AtomicBool::new(false);

    extern "C" fn before() {
        if !thread::is_alone_for_fork() {
            // SAFETY: no preconditions.
            unsafe { _IO_list_lock() };
            IS_LOCKED.store(true, Relaxed);
        }
    }
    extern "C" fn in_parent() {
        if IS_LOCKED.swap(false, Relaxed) {
            // SAFETY: `before` locked it.
            unsafe { _IO_list_unlock() };
        }
    }
    extern "C" fn in_child() {
        if IS_LOCKED.swap(false, Relaxed) {
            // SAFETY: there is one thread. Unlocking would not do: glibc may have reset it already.
            unsafe { _IO_list_resetlock() };
        }
    }
    process::on_fork(before, in_parent, in_child);
}
