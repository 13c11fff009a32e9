//! Ending the background thread at once, for a call that needs the process to have one thread.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::sys::{clock, exit, futex, lone_thread};

/// The id of the process in which a dismissal is under way, or 0. So the child of a `fork` does not
/// inherit one. Relaxed: it guards no data, and a thread that misses it is woken again.
static DISMISSING: AtomicU32 = AtomicU32::new(0);
/// The kernel's id for the last background thread, or 0. Relaxed: the kernel says if it is alive.
static THREAD: AtomicU32 = AtomicU32::new(0);
/// In place of the id of a thread that has yet to run.
const STARTING: u32 = u32::MAX;

pub(super) fn note_start() {
    THREAD.store(STARTING, Relaxed);
}

/// For a thread that could not be started, or that the child of a `fork` does not have.
pub(super) fn forget_start() {
    _ = THREAD.compare_exchange(STARTING, 0, Relaxed, Relaxed);
}

/// For the background thread itself.
pub(super) fn note_thread() {
    THREAD.store(lone_thread::own_id(), Relaxed);
}

pub(super) fn is_under_way() -> bool {
    let process = DISMISSING.load(Relaxed);
    process != 0 && process == exit::process_id()
}

/// The background thread's sleep, which a dismissal cuts short.
pub(super) fn sleep_ms(ms: u32) {
    let seen = DISMISSING.load(Relaxed);
    if !is_under_way() {
        futex::wait_ms(&DISMISSING, seen, ms);
    }
}

/// Replaces libc's. A new user namespace is only for a process with one thread.
#[unsafe(no_mangle)]
extern "C" fn unshare(flags: c_int) -> c_int {
    without_background_thread(|| lone_thread::unshare(flags))
}

/// Replaces libc's. Only such a process may enter a namespace of users, mounts or time.
#[unsafe(no_mangle)]
extern "C" fn setns(file: c_int, kinds: c_int) -> c_int {
    without_background_thread(|| lone_thread::setns(file, kinds))
}

/// If the kernel refuses `call`, this ends the background thread and calls again.
fn without_background_thread(call: impl Fn() -> c_int) -> c_int {
    /// The thread purges the heap before it ends. That is quick, unless this call has come from a
    /// signal handler that interrupted the heap.
    const MOST_NAPS: usize = 5000;
    /// For a moment after its id has gone, or it has been joined, the kernel still counts a thread.
    const LAST_TRIES: usize = 10;

    let is_there = || match THREAD.load(Relaxed) {
        STARTING => true,
        id => lone_thread::is_alive(id),
    };
    let was_there = is_there();
    let mut result = call();
    if !was_there || !lone_thread::is_refusal(result) {
        return result;
    }
    DISMISSING.store(exit::process_id(), Relaxed);
    for _ in (0..MOST_NAPS).take_while(|_| is_there()) {
        futex::wake_one(&DISMISSING);
        clock::sleep_ms(1);
    }
    THREAD.store(0, Relaxed);
    for _ in 0..LAST_TRIES {
        result = call();
        if !lone_thread::is_refusal(result) {
            break;
        }
        clock::sleep_ms(1);
    }
    DISMISSING.store(0, Relaxed);
    result
}
