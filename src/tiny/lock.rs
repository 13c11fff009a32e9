//! The lock of the tiny heaps, on an operating system.
//!
//! `fork` must hold the lock of every heap, and no list could keep track of heaps that are moved or
//! forgotten. So they all share one. A waiter sleeps without spinning first, because the code for
//! spinning would be a sixth of all that a tiny heap may add to a program.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};

use crate::sync::{ForkPass, RawLock};
use crate::sys::{at_load, process, thread};

static LOCK: RawLock = RawLock::new();
static FORK_PASS: ForkPass = ForkPass::new();

at_load! {
    /// Registers the fork handlers when the program is loaded. The first allocation would be too
    /// late, since it may come during a `fork`. Also, the earlier they are registered, the later
    /// the lock is taken: after other handlers have waited for threads that may be allocating.
    static REGISTER = {
        extern "C" fn register() {
            thread::prepare_to_count();
            process::on_fork(before_fork, after_fork, after_fork);
            #[cfg(all(feature = "tiny", feature = "override", target_os = "linux", target_env = "gnu"))]
            crate::sys::as_malloc::fork::lock_libc_first();
        }
        register
    };
}

extern "C" fn before_fork() {
    if !thread::is_plainly_alone_for_fork() {
        acquire();
        // SAFETY: this thread holds the one lock until `after_fork`.
        unsafe { FORK_PASS.grant() };
    }
}

extern "C" fn after_fork() {
    if FORK_PASS.revoke() {
        // SAFETY: this thread took it in `before_fork`, or is the child's copy of the one that did.
        unsafe { LOCK.release() };
    }
}

/// Returns whether the lock was taken, and not just passed through.
#[inline(always)]
fn acquire() -> bool {
    LOCK.try_acquire() || wait()
}

#[cold]
#[inline(never)]
fn wait() -> bool {
    // Unlike `#[used]`, this mention links the handlers only into a program that has a tiny heap.
    core::hint::black_box(&REGISTER);
    let must_wait = !FORK_PASS.is_mine();
    if must_wait {
        LOCK.sleep_and_acquire();
    }
    must_wait
}

/// Data behind the shared lock. A thread must not hold two guards, even of different data.
pub(super) struct Lock<T>(UnsafeCell<T>);

// SAFETY: the data is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(super) const fn new(data: T) -> Self {
        Self(UnsafeCell::new(data))
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Guard<'_, T> {
        Guard { lock: self, release: acquire() }
    }

    /// How often a thread has had to wait, for any tiny heap.
    pub(super) fn waits(&self) -> usize {
        LOCK.waits() as usize
    }
}

/// Sole access to the data of a [`Lock`].
pub(super) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// False during `fork`, where the handlers release the lock.
    release: bool,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this thread holds the lock.
        unsafe { &*self.lock.0.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this thread holds the lock, and the guard is borrowed mutably.
        unsafe { &mut *self.lock.0.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.release {
            // SAFETY: this guard took the lock, and no borrow of the data outlives it.
            unsafe { LOCK.release() };
        }
    }
}
