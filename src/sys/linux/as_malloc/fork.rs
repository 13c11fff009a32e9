//! glibc's own locks around `fork`, which must be taken before the heap's.
//!
//! `fork` locks the list of streams after every handler has run. But `fflush(NULL)` holds that lock
//! while it waits for a stream, and `getline` holds a stream while it waits for the heap. From 2.36
//! on, `fork` also takes the lock of the handlers' list again after each handler, and whoever
//! registers a handler holds that one while it allocates.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use core::{mem, ptr};

use crate::sys::unix::keeping_errno;
use crate::sys::{process, thread};

unsafe extern "C" {
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_list_resetlock();
}

/// Held while a handler is registered, and so stands in for the lock of the handlers' list.
static mut REGISTERING: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
/// What `before` has locked. Relaxed: the list of streams' lock guards both, or there is one thread.
static HOLDS_STREAMS: AtomicBool = AtomicBool::new(false);
static HOLDS_REGISTERING: AtomicBool = AtomicBool::new(false);

/// Has `fork` take those locks ahead of the handler that was registered last.
pub(crate) fn lock_libc_first() {
    process::on_fork(before, in_parent, in_child);
}

extern "C" fn before() {
    if thread::is_alone_for_fork() {
        return;
    }
    // An older glibc holds its lock throughout. A thread that is registering then waits for this
    // one and does no harm, so the wait for it is bounded.
    // SAFETY: a `timespec` is plain integers, and the mutex is initialised.
    keeping_errno(|| unsafe {
        let mut deadline: libc::timespec = mem::zeroed();
        super::unwrapped::clock_gettime(libc::CLOCK_REALTIME, &mut deadline);
        deadline.tv_sec += 1;
        let is_locked = libc::pthread_mutex_timedlock(&raw mut REGISTERING, &deadline) == 0;
        // This lock is recursive, so `fork` can take it again.
        _IO_list_lock();
        HOLDS_STREAMS.store(true, Relaxed);
        HOLDS_REGISTERING.store(is_locked, Relaxed);
    });
}

extern "C" fn in_parent() {
    // SAFETY: `before` locked them.
    unsafe {
        if HOLDS_REGISTERING.swap(false, Relaxed) {
            libc::pthread_mutex_unlock(&raw mut REGISTERING);
        }
        if HOLDS_STREAMS.swap(false, Relaxed) {
            _IO_list_unlock();
        }
    }
}

extern "C" fn in_child() {
    HOLDS_REGISTERING.store(false, Relaxed);
    if HOLDS_STREAMS.swap(false, Relaxed) {
        // SAFETY: there is one thread. Unlocking would not do: another thread may have held the
        // first, and glibc may have reset the second already.
        unsafe {
            REGISTERING = libc::PTHREAD_MUTEX_INITIALIZER;
            _IO_list_resetlock();
        }
    }
}

/// Calls the `__register_atfork` that ours stands in front of. It may allocate.
///
/// # Safety
/// The arguments are that function's.
#[cfg_attr(target_feature = "crt-static", allow(dead_code, reason = "libc's is called directly"))]
pub(crate) unsafe fn register(
    before: *mut u8,
    in_parent: *mut u8,
    in_child: *mut u8,
    library: *mut u8,
) -> c_int {
    type Register = unsafe extern "C" fn(*mut u8, *mut u8, *mut u8, *mut u8) -> c_int;
    /// Relaxed: it is the address of code.
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: the name is a C string, and gives null or that function. The mutex is initialised.
    // The caller's promise.
    unsafe {
        if NEXT.load(Relaxed).is_null() {
            let find = || libc::dlsym(libc::RTLD_NEXT, c"__register_atfork".as_ptr());
            NEXT.store(keeping_errno(find), Relaxed);
        }
        // There is none in a static program that has no `fork`.
        let next = mem::transmute::<*mut c_void, Option<Register>>(NEXT.load(Relaxed));
        libc::pthread_mutex_lock(&raw mut REGISTERING);
        let error = next.map_or(0, |next| next(before, in_parent, in_child, library));
        libc::pthread_mutex_unlock(&raw mut REGISTERING);
        error
    }
}
