//! The sequences for aarch64. They follow those for x86-64, with `area` counted from `tpidr_el0`.
//!
//! Sequences on one CPU see each other's stores in order, so a commit is a plain store. But a slow
//! path opens a stack from any CPU, by a release store of its top, so a top is loaded with acquire:
//! otherwise a push could pair a new top with an old floor. The pointer to the stacks is published
//! in the same way, and needs no acquire because every later load depends on it for its address.

use core::arch::asm;
use core::mem::offset_of;

use super::gate::Pass;
use super::{DIRECTORY, Directory};
use crate::sys::StackHeads;

/// What the kernel must find just before an abort handler. It is the one that glibc registers, and
/// decodes as a breakpoint.
pub(super) const SIGNATURE: u32 = 0xd428_bc00;

/// The text of a sequence's instructions, and of what its abort handler does first.
#[cfg(not(whitebox))]
macro_rules! probed {
    (abort) => { "" };
    ($($instruction:literal)*) => { concat!($($instruction, "\n",)*) };
}

/// For tests: aborts are counted (two at once may count as one), and before each instruction comes
/// a delay, which changes no register or flag. See `sys::probe::sequences`.
#[cfg(whitebox)]
macro_rules! probed {
    (abort) => {
        concat!(
            "adrp {scratch}, coreheap_rseq_aborts + 8 * ", line!(), "\n",
            "ldr {top}, [{scratch}, :lo12:coreheap_rseq_aborts + 8 * ", line!(), "]\n",
            "add {top}, {top}, 1\n",
            "str {top}, [{scratch}, :lo12:coreheap_rseq_aborts + 8 * ", line!(), "]\n",
        )
    };
    // An emulator, too, lets an interrupt in after an `isb`.
    ($($instruction:literal)*) => { concat!($("isb\n", $instruction, "\n",)*) };
}

/// Runs the instructions of a sequence, of which the last is the commit. They find the CPU's id in
/// `{scratch}`, and may use that and `{top}`. An abort runs `$miss`. The label `4` is the end.
macro_rules! sequence {
    ($area:expr, miss $miss:literal, [$($instruction:literal),* $(,)?], $($operands:tt)*) => {
        asm!(
            // The descriptor: version and flags, start, length, and where an abort goes. Tools know
            // this section by its name.
            ".pushsection __rseq_cs, \"aw\"",
            ".balign 32",
            "6: .long 0, 0",
            ".quad 3f, 4f - 3f, 5f",
            ".popsection",
            "b 2f",
            ".inst {SIGNATURE}",
            "5:",
            probed!(abort),
            $miss,
            // The kernel clears `rseq_cs`, so each run sets it.
            "2: adrp {scratch}, 6b",
            "add {scratch}, {scratch}, :lo12:6b",
            "str {scratch}, [{area}, 8]",
            "3: ldrsw {scratch}, [{area}, 4]",
            probed!($($instruction)*),
            "4:",
            area = in(reg) address_of($area),
            scratch = out(reg) _,
            SIGNATURE = const SIGNATURE,
            $($operands)*
            options(nostack),
        )
    };
}

#[inline(always)]
pub(super) fn directory() -> &'static Directory {
    &DIRECTORY
}

#[inline(always)]
fn address_of(area: isize) -> *mut u8 {
    let thread: *mut u8;
    // SAFETY: it only reads the thread pointer. It is not `pure`, since a coroutine may go on in
    // another thread.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) thread, options(nostack, preserves_flags, nomem)) };
    thread.wrapping_offset(area)
}

/// # Safety
/// `area` is the offset of this thread's rseq area.
#[inline(always)]
pub(super) unsafe fn cpu_id(area: isize) -> i32 {
    // SAFETY: the caller's promise. Only the kernel writes it, between two of our instructions.
    unsafe { address_of(area).add(4).cast::<i32>().read_volatile() }
}

/// # Safety
/// The pass is from the directory, and `stack < StackHeads::COUNT`.
#[inline(always)]
pub(super) unsafe fn pop(pass: Pass, stack: usize) -> usize {
    let Some(area) = pass.area() else { return 0 };
    let value;
    // SAFETY: the caller's promise, and the rules of `StackHeads`: a top always names a slot.
    unsafe {
        sequence!(
            area,
            miss "mov {value}, 0; b 4f",
            [
                "ldr {value}, [{table}, {scratch}, lsl 3]",
                "cbz {value}, 4f",
                "add {scratch}, {value}, {stack}, lsl 2",
                "ldar {top:w}, [{scratch}]",
                "add {value}, {value}, {top}, lsl 3",
                "ldr {value}, [{value}, {SLOTS}]",
                "cbz {value}, 4f",
                "add {top:w}, {top:w}, 1",
                "str {top:w}, [{scratch}]",
            ],
            table = in(reg) DIRECTORY.stacks.as_ptr(),
            stack = in(reg) stack,
            top = out(reg) _,
            value = out(reg) value,
            SLOTS = const size_of::<StackHeads>(),
        );
    }
    value
}

/// # Safety
/// As for [`pop`].
#[inline(always)]
pub(super) unsafe fn push(pass: Pass, stack: usize, value: usize) -> bool {
    let Some(area) = pass.area() else { return false };
    // SAFETY: the caller's promise, and the rules of `StackHeads`: the slots from the floor up to
    // the top are unused, so an attempt that is aborted has harmed nothing.
    unsafe {
        sequence!(
            area,
            miss "b {refused}",
            [
                "ldr {heads}, [{table}, {scratch}, lsl 3]",
                "cbz {heads}, {refused}",
                "add {scratch}, {heads}, {stack}, lsl 2",
                "ldar {top:w}, [{scratch}]",
                "ldr {floor:w}, [{scratch}, {FLOORS}]",
                "cmp {top:w}, {floor:w}",
                "b.ls {refused}",
                "add {heads}, {heads}, {top}, lsl 3",
                "ldr {floor}, [{heads}, {SLOTS}]",
                "cmp {floor}, {value}",
                "b.eq {refused}",
                "sub {top:w}, {top:w}, 1",
                "str {value}, [{heads}, {SLOTS} - 8]",
                "str {top:w}, [{scratch}]",
            ],
            table = in(reg) DIRECTORY.stacks.as_ptr(),
            stack = in(reg) stack,
            value = in(reg) value,
            heads = out(reg) _,
            top = out(reg) _,
            floor = out(reg) _,
            FLOORS = const offset_of!(StackHeads, floors),
            SLOTS = const size_of::<StackHeads>(),
            refused = label { return false },
        );
    }
    true
}

/// Replaces `*word` by zero and returns what it was, or -1 off `cpu` or after an abort.
/// The load needs no acquire: the caller holds the lock under which the stack was last opened.
///
/// # Safety
/// The pass is from the directory, and `word` is writable.
#[inline(always)]
pub(super) unsafe fn take_on_cpu(pass: Pass, cpu: u32, word: *mut u32) -> i64 {
    let Some(area) = pass.area() else { return -1 };
    let before;
    // SAFETY: the caller's promise.
    unsafe {
        sequence!(
            area,
            miss "mov {top}, -1; b 4f",
            [
                "mov {top}, -1",
                "cmp {scratch:w}, {cpu:w}",
                "b.ne 4f",
                "ldr {top:w}, [{word}]",
                "str wzr, [{word}]",
            ],
            cpu = in(reg) cpu,
            word = in(reg) word,
            top = out(reg) before,
        );
    }
    before
}

/// The addresses of `__rseq_offset` and `__rseq_size`, or null where libc has none.
#[cfg(target_feature = "crt-static")]
pub(super) fn weak_symbols() -> (*const isize, *const u32) {
    let (offset, size);
    // SAFETY: it only loads two addresses that the linker filled in.
    unsafe {
        asm!(
            ".weak __rseq_offset, __rseq_size",
            "adrp {0}, :got:__rseq_offset",
            "ldr {0}, [{0}, :got_lo12:__rseq_offset]",
            "adrp {1}, :got:__rseq_size",
            "ldr {1}, [{1}, :got_lo12:__rseq_size]",
            out(reg) offset,
            out(reg) size,
            options(nostack, preserves_flags, pure, nomem),
        );
    }
    (offset, size)
}

/// The thread pointer, and the offset from it of the area that `own_area` defines.
#[cfg(all(target_env = "musl", target_feature = "crt-static"))]
pub(super) fn own_area() -> (*mut u8, isize) {
    let offset;
    // SAFETY: it only loads an offset that the linker filled in.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:{anchor}.area",
            "ldr {0}, [{0}, :gottprel_lo12:{anchor}.area]",
            out(reg) offset,
            anchor = sym DIRECTORY,
            options(nostack, preserves_flags, pure, nomem),
        );
    }
    (address_of(0), offset)
}
