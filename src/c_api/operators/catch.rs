//! C++'s `catch (...)`, which Rust lacks. The `nothrow` forms need it where the runtime is static.
//!
//! The references to the runtime are weak. Without one there is no personality, and nothing throws.

use core::ffi::c_void;

macro_rules! catching {
    (call: [$($call:literal),*], return: [$($return:literal),*], caught: [$($caught:literal),*]) => {
        core::arch::global_asm!(
            ".weak __gxx_personality_v0, __cxa_begin_catch, __cxa_end_catch",
            ".pushsection .text.coreheap_catching, \"ax\", @progbits",
            ".globl coreheap_catching",
            ".hidden coreheap_catching",
            ".type coreheap_catching, @function",
            ".balign 4",
            "coreheap_catching: .cfi_startproc",
            ".cfi_personality 0x9b, .Lcoreheap_personality",
            ".cfi_lsda 0x1b, .Lcoreheap_handlers",
            $($call,)*
            "2: .cfi_remember_state",
            $($return,)*
            "3: .cfi_restore_state",
            $($caught,)*
            ".cfi_endproc",
            ".section .data.rel.ro.coreheap_catching, \"aw\", @progbits",
            ".balign 8",
            ".Lcoreheap_personality: .quad __gxx_personality_v0",
            ".section .gcc_except_table.coreheap_catching, \"a\", @progbits",
            // The encodings, the distance to the end of the types, and the length of the call sites.
            ".Lcoreheap_handlers: .byte 0xff, 0x9b, 12, 0x01, 4",
            // One call site, whose one action is the first type. That is null, which is any.
            ".byte 0, 2b - coreheap_catching, 3b - coreheap_catching, 1",
            ".byte 1, 0",
            ".long 0",
            ".popsection",
        );
    };
}

#[cfg(target_arch = "x86_64")]
catching!(
    call: ["push rax", ".cfi_def_cfa_offset 16", "call rsi"],
    return: ["pop rcx", ".cfi_def_cfa_offset 8", "ret"],
    caught: [
        "mov rdi, rax",
        "call [rip + __cxa_begin_catch@GOTPCREL]",
        "call [rip + __cxa_end_catch@GOTPCREL]",
        "xor eax, eax",
        "jmp 2b"
    ]
);

#[cfg(target_arch = "aarch64")]
catching!(
    call: ["str x30, [sp, -16]!", ".cfi_def_cfa_offset 16", ".cfi_offset x30, -16", "blr x1"],
    return: ["ldr x30, [sp], 16", ".cfi_def_cfa_offset 0", ".cfi_restore x30", "ret"],
    caught: ["bl __cxa_begin_catch", "bl __cxa_end_catch", "mov x0, 0", "b 2b"]
);

/// What `work` returns, or null if it throws.
pub(super) fn or_null<F: Fn() -> *mut u8>(work: F) -> *mut u8 {
    type Call = unsafe extern "C-unwind" fn(*const c_void) -> *mut u8;
    unsafe extern "C-unwind" {
        fn coreheap_catching(argument: *const c_void, call: Call) -> *mut u8;
    }
    unsafe extern "C-unwind" fn call<F: Fn() -> *mut u8>(work: *const c_void) -> *mut u8 {
        // SAFETY: it is the address of `work`, which is still there.
        unsafe { (*work.cast::<F>())() }
    }
    // SAFETY: `call` takes that argument.
    unsafe { coreheap_catching((&raw const work).cast(), call::<F>) }
}
