//! Restartable sequences: stacks that belong to a CPU, and need no atomic instruction.
//!
//! A sequence is a few instructions that end in one store, the commit. If the thread is
//! preempted, signalled or moved before the commit, the kernel aborts the sequence. So a sequence
//! that commits ran alone on one CPU, as if under a lock.
//!
//! An abort counts as a miss. Trying again would never end under a debugger that steps through the
//! code. Each abort handler lies inside its function, where unwinders and binary optimisers know
//! it.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod gate;
mod kernel;
#[cfg(all(target_env = "musl", target_feature = "crt-static"))]
mod own_area;
mod registration;
#[cfg(not(tiny_backend))]
mod vfork;

use core::ptr;
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use gate::Gate;

use super::direct;
use super::scheduling::CpuSet;
use crate::sys::probe::{Call, fails};
use crate::sys::unix::thread;
use crate::sys::{CpuId, StackHeads};

type Entry = AtomicPtr<StackHeads>;

/// All that a sequence needs, at one address.
#[repr(C)]
struct Directory {
    gate: Gate,
    /// The sequences index `stacks` without a range check. A thread that is not registered has the
    /// id -1 or -2, and so finds one of these, which stay null.
    unregistered: [Entry; 2],
    /// Each CPU's stacks, or null if it has none or is stopped.
    stacks: [Entry; CpuId::LIMIT],
}

static DIRECTORY: Directory = Directory {
    gate: Gate::new(),
    unregistered: [const { AtomicPtr::new(ptr::null_mut()) }; 2],
    stacks: [const { AtomicPtr::new(ptr::null_mut()) }; CpuId::LIMIT],
};

#[inline(always)]
fn pass() -> gate::Pass {
    arch::directory().gate.pass()
}

/// Starts to use rseq, if libc and the kernel have all that it takes. It may allocate.
pub(crate) fn enable() -> bool {
    #[cfg(not(tiny_backend))]
    vfork::link();
    let Some(area) = registration::area_offset() else { return false };
    let has_entry_for_every_cpu = CpuSet::of_this_thread().is_some();
    // The fence comes first: without it there is no reason to register.
    // SAFETY: every thread has an area at this offset.
    let is_usable = has_entry_for_every_cpu
        && kernel::restarts_sequences()
        && membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ, 0, 0)
        && unsafe { cpu_at(area) }.is_some();
    if is_usable {
        // SAFETY: as above.
        unsafe { DIRECTORY.gate.open(area) };
    }
    is_usable
}

/// Whether a child of `vfork` may be running. A thread that it started would die with it.
pub(crate) fn is_paused() -> bool {
    DIRECTORY.gate.is_paused()
}

/// For the child of a `fork`, which lacks the threads that would have ended their pauses.
pub(crate) fn forget_pauses() {
    // This process may have been forked by the `vfork` child that caused a pause. It then has the
    // same problem as that child: a CPU id in its rseq area, but no registration with the kernel.
    // SAFETY: `area` is this thread's rseq area.
    let can_run = |area| unsafe { arch::cpu_id(area) < 0 || registration::renew(area) };
    if DIRECTORY.gate.area_while_paused().is_none_or(can_run) {
        DIRECTORY.gate.forget_pauses();
    }
}

/// The CPU that this thread was on a moment ago, if it can run sequences.
#[inline]
pub(crate) fn current_cpu() -> Option<CpuId> {
    // SAFETY: `area` is this thread's rseq area.
    unsafe { cpu_at(pass().area()?) }
}

/// # Safety
/// `area` is the offset of this thread's rseq area.
#[inline]
unsafe fn cpu_at(area: isize) -> Option<CpuId> {
    // SAFETY: the caller's promise.
    let read = || u32::try_from(unsafe { arch::cpu_id(area) }).ok().map(CpuId);
    read().or_else(|| registration::register_this_thread().then(read)?)
}

/// Lets sequences on `cpu` use `stacks`.
///
/// # Safety
/// `stacks` keeps the rules of [`StackHeads`] for ever, and is given to no other CPU.
#[inline]
pub(crate) unsafe fn start(cpu: CpuId, stacks: *const StackHeads) {
    // Release: a sequence that finds the pointer finds the stacks as they are now.
    DIRECTORY.stacks[cpu.index() % CpuId::LIMIT].store(stacks.cast_mut(), Ordering::Release);
}

/// Takes a CPU's stacks away from its sequences, until [`start`]. On `true` none is still using
/// them. On `false` the kernel refused, and one may be.
pub(crate) fn stop(cpu: CpuId) -> bool {
    // Relaxed: the membarrier is a full fence, on this CPU and on that one.
    DIRECTORY.stacks[cpu.index() % CpuId::LIMIT].store(ptr::null_mut(), Ordering::Relaxed);
    // A thread that has always been alone knows that no sequence is running.
    thread::has_always_been_alone()
        || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ, ONE_CPU, cpu.0)
}

/// `MEMBARRIER_CMD_FLAG_CPU`, which the `libc` crate lacks.
const ONE_CPU: libc::c_uint = 1;

fn membarrier(command: libc::c_int, flags: libc::c_uint, cpu: u32) -> bool {
    let arguments = [command as usize, flags as usize, cpu as usize, 0];
    // SAFETY: the call takes no pointers.
    !fails(Call::Fence) && unsafe { direct::call(libc::SYS_membarrier, arguments) } == 0
}

/// Pops from a stack of the current CPU. Zero if it is empty or closed, there is none, or the
/// sequence was aborted.
///
/// # Safety
/// `stack < StackHeads::COUNT`.
#[inline(always)]
pub(crate) unsafe fn pop(stack: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { arch::pop(pass(), stack) }
}

/// Pushes onto a stack of the current CPU. `false` if it is full or closed, there is none, `value`
/// is on top already, or the sequence was aborted.
///
/// # Safety
/// `stack < StackHeads::COUNT`, and `value` is not zero.
#[inline(always)]
pub(crate) unsafe fn push(stack: usize, value: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { arch::push(pass(), stack, value) }
}

/// Closes one of `cpu`'s stacks to the sequences, and returns the top that it had. `None` if this
/// thread is not on `cpu`, or the sequence was aborted. A plain store of a new top, from any CPU,
/// opens it again.
#[inline]
pub(crate) fn close(cpu: CpuId, top: &AtomicU32) -> Option<u32> {
    // SAFETY: `top` is writable.
    u32::try_from(unsafe { arch::take_on_cpu(pass(), cpu.0, top.as_ptr()) }).ok()
}
