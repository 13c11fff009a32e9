//! Any number of CPUs. The rseq sequences still see the real ones.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{c_int, c_long};

/// Zero for the real CPUs. Relaxed throughout: these publish nothing.
static COUNT: AtomicUsize = AtomicUsize::new(0);
static STRIDE: AtomicUsize = AtomicUsize::new(1);
static NEXT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// What `sched_getcpu` tells this thread.
    pub static CURRENT: Cell<Option<c_int>> = const { Cell::new(None) };
}

/// Gives the machine this many CPUs. Each new thread starts on the next, and stays there.
pub fn set_count(count: usize) {
    COUNT.store(count, Relaxed);
}

/// Has each new thread start this many CPUs after the last.
pub fn set_stride(stride: usize) {
    STRIDE.store(stride, Relaxed);
}

/// Moves this thread to any CPU id. At -1, `sched_getcpu` fails.
pub fn move_to(cpu: c_int) {
    CURRENT.set(Some(cpu));
}

/// The answer of `sched_getcpu`, or `None` where it is the real one.
pub fn current() -> Option<c_int> {
    if let (None, count @ 1..) = (CURRENT.get(), COUNT.load(Relaxed)) {
        move_to((NEXT.fetch_add(STRIDE.load(Relaxed), Relaxed) % count) as c_int);
    }
    let cpu = CURRENT.get()?;
    if cpu < 0 {
        // SAFETY: it is this thread's.
        unsafe { *libc::__errno_location() = libc::ENOSYS };
    }
    Some(cpu)
}

/// The answer of `sysconf`, or `None` where it is the real one.
pub fn configuration(name: c_int) -> Option<c_long> {
    let count = COUNT.load(Relaxed);
    let is_count = matches!(name, libc::_SC_NPROCESSORS_CONF | libc::_SC_NPROCESSORS_ONLN);
    (is_count && count != 0).then_some(count as c_long)
}

pub unsafe fn sched_getcpu() -> c_int {
    // SAFETY: no preconditions.
    current().unwrap_or_else(|| unsafe { libc::sched_getcpu() })
}

pub unsafe fn sysconf(name: c_int) -> c_long {
    // SAFETY: no preconditions.
    configuration(name).unwrap_or_else(|| unsafe { libc::sysconf(name) })
}
