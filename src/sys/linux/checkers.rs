//! Telling whether a tool watches `malloc`: a sanitizer, heaptrack or valgrind.

use crate::sys::unix::process;

/// Whether the program has a symbol. A weak reference also finds one that is not exported, and
/// unlike a failed `dlsym` it allocates nothing.
macro_rules! is_linked {
    ($name:literal) => {{
        let address: usize;
        // SAFETY: it only reads the symbol's entry in the global offset table.
        #[cfg(all(target_arch = "x86_64", target_pointer_width = "64"))]
        unsafe {
            core::arch::asm!(
                concat!(".weak ", $name),
                concat!("mov {}, [rip + ", $name, "@GOTPCREL]"),
                out(reg) address,
                options(nostack, preserves_flags, readonly),
            );
        }
        // SAFETY: as above.
        #[cfg(all(target_arch = "aarch64", target_pointer_width = "64"))]
        unsafe {
            core::arch::asm!(
                concat!(".weak ", $name),
                concat!("adrp {0}, :got:", $name),
                concat!("ldr {0}, [{0}, :got_lo12:", $name, "]"),
                out(reg) address,
                options(nostack, preserves_flags, readonly),
            );
        }
        #[cfg(not(all(
            any(target_arch = "x86_64", target_arch = "aarch64"),
            target_pointer_width = "64"
        )))]
        {
            address = 0;
        }
        address != 0
    }};
}

pub(in crate::sys) fn has_checker() -> bool {
    // AddressSanitizer has LeakSanitizer in it.
    is_linked!("__lsan_do_leak_check") || is_linked!("heaptrack_malloc") || has_valgrind()
}

/// Every tool of valgrind's preloads `vgpreload_core`. One that replaces `malloc` adds a library of
/// its own, while callgrind and cachegrind should measure this heap.
fn has_valgrind() -> bool {
    let is_tool = |path: &[u8]| {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
        name.strip_prefix(b"vgpreload_").is_some_and(|tool| !tool.starts_with(b"core"))
    };
    let has_tool = |list: &[u8]| list.split(|&byte| byte == b':').any(is_tool);
    process::with_variable(c"LD_PRELOAD", has_tool) == Some(true)
}
