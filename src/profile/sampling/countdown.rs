//! Which allocations are sampled.
//!
//! Each CPU counts down the bytes to its next sample, from an exponentially distributed start. That
//! is the same as picking each byte independently, so what remains of a countdown is as good as a
//! new one. Hence no pattern of allocations can fall into step with it, and it hardly matters that
//! a thread which is preempted may overwrite a count with an older one.

use crossbeam_utils::CachePadded;
// The standard library's would make every program that has the C library load libm.
use libm::{expm1, log};

use super::IS_RUNNING;
use crate::sync::Relaxed;
use crate::sys::{CpuId, clock, cpu, rseq};

/// What [`set_interval`] has set, or 0.
static INTERVAL: Relaxed<usize> = Relaxed::zero();

/// The mean of the bytes from one picked byte to the next.
pub(crate) fn interval() -> usize {
    Some(INTERVAL.get()).filter(|&bytes| bytes != 0).unwrap_or(512 << 10)
}

pub(crate) fn set_interval(bytes: usize) {
    INTERVAL.set(bytes.max(1));
    restart();
}

/// Makes each CPU draw a new countdown, since its current one was drawn for another interval.
fn restart() {
    COUNTDOWNS.iter().for_each(|countdown| countdown.set_if_changed(0));
}

/// Bytes up to and including the next picked one, or 0 before the first draw.
static COUNTDOWNS: [CachePadded<Relaxed<usize>>; 1024] =
    [const { CachePadded::new(Relaxed::zero()) }; 1024];

#[inline(always)]
fn of(cpu: CpuId) -> &'static Relaxed<usize> {
    &COUNTDOWNS[cpu.index() % COUNTDOWNS.len()]
}

/// Counts a block that is plainly not picked. On `false` nothing was counted: ask [`picks`].
#[inline(always)]
pub(crate) fn passes(size: usize) -> bool {
    if !IS_RUNNING.get() {
        return true;
    }
    let Some(countdown) = rseq::current_cpu().map(of) else { return false };
    let left = countdown.get();
    if left > size {
        countdown.set(left - size);
    }
    left > size
}

/// Counts a block, and says whether to sample it.
#[inline]
pub(crate) fn picks(size: usize) -> bool {
    if !IS_RUNNING.get() {
        return false;
    }
    let countdown = of(rseq::current_cpu().unwrap_or_else(cpu::current));
    let left = Some(countdown.get()).filter(|&left| left != 0).unwrap_or_else(draw);
    countdown.set(if left > size { left - size } else { draw() });
    left <= size
}

/// How many blocks of this size one sample stands for: one over the chance of picking any of its
/// bytes.
pub(super) fn weight(size: usize) -> f64 {
    -1.0 / expm1(-(size.max(1) as f64) / interval() as f64)
}

#[cold]
fn draw() -> usize {
    /// The number of draws so far. The clock is mixed in, so that each run gets a different
    /// sequence.
    static DRAWS: Relaxed<usize> = Relaxed::zero();
    let seed = u64::from(clock::now_ms()) << 32 ^ DRAWS.add(1) as u64;
    let uniform = (super::mapped::scramble(seed) >> 11) + 1;
    let bytes = -log(uniform as f64 / (1u64 << 53) as f64) * interval() as f64;
    (bytes as usize).saturating_add(1)
}
