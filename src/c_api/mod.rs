//! `malloc` and its relatives, for the feature `override` and the C library.
//!
//! `symbols` keeps C's rules: null, size 0, overflow and `errno`. Below it, `blocks` supplies the
//! one thing that Rust tells an allocator and C does not: the layout of a block that is handed
//! back.

#[cfg_attr(not(feature = "tiny"), path = "by_address.rs")]
#[cfg_attr(feature = "tiny", path = "by_header.rs")]
mod blocks;
#[macro_use]
mod bound;
#[cfg(all(feature = "heaps", not(feature = "tiny")))]
mod heaps;
mod info;
mod jemalloc;
// Their names spell out the type of `size_t`, and `bad_alloc` has to pass through them.
#[cfg(all(
    feature = "c-library",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_pointer_width = "64",
    panic = "unwind"
))]
mod operators;
#[macro_use]
mod stubs;
mod symbols;
#[cfg_attr(feature = "tiny", path = "tiny_tuning.rs")]
mod tuning;

use core::alloc::Layout;
use core::ffi::c_int;
use core::ptr;

/// The alignment of `max_align_t`, which every block has.
const LEAST_ALIGN: usize = 16;

/// `None` if no object can be so large.
#[inline(always)]
fn plain_layout(size: usize) -> Option<Layout> {
    Layout::from_size_align(size, LEAST_ALIGN).ok()
}

#[inline(always)]
fn aligned_layout(size: usize, align: usize) -> Option<Layout> {
    Layout::from_size_align(size, align.max(LEAST_ALIGN)).ok()
}

/// Serves a request as `malloc` does: every failure is null and `ENOMEM`.
#[inline(always)]
fn or_no_memory(layout: Option<Layout>, serve: impl FnOnce(Layout) -> *mut u8) -> *mut u8 {
    let pointer = layout.map_or(ptr::null_mut(), serve);
    if pointer.is_null() { fail(libc::ENOMEM) } else { pointer }
}

#[cold]
fn fail(error: c_int) -> *mut u8 {
    // SAFETY: libc gives each thread a valid `errno`, which only that thread uses.
    unsafe { libc::__errno_location().write(error) };
    ptr::null_mut()
}
