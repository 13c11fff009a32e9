//! The sequences for x86-64.
//!
//! A thread's `struct rseq` lies at an offset from `fs`. It has `cpu_id` at 4 and `rseq_cs` at 8,
//! and we write only the latter. An open pass is that offset plus 1, so they are at 3 and 7 from
//! it. The processor keeps loads in order and stores in order, so no sequence needs a fence.

use core::arch::asm;
use core::mem::offset_of;

use super::gate::Pass;
use super::{DIRECTORY, Directory};
use crate::sys::StackHeads;

/// The text of a sequence's instructions, and of what its abort handler does first.
#[cfg(not(whitebox))]
macro_rules! probed {
    (abort) => { "" };
    ($($instruction:literal)*) => { concat!($($instruction, "\n",)*) };
}

/// For tests: aborts are counted, and before each instruction come a delay and a tripwire, which
/// change no register or flag. See `sys::probe::sequences`.
#[cfg(whitebox)]
macro_rules! probed {
    (abort) => { concat!("lock inc qword ptr [rip + coreheap_rseq_aborts + 8 * ", line!(), "]\n") };
    ($($instruction:literal)*) => { probed!([] $($instruction)*) };
    ([$($before:literal)*]) => { "" };
    ([$($before:literal)*] $instruction:literal $($rest:literal)*) => {
        concat!(
            "pause\n",
            "mov byte ptr [rip + coreheap_rseq_tripwires + 4096 * (32 * ", line!(), $($before,)* ")], 1\n",
            $instruction, "\n",
            probed!([$($before)* " + 1"] $($rest)*),
        )
    };
}

/// What the kernel must find just before an abort handler. It is the one that glibc registers.
#[allow(dead_code, reason = "`sequence!` spells it out, so only our own registration reads this")]
pub(super) const SIGNATURE: u32 = 0x5305_3053;

/// Wraps the instructions of a sequence, of which the last is the commit. They may use `{scratch}`.
/// `$miss` runs if the gate is shut or the kernel aborts them, and leaves by a jump. The label `4`
/// is the end, and `7` leads to `$miss`.
macro_rules! sequence {
    (miss $miss:literal, $($instruction:literal),* $(,)?) => {
        concat!(
            // The descriptor: version and flags, start, length, and where an abort goes. Tools know
            // this section by its name.
            ".pushsection __rseq_cs, \"aw\"\n",
            ".balign 32\n",
            "6: .long 0, 0\n",
            ".quad 3f, 4f - 3f, 5f\n",
            ".popsection\n",
            // The branch that tests the gate also steps over the abort handler, which so costs a
            // hit no instruction. The handler follows a `nop` that ends in the signature.
            "test {pass:l}, 1\n",
            "jnz 2f\n",
            "nop dword ptr [rax + 0x53053053]\n",
            "5:\n",
            probed!(abort),
            "7: ", $miss, "\n",
            // The kernel clears `rseq_cs`, so each run sets it.
            "2: lea {scratch}, [rip + 6b]\n",
            "mov fs:[{pass} + 7], {scratch}\n",
            "3:\n",
            probed!($($instruction)*),
            "4:\n",
        )
    };
}

/// The directory, without the load through the GOT that inlined code would otherwise begin with.
#[inline(always)]
pub(super) fn directory() -> &'static Directory {
    let address: *const Directory;
    // SAFETY: this is that load, marked so that the linker turns it into a `lea` wherever the
    // symbol is local. rustc does not mark its own. Either way the result is the address of the
    // static.
    unsafe {
        asm!(
            "mov {address}, [rip + 0]",
            ".reloc . - 4, R_X86_64_REX_GOTPCRELX, {directory} - 4",
            address = out(reg) address,
            directory = sym DIRECTORY,
            options(nostack, preserves_flags, pure, nomem),
        );
        &*address
    }
}

/// # Safety
/// `area` is the offset of this thread's rseq area.
#[inline(always)]
pub(super) unsafe fn cpu_id(area: isize) -> i32 {
    let id;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("mov {:e}, fs:[{} + 4]", lateout(reg) id, in(reg) area, options(nostack, preserves_flags, readonly))
    };
    id
}

/// # Safety
/// The pass is from the directory, and `stack < StackHeads::COUNT`.
#[inline(always)]
pub(super) unsafe fn pop(pass: Pass, stack: usize) -> usize {
    let value;
    // SAFETY: the caller's promise, and the rules of `StackHeads`: a top always names a slot.
    unsafe {
        asm!(
            sequence!(
                miss "xor {value:e}, {value:e}; jmp 4f",
                "movsxd {scratch}, dword ptr fs:[{pass} + 3]",
                "mov {scratch}, [{directory} + {scratch} * 8 + {STACKS}]",
                "test {scratch}, {scratch}",
                "jz 7b",
                "mov {top:e}, [{scratch} + {stack} * 4]",
                "mov {value}, [{scratch} + {top} * 8 + {SLOTS}]",
                "test {value}, {value}",
                "jz 4f",
                "inc {top:e}",
                "mov [{scratch} + {stack} * 4], {top:e}",
            ),
            pass = in(reg) pass.0,
            directory = in(reg) directory(),
            stack = in(reg) stack,
            scratch = out(reg) _,
            top = out(reg) _,
            value = out(reg) value,
            STACKS = const offset_of!(Directory, stacks),
            SLOTS = const size_of::<StackHeads>(),
            options(nostack),
        );
    }
    value
}

/// # Safety
/// As for [`pop`].
#[inline(always)]
pub(super) unsafe fn push(pass: Pass, stack: usize, value: usize) -> bool {
    // SAFETY: the caller's promise, and the rules of `StackHeads`: the slots from the floor up to
    // the top are unused, so an attempt that is aborted has harmed nothing.
    unsafe {
        asm!(
            sequence!(
                miss "jmp {refused}",
                "movsxd {scratch}, dword ptr fs:[{pass} + 3]",
                "mov {scratch}, [{directory} + {scratch} * 8 + {STACKS}]",
                "test {scratch}, {scratch}",
                "jz {refused}",
                "mov {top:e}, [{scratch} + {stack} * 4]",
                "cmp {top:e}, [{scratch} + {stack} * 4 + {FLOORS}]",
                "jbe {refused}",
                "cmp {value}, [{scratch} + {top} * 8 + {SLOTS}]",
                "je {refused}",
                "dec {top:e}",
                "mov [{scratch} + {top} * 8 + {SLOTS}], {value}",
                "mov [{scratch} + {stack} * 4], {top:e}",
            ),
            pass = in(reg) pass.0,
            directory = in(reg) directory(),
            stack = in(reg) stack,
            value = in(reg) value,
            scratch = out(reg) _,
            top = out(reg) _,
            STACKS = const offset_of!(Directory, stacks),
            FLOORS = const offset_of!(StackHeads, floors),
            SLOTS = const size_of::<StackHeads>(),
            refused = label { return false },
            options(nostack),
        );
    }
    true
}

/// Replaces `*word` by zero and returns what it was, or -1 off `cpu` or after an abort.
///
/// # Safety
/// The pass is from the directory, and `word` is writable.
#[inline(always)]
pub(super) unsafe fn take_on_cpu(pass: Pass, cpu: u32, word: *mut u32) -> i64 {
    let before;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            sequence!(
                miss "mov {scratch}, -1; jmp 4f",
                "cmp {cpu:e}, fs:[{pass} + 3]",
                "jne 7b",
                "mov {scratch:e}, [{word}]",
                "mov dword ptr [{word}], 0",
            ),
            pass = in(reg) pass.0,
            cpu = in(reg) cpu,
            word = in(reg) word,
            scratch = out(reg) before,
            options(nostack),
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
            "mov {}, [rip + __rseq_offset@GOTPCREL]",
            "mov {}, [rip + __rseq_size@GOTPCREL]",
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
    let (thread, offset);
    // SAFETY: the ABI keeps the thread pointer at `fs:0`, and the linker fills in the offset.
    unsafe {
        asm!(
            "mov {}, fs:[0]",
            "mov {}, [rip + {anchor}.area@GOTTPOFF]",
            out(reg) thread,
            out(reg) offset,
            anchor = sym DIRECTORY,
            options(nostack, preserves_flags, nomem),
        );
    }
    (thread, offset)
}
