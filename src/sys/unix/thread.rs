//! Threads: telling them apart, counting them, and starting one.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_void};
use core::mem::{self, MaybeUninit};
use core::num::NonZeroUsize;
use core::ptr;
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, Ordering};

use super::{futex, keeping_errno, optional_symbol, os};
use crate::sys::OtherThreads;
use crate::sys::probe::{Call, fails};

/// A number that no other live thread has. A fork child keeps that of the thread that forked.
#[inline]
pub(crate) fn id() -> NonZeroUsize {
    // SAFETY: no preconditions.
    NonZeroUsize::new(unsafe { libc::pthread_self() } as usize).unwrap_or(NonZeroUsize::MAX)
}

/// `None` if the system will not say. It is safe in a signal handler.
pub(crate) fn other_threads() -> Option<OtherThreads> {
    if fails(Call::CountThreads) { None } else { keeping_errno(os::other_threads) }
}

/// Whether to look for [`SINGLE_THREADED`], which glibc has from 2.32 on.
const LIBC_KEEPS_COUNT: bool = cfg!(all(target_env = "gnu", not(target_feature = "crt-static")));
/// glibc's `__libc_single_threaded`, or null. Relaxed: it is the address of a static.
static SINGLE_THREADED: AtomicPtr<AtomicU8> = AtomicPtr::new(ptr::null_mut());

/// Looks up what libc knows of the process's threads. It may allocate.
pub(crate) fn prepare_to_count() {
    if LIBC_KEEPS_COUNT && let Some(flag) = optional_symbol(c"__libc_single_threaded") {
        SINGLE_THREADED.store(flag.as_ptr().cast(), Ordering::Relaxed);
    }
}

/// Whether libc knows that no second thread was ever started. It makes no system call.
pub(crate) fn has_always_been_alone() -> bool {
    // SAFETY: the pointer is null or to a byte of libc's, which lasts as long as the process.
    let flag = unsafe { SINGLE_THREADED.load(Ordering::Relaxed).as_ref() };
    // Relaxed: while it is set, there is no other thread to change it.
    flag.is_some_and(|flag| flag.load(Ordering::Relaxed) != 0)
}

/// Whether the process has no other thread, so that `fork` needs no locks. In that case it must not
/// take them: the `fork` may come from a signal handler that has interrupted the holder of one.
pub(crate) fn is_alone_for_fork() -> bool {
    if SINGLE_THREADED.load(Ordering::Relaxed).is_null() {
        // A main thread that seems to have ended may only be hidden by a sandbox.
        other_threads().is_some_and(|others| others.count == 0 && !others.main_has_ended)
    } else {
        has_always_been_alone()
    }
}

/// The same in less code, for the tiny heap. With a shared glibc before 2.32 it is always false.
pub(crate) fn is_plainly_alone_for_fork() -> bool {
    if LIBC_KEEPS_COUNT { has_always_been_alone() } else { is_alone_for_fork() }
}

/// `exit` runs its handlers while the other threads live, so there is nothing to guard against.
#[inline]
pub(crate) fn without_being_killed<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Does the part of [`spawn`] that needs the dynamic loader, or must come early. It may allocate.
pub(crate) fn prepare_to_spawn() {
    os::scheduling::note_process_cpus();
    #[cfg(all(target_env = "gnu", not(any(plain_posix, target_feature = "crt-static"))))]
    os::loader_locks::find();
}

/// Whether this thread may start another from within an allocation, whoever has asked for that.
pub(crate) fn may_spawn() -> bool {
    #[cfg(all(feature = "override", target_os = "linux", not(tiny_backend)))]
    if !crate::sys::callers::may_start_thread() {
        return false;
    }
    #[cfg(not(no_rseq))]
    if crate::sys::rseq::is_paused() {
        return false;
    }
    #[cfg(all(target_env = "gnu", not(any(plain_posix, target_feature = "crt-static"))))]
    if os::loader_locks::is_any_mine() {
        return false;
    }
    true
}

/// Whether this thread has the capabilities and the namespaces of the main thread, as far as the
/// system tells. Each thread has its own, and a new one inherits them.
pub(crate) fn is_like_main() -> bool {
    keeping_errno(os::is_like_main)
}

/// The start-up state for one of our threads. It serves one thread at a time.
pub(crate) struct Slot {
    name: &'static CStr,
    /// A `fn()`. Relaxed: starting the thread orders it.
    body: AtomicPtr<c_void>,
    /// 1 once [`spawn_in`] has finished with the new thread's handle, so that the thread may end.
    is_released: AtomicU32,
    /// The signal mask of the thread that called [`spawn_in`].
    mask: UnsafeCell<MaybeUninit<libc::sigset_t>>,
}

// SAFETY: `is_released` hands the mask from the one thread that writes it to the one that reads it.
unsafe impl Sync for Slot {}

impl Slot {
    pub(crate) const fn named(name: &'static CStr) -> Self {
        Self {
            name,
            body: AtomicPtr::new(ptr::null_mut()),
            is_released: AtomicU32::new(0),
            mask: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }
}

/// Starts the purging thread.
pub(crate) fn spawn(body: fn()) -> bool {
    static PURGER: Slot = Slot::named(c"coreheap-purge");
    spawn_in(&PURGER, body)
}

/// Runs `body` on a detached thread of ordinary priority, with every signal blocked. It may
/// allocate.
///
/// The last thread of a process runs the exit handlers, and that may be this one. So its stack is
/// as large as any other's, and it then takes the signal mask of the thread that started it.
pub(crate) fn spawn_in(slot: &'static Slot, body: fn()) -> bool {
    extern "C" fn start(slot: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn_in` passed a static slot.
        let slot = unsafe { &*slot.cast::<Slot>() };
        os::name_this_thread(slot.name);
        os::scheduling::take_main_priority();
        // Acquire: pairs with the store in `spawn_in`, which comes after its last use of the
        // handle.
        while slot.is_released.load(Ordering::Acquire) == 0 {
            futex::wait(&slot.is_released, 0);
        }
        // SAFETY: `spawn_in` stored a `fn()`.
        let body =
            unsafe { mem::transmute::<*mut c_void, fn()>(slot.body.load(Ordering::Relaxed)) };
        // SAFETY: `spawn_in` wrote the mask before it released the thread, and the slot serves no
        // other thread until `body` allows that.
        let mask = unsafe { slot.mask.get().read() };
        body();
        if other_threads().is_some_and(|others| others.count == 0) {
            // SAFETY: the mask is one that libc filled.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask.as_ptr(), ptr::null_mut()) };
        }
        ptr::null_mut()
    }

    // Relaxed: starting the thread orders it.
    slot.is_released.store(0, Ordering::Relaxed);
    slot.body.store(body as *mut c_void, Ordering::Relaxed);
    let argument = ptr::from_ref(slot).cast_mut().cast();
    let mut attributes = MaybeUninit::uninit();
    let mut thread = MaybeUninit::uninit();
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: libc initialises each value before the call that reads it.
    !fails(Call::Spawn)
        && keeping_errno(|| unsafe {
            let attributes = attributes.as_mut_ptr();
            if libc::pthread_attr_init(attributes) != 0 {
                return false;
            }
            libc::pthread_attr_setdetachstate(attributes, libc::PTHREAD_CREATE_DETACHED);
            // The new thread inherits this mask, so there is no moment when it can take a signal.
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
            let error = libc::pthread_create(thread.as_mut_ptr(), attributes, start, argument);
            libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
            libc::pthread_attr_destroy(attributes);
            if error == 0 {
                // The thread cannot do this itself: behind a busy real-time thread it would never
                // run.
                os::scheduling::make_ordinary(thread.assume_init());
                slot.mask.get().write(before);
                slot.is_released.store(1, Ordering::Release);
                futex::wake_one(&slot.is_released);
            }
            error == 0
        })
}
