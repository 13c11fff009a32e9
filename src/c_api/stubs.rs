//! Passing `malloc`'s return address to its slow path, which Rust cannot express.

/// Defines a function of two word-sized arguments that calls `$target` with its own return address
/// as the third. When `malloc` reaches it by a tail call, that address is `malloc`'s caller. On
/// other processors it passes zero.
macro_rules! passing_caller {
    (fn $name:ident($first:ident: $a:ty, $second:ident: $b:ty) => $target:ident) => {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        #[unsafe(naked)]
        unsafe extern "C" fn $name($first: $a, $second: $b) -> *mut u8 {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(
                ".cfi_startproc", "mov rdx, [rsp]", "jmp {}", ".cfi_endproc", sym $target
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(
                ".cfi_startproc", "mov x2, x30", "b {}", ".cfi_endproc", sym $target
            );
        }

        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        unsafe extern "C" fn $name($first: $a, $second: $b) -> *mut u8 {
            // SAFETY: the caller's promise.
            unsafe { $target($first, $second, 0) }
        }
    };
}
