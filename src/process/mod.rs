//! The one heap of the process, and its ties to the process: set-up, `fork`, our threads, reports.

pub(crate) mod bypass;
mod container;
pub(crate) mod controls;
#[cfg(all(feature = "override", target_os = "linux"))]
mod dismissal;
/// Only as libc's `malloc` can the heap see the calls that dismiss its thread.
#[cfg(not(all(feature = "override", target_os = "linux")))]
mod dismissal {
    pub(super) use crate::sys::clock::sleep_ms;

    pub(super) fn note_start() {}
    pub(super) fn forget_start() {}
    pub(super) fn note_thread() {}

    pub(super) fn is_under_way() -> bool {
        false
    }
}
mod fork;
mod library;
mod purger;
#[cfg(all(target_os = "linux", not(plain_posix)))]
mod reporter;
mod reports;
pub(crate) mod statistics;

use crate::arena::NODES;
use crate::cache::Access;
use crate::heap::Heap;
use crate::settings::Settings;
use crate::settings::environment::{self, Complaints};
use crate::sys::{cpu, thread};

pub(crate) static HEAP: Heap = Heap::new();

/// Returns the heap, after setting it up if that is needed and possible. It never waits for set-up.
#[inline]
pub(crate) fn heap() -> &'static Heap {
    if HEAP.access.get().is_none() && !is_too_early() {
        start();
    }
    &HEAP
}

/// Sets the heap up, unless that has been begun.
#[inline]
pub(crate) fn start() {
    HEAP.access.try_set(set_up);
}

/// `malloc` can be called before libc has the environment. Set-up then waits for a later call, or
/// for the constructor that comes with `malloc`.
#[inline]
fn is_too_early() -> bool {
    #[cfg(all(feature = "override", target_os = "linux"))]
    return !crate::sys::as_malloc::has_environment();
    #[cfg(not(all(feature = "override", target_os = "linux")))]
    false
}

/// Runs a slow path that allocates, and then starts any thread that the heap has requested. A
/// `free` must never start one, because glibc calls `free` under the lock that `pthread_create`
/// takes.
#[inline]
pub(crate) fn allocating<T>(slow_path: impl FnOnce(&Heap) -> T) -> T {
    let result = slow_path(heap());
    if HEAP.take_thread_request() {
        purger::start();
    }
    container::follow_if_due();
    reports::if_first_refusal();
    #[cfg(all(target_os = "linux", not(plain_posix)))]
    reporter::start_if_missing();
    result
}

/// The settings, even while another thread is setting up.
pub(crate) fn settings() -> Settings {
    heap().settings.get()
}

/// libc may allocate during set-up. Such a call finds no configuration yet, and uses arena 0
/// without a cache.
fn set_up() -> Option<Access> {
    // Referring to the constructor keeps the linker from dropping it.
    core::hint::black_box(&library::PIN);
    fork::install_handlers();
    thread::prepare_to_spawn();
    let asked = environment::read(Complaints::Print);
    let mut settings = NODES.fit(Settings::on_this_machine(&asked), cpu::for_each_with_node);
    if bypass::set_up(asked.bypass) {
        (settings.bypass, settings.cache) = (true, 0);
    }
    HEAP.settings.start(asked, settings);
    container::begin();
    reports::arrange(&asked);
    Access::set_up(&settings)
}
