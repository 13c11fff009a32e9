//! Following the memory limit of the process's cgroup, which may change at any time.
//!
//! The limit matters to a heap that is in use, so the threads that allocate read it. The background
//! thread opens no file: its descriptor could take a number that the program counts on getting.

use super::HEAP;
use crate::sync::Relaxed;
use crate::sys::clock;

/// A reading takes some tens of microseconds, and there is at most one in this time.
const PERIOD_MS: u32 = 1000;
/// The clock is read once in each epoch, and each time that the heap's size has moved by this much.
const STEP: usize = 1 << 20;
/// A smaller heap is no danger to its container. So a small program in a strict sandbox makes no
/// system call that it would not make with libc's `malloc`.
const SMALLEST_HEAP: usize = 16 << 20;

/// The epoch and the heap's size when the clock was last read, and the time of the last reading.
/// All are hints.
static EPOCH_SEEN: Relaxed<u32> = Relaxed::zero();
static SIZE_SEEN: Relaxed<usize> = Relaxed::zero();
static READ_MS: Relaxed<u32> = Relaxed::zero();

/// Notes that set-up has just read the limit.
pub(super) fn begin() {
    READ_MS.set(clock::now_ms());
}

/// For the end of a slow path that allocates. The caller holds no lock.
#[inline]
pub(super) fn follow_if_due() {
    let (epoch, size) = (HEAP.epoch_began_ms(), HEAP.committed());
    if size >= SMALLEST_HEAP
        && (epoch != EPOCH_SEEN.get() || size.abs_diff(SIZE_SEEN.get()) >= STEP)
    {
        EPOCH_SEEN.set(epoch);
        SIZE_SEEN.set(size);
        follow();
    }
}

/// Reads the limit, unless that was done a moment ago.
#[cold]
pub(super) fn follow() {
    let (now_ms, read_ms) = (clock::now_ms(), READ_MS.get());
    if now_ms.wrapping_sub(read_ms) >= PERIOD_MS && READ_MS.replace(now_ms) == read_ms {
        let before = HEAP.settings.limit();
        HEAP.settings.follow_cgroup();
        if HEAP.settings.limit() < before {
            come_under_limit();
        }
    }
}

/// Purges the heap if it is over a new limit. The heap checks its limits as it grows, and an idle
/// program's heap does not grow.
pub(super) fn come_under_limit() {
    if HEAP.committed() > HEAP.settings.limit().min(HEAP.settings.hard_limit()) {
        HEAP.purge();
    }
}
