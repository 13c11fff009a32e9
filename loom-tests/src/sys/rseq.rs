//! What the kernel promises of restartable sequences, in place of the assembly.
//!
//! A sequence that commits ran alone on its CPU, so here it holds that CPU's mutex. The membarrier
//! passes through the mutex. Code outside a sequence takes none, and so may be on any CPU.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;

use loom::sync::Mutex;

use super::{CpuId, StackHeads, thread};
use crate::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use crate::sync::race;

static STACKS: [AtomicPtr<StackHeads>; CpuId::LIMIT] =
    [const { AtomicPtr::new(ptr::null_mut()) }; CpuId::LIMIT];

thread_local! {
    static CPUS: RefCell<Vec<Rc<Mutex<()>>>> = const { RefCell::new(Vec::new()) };
    static IS_IN_USE: Cell<bool> = const { Cell::new(false) };
    static HAS_MEMBARRIER: Cell<bool> = const { Cell::new(true) };
}

pub(super) fn reset() {
    CPUS.set((0..CpuId::LIMIT).map(|_| Rc::new(Mutex::new(()))).collect());
    IS_IN_USE.set(false);
    HAS_MEMBARRIER.set(true);
}

/// Unless it is in use, every sequence misses at once, and orders nothing.
pub(crate) fn set_in_use(is_in_use: bool) {
    IS_IN_USE.set(is_in_use);
}

/// From now on the membarrier fails, as under a seccomp filter that came after set-up.
pub(crate) fn refuse_membarrier() {
    HAS_MEMBARRIER.set(false);
}

fn alone_on<T>(cpu: CpuId, work: impl FnOnce() -> T) -> T {
    let mutex = CPUS.with_borrow(|cpus| Rc::clone(&cpus[cpu.index()]));
    let _alone = mutex.lock().unwrap();
    work()
}

/// Runs `work` as a sequence, on the current CPU's heads and slots, if it has any.
fn sequence<T>(work: impl FnOnce(&StackHeads, *mut usize) -> Option<T>) -> Option<T> {
    let cpu = IS_IN_USE.get().then(thread::current_cpu)?;
    alone_on(cpu, || {
        // Acquire, here and for a top: the real sequences' loads are.
        let heads = STACKS[cpu.index()].load(Ordering::Acquire);
        // SAFETY: the promise given to `start`.
        work(unsafe { heads.as_ref() }?, heads.wrapping_add(1).cast())
    })
}

pub(crate) fn enable() -> bool {
    IS_IN_USE.get()
}

pub(crate) fn current_cpu() -> Option<CpuId> {
    Some(thread::current_cpu())
}

/// # Safety
/// As for the real one.
pub(crate) unsafe fn start(cpu: CpuId, stacks: *const StackHeads) {
    STACKS[cpu.index()].store(stacks.cast_mut(), Ordering::Release);
}

pub(crate) fn stop(cpu: CpuId) -> bool {
    STACKS[cpu.index()].store(ptr::null_mut(), Ordering::Relaxed);
    HAS_MEMBARRIER.get() && alone_on(cpu, || true)
}

/// # Safety
/// As for the real one.
pub(crate) unsafe fn pop(stack: usize) -> usize {
    let popped = sequence(|heads, slots| {
        let top = heads.tops[stack].load(Ordering::Acquire);
        let slot = slots.wrapping_add(top as usize);
        race::read(slot, 1);
        // SAFETY: a top always names a slot.
        let value = Some(unsafe { slot.read() }).filter(|&value| value != 0)?;
        heads.tops[stack].store(top + 1, Ordering::Relaxed);
        Some(value)
    });
    popped.unwrap_or(0)
}

/// # Safety
/// As for the real one.
pub(crate) unsafe fn push(stack: usize, value: usize) -> bool {
    let pushed = sequence(|heads, slots| {
        let top = heads.tops[stack].load(Ordering::Acquire);
        (top > heads.floors[stack].load(Ordering::Relaxed)).then(|| {
            let slot = slots.wrapping_add(top as usize - 1);
            race::write(slot, 1);
            // SAFETY: the slots from the floor up to the top are unused.
            unsafe { slot.write(value) };
            heads.tops[stack].store(top - 1, Ordering::Relaxed);
        })
    });
    pushed.is_some()
}

pub(crate) fn close(cpu: CpuId, top: &AtomicU32) -> Option<u32> {
    (thread::current_cpu() == cpu).then(|| {
        alone_on(cpu, || {
            let before = top.load(Ordering::Acquire);
            top.store(0, Ordering::Relaxed);
            before
        })
    })
}

/// No model calls `vfork`.
pub(crate) fn is_paused() -> bool {
    false
}
