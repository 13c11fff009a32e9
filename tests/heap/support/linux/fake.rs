//! The controls of the fake `machine`, and of the calls that are counted or refused. `interposed`
//! puts them between the heap and libc.

// Without `interposed`, nothing reads some of these.
#![cfg_attr(not(all(target_env = "gnu", not(target_feature = "crt-static"))), allow(dead_code))]

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize};

pub use machine::fake_cpus::CURRENT as CPU;
use machine::{fake_clock, fake_cpus};

use crate::support::child::skip_unless;

pub const IS_AVAILABLE: bool = cfg!(all(target_env = "gnu", not(target_feature = "crt-static")));

pub fn require() {
    skip_unless(IS_AVAILABLE, "a shared glibc");
}

thread_local! {
    /// This thread's share of [`MEMORY_CALLS`].
    pub static OWN_CALLS: Cell<usize> = const { Cell::new(0) };
    /// The bytes that this thread has passed to `munmap` and `MADV_DONTNEED`, modulo the word size.
    pub static OWN_RETURNED: Cell<usize> = const { Cell::new(0) };
}

/// How many CPUs the setup pretends that there are. The first call tells the machine.
pub fn cpu_count() -> Option<usize> {
    static COUNT: OnceLock<Option<usize>> = OnceLock::new();
    *COUNT.get_or_init(|| {
        let count = super::variable(c"CASE_CPUS")?.parse().ok()?;
        fake_cpus::set_count(count);
        // Odd steps reach every CPU, and long ones soon reach the high ids.
        fake_cpus::set_stride(37);
        Some(count)
    })
}

// These are Relaxed throughout: each is a count or a switch, and guards no other data.

/// Calls of `mmap`, `munmap`, `mremap`, `mprotect`, `madvise` and `mincore`, but for libc's own.
pub static MEMORY_CALLS: AtomicUsize = AtomicUsize::new(0);
/// Calls of `mremap` that succeeded.
pub static REMAPS: AtomicUsize = AtomicUsize::new(0);
/// Makes `madvise` fail.
pub static REFUSES_ADVICE: AtomicBool = AtomicBool::new(false);
/// Called at the start of each `madvise`. It may not allocate.
pub static BEFORE_ADVICE: OnceLock<fn()> = OnceLock::new();
/// Makes `mmap` and `mremap` fail.
pub static REFUSES_MAPPINGS: AtomicBool = AtomicBool::new(false);
/// Calls that were made to fail.
pub static REFUSALS: AtomicUsize = AtomicUsize::new(0);

/// Stops the clock if it runs, and moves it on.
pub fn advance_clock(ms: usize) {
    require();
    // SAFETY: a `timespec` is plain integers, and is writable.
    let now = unsafe {
        let mut now = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now);
        now
    };
    fake_clock::stop_at(now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000 + ms as u64);
}
