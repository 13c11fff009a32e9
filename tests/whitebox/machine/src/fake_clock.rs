//! A clock that moves only when told to. The purging thread sleeps by it, so it runs only inside
//! [`pass`], and a test that has one is still deterministic.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard};

use libc::{c_int, c_void};

/// In milliseconds; zero for the real clock. Relaxed: it publishes nothing.
static NOW: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
enum Purger {
    Absent,
    Starting(extern "C" fn(*mut c_void) -> *mut c_void),
    Awake,
    AsleepUntil(u64),
}

static PURGER: Mutex<Purger> = Mutex::new(Purger::Absent);
static CHANGED: Condvar = Condvar::new();

fn set(purger: Purger) {
    *PURGER.lock().unwrap() = purger;
    CHANGED.notify_all();
}

fn at_rest() -> MutexGuard<'static, Purger> {
    let is_busy = |purger: &mut Purger| matches!(purger, Purger::Starting(_) | Purger::Awake);
    CHANGED.wait_while(PURGER.lock().unwrap(), is_busy).unwrap()
}

/// Stops the clock, a few seconds before a 32-bit count of milliseconds wraps.
pub fn stop() {
    stop_at((1 << 32) - 4321);
}

/// Stops the clock at this many milliseconds.
pub fn stop_at(ms: u64) {
    NOW.store(ms, Relaxed);
}

/// Lets time pass, and waits for all that the purging thread does in it. Returns how often it woke.
pub fn pass(ms: u64) -> usize {
    assert_ne!(NOW.load(Relaxed), 0, "the clock has not been stopped");
    let (end, mut wakes) = (NOW.load(Relaxed) + ms, 0);
    while let Purger::AsleepUntil(alarm) = { *at_rest() }
        && alarm <= end
    {
        NOW.fetch_max(alarm, Relaxed);
        set(Purger::Awake);
        wakes += 1;
    }
    NOW.store(end, Relaxed);
    wakes
}

/// Whether a purging thread that started since [`stop`] is alive.
pub fn has_purger() -> bool {
    !matches!(*at_rest(), Purger::Absent)
}

/// Writes the time and gives the answer of `clock_gettime`, or `None` while the clock runs.
pub unsafe fn read(time: *mut libc::timespec) -> Option<c_int> {
    let now @ 1.. = NOW.load(Relaxed) else { return None };
    // SAFETY: the caller's promise.
    unsafe {
        ((*time).tv_sec, (*time).tv_nsec) = ((now / 1000) as _, (now % 1000 * 1_000_000) as _)
    };
    Some(0)
}

pub unsafe fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { read(time).unwrap_or_else(|| libc::clock_gettime(clock, time)) }
}

pub unsafe fn poll(files: *mut libc::pollfd, count: libc::nfds_t, ms: c_int) -> c_int {
    // SAFETY: the caller's promise.
    let now @ 1.. = NOW.load(Relaxed) else { return unsafe { libc::poll(files, count, ms) } };
    set(Purger::AsleepUntil(now + ms as u64));
    drop(CHANGED.wait_while(PURGER.lock().unwrap(), |purger| !matches!(purger, Purger::Awake)));
    0
}

pub unsafe fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    body: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> c_int {
    extern "C" fn watched(argument: *mut c_void) -> *mut c_void {
        let Purger::Starting(body) = *PURGER.lock().unwrap() else { unreachable!() };
        let result = body(argument);
        set(Purger::Absent);
        result
    }

    if NOW.load(Relaxed) == 0 {
        // SAFETY: the caller's promise.
        return unsafe { libc::pthread_create(thread, attributes, body, argument) };
    }
    set(Purger::Starting(body));
    // SAFETY: the caller's promise.
    let error = unsafe { libc::pthread_create(thread, attributes, watched, argument) };
    if error != 0 {
        set(Purger::Absent);
    }
    error
}
