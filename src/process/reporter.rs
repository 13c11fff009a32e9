//! The thread that reports on an interval or a signal. Only a process that asks for those has it.
//!
//! It is not the purging thread, which must open no file and must be free to end.

use super::HEAP;
use crate::settings::environment::Schedule;
use crate::sync::{FORK_PASS, Once, Relaxed};
use crate::sys::signal::{self, Signal};
use crate::sys::thread::{self, Slot};
use crate::sys::{clock, message};

/// It never sleeps longer, so that it soon notices a blocked signal, or that it should end.
const LONGEST_SLEEP_MS: u32 = 1000;

/// When to report, and the function that does.
static SCHEDULE: Once<(Schedule, fn())> = Once::new();
/// Whether the thread should exist and does not. Whoever clears it starts the thread.
static IS_MISSING: Relaxed<bool> = Relaxed::zero();
/// When the interval began. Only the thread writes it, or whoever is about to start one.
static BEGAN_MS: Relaxed<u32> = Relaxed::zero();

/// Reads the schedule during set-up. That is too early to start a thread, so a later allocation
/// does it.
pub(super) fn arrange(has_reports: bool, report: fn()) {
    if let Some(schedule) = Schedule::from_environment(has_reports) {
        SCHEDULE.try_set(|| (schedule, report));
        BEGAN_MS.set(clock::now_ms());
        IS_MISSING.set(true);
    }
}

/// For the child of a `fork`, which has no such thread and may not need one.
pub(super) fn forget() {
    IS_MISSING.set_if_changed(false);
}

/// Starts the thread in a forked child that needs it. It does not wait for an allocation, which an
/// idle daemon may never make.
#[cfg(feature = "profile-core")]
pub(super) fn start_again() {
    BEGAN_MS.set(clock::now_ms());
    IS_MISSING.set(SCHEDULE.get().is_some());
    start_if_missing();
}

/// The caller holds no lock.
#[inline]
pub(super) fn start_if_missing() {
    if IS_MISSING.get() {
        start();
    }
}

#[cold]
fn start() {
    static SLOT: Slot = Slot::named(c"coreheap-report");
    let is_ready = HEAP.access.get().is_some() && !FORK_PASS.is_mine() && thread::may_spawn();
    if is_ready && IS_MISSING.replace(false) && !thread::spawn_in(&SLOT, run) {
        message::report(format_args!("cannot start a thread, so there are reports only at exit"));
    }
}

fn run() {
    let Some(&(Schedule { interval_ms, signal }, report)) = SCHEDULE.get() else { return };
    let left_ms = || {
        let passed = clock::now_ms().wrapping_sub(BEGAN_MS.get());
        interval_ms.map_or(u32::MAX, |interval| interval.saturating_sub(passed))
    };
    loop {
        signal.inspect(|&signal| look_after(signal));
        let is_signalled = signal::wait(left_ms().min(LONGEST_SLEEP_MS));
        let is_due = left_ms() == 0;
        if is_due || is_signalled {
            report();
        }
        if is_due {
            BEGAN_MS.set(clock::now_ms());
        }
        // Without a main thread, the process lives until its last thread ends, and the others may
        // all be threads like this one. If any is the program's, it starts us again as it
        // allocates.
        if thread::other_threads().is_some_and(|others| others.count == 0 || others.main_has_ended)
        {
            return IS_MISSING.set(true);
        }
    }
}

fn look_after(signal: Signal) {
    /// The child of a `fork` inherits this flag, so it does not repeat the warning.
    static HAS_COMPLAINED: Relaxed<bool> = Relaxed::zero();
    if signal.is_caught() {
        signal.take_if_pending();
    } else if !HAS_COMPLAINED.replace(true) {
        message::report(format_args!(
            "COREHEAP_PROFILE_SIGNAL: the program has replaced the handler; choose another signal"
        ));
    }
}
