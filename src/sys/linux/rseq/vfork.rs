//! `vfork` and `clone`, defined again so that sequences pause while a child borrows this memory.
//!
//! With `override` they are exported, like `malloc`. Otherwise they are weak: they serve the program
//! or library that the heap is in, and give way to any other definition there.

use core::arch::naked_asm;
use core::ffi::c_int;

use super::DIRECTORY;

/// Makes `$name` a weak name for the function. Two copies of this crate may meet in one module.
macro_rules! stand_in {
    ($name:ident) => {
        #[cfg(not(feature = "override"))]
        core::arch::global_asm!(
            concat!(".ifndef .Lcoreheap_", stringify!($name)),
            concat!(".pushsection .text.coreheap_", stringify!($name), ", \"ax\", @progbits"),
            concat!(".weak ", stringify!($name)),
            concat!(".type ", stringify!($name), ", @function"),
            ".balign 4",
            concat!(".Lcoreheap_", stringify!($name), ":"),
            concat!(stringify!($name), ": .cfi_startproc"),
            concat!(jump!(), " {function}"),
            ".cfi_endproc",
            ".popsection",
            ".endif",
            function = sym $name,
        );
    };
}

#[cfg(all(not(feature = "override"), target_arch = "x86_64"))]
macro_rules! jump {
    () => {
        "jmp"
    };
}

#[cfg(all(not(feature = "override"), target_arch = "aarch64"))]
macro_rules! jump {
    () => {
        "b"
    };
}

/// A linker takes from an archive only the object files that something refers to.
pub(super) fn link() {
    core::hint::black_box(after as extern "C" fn(isize) -> libc::pid_t);
}

extern "C" fn before() {
    DIRECTORY.gate.pause();
}

/// Takes what the kernel returned to the parent, and returns what libc would.
#[inline(never)]
extern "C" fn after(result: isize) -> libc::pid_t {
    DIRECTORY.gate.resume();
    if result < 0 {
        // SAFETY: libc gives each thread a valid `errno`, which only that thread uses.
        unsafe { libc::__errno_location().write(-result as c_int) };
    }
    result.max(-1) as libc::pid_t
}

stand_in!(vfork);

/// The child overwrites the stack, so the return address waits in a register.
#[cfg_attr(feature = "override", unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn vfork() -> libc::pid_t {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {before}",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        "pop rsi",
        ".cfi_adjust_cfa_offset -8",
        ".cfi_register rip, rsi",
        "mov eax, {VFORK}",
        "syscall",
        "test rax, rax",
        "jnz 2f",
        "jmp rsi",
        "2: push rsi",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_offset rip, -8",
        "mov rdi, rax",
        "jmp {after}",
        ".cfi_endproc",
        before = sym before,
        after = sym after,
        VFORK = const libc::SYS_vfork,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "str x30, [sp, -16]!",
        ".cfi_adjust_cfa_offset 16",
        ".cfi_offset x30, -16",
        "bl {before}",
        "ldr x30, [sp], 16",
        ".cfi_adjust_cfa_offset -16",
        ".cfi_restore x30",
        "mov x0, {FLAGS}",
        "mov x1, sp",
        "mov x8, {CLONE}",
        "svc 0",
        "cbz x0, 2f",
        "b {after}",
        "2: ret",
        ".cfi_endproc",
        before = sym before,
        after = sym after,
        FLAGS = const libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD,
        CLONE = const libc::SYS_clone,
    );
}

#[cfg(target_env = "gnu")]
stand_in!(clone);

/// Its last three arguments are optional, which makes no difference to how these processors pass
/// them. musl has no second name by which its own could be called.
#[cfg(target_env = "gnu")]
#[cfg_attr(feature = "override", unsafe(no_mangle))]
unsafe extern "C" fn clone(
    body: *mut u8,
    stack: *mut u8,
    flags: c_int,
    argument: *mut u8,
    parent_id: *mut u8,
    thread_pointer: *mut u8,
    child_id: *mut u8,
) -> c_int {
    unsafe extern "C" {
        fn __clone(body: *mut u8, stack: *mut u8, flags: c_int, argument: *mut u8, ...) -> c_int;
    }
    let is_vfork = flags & libc::CLONE_VM != 0 && flags & libc::CLONE_VFORK != 0;
    is_vfork.then(|| DIRECTORY.gate.pause());
    // SAFETY: the caller's promise.
    let child =
        unsafe { __clone(body, stack, flags, argument, parent_id, thread_pointer, child_id) };
    is_vfork.then(|| DIRECTORY.gate.resume());
    child
}
