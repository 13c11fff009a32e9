//! Finding each thread's rseq area: the one that libc registered, or else our own.

#[cfg(all(target_env = "musl", target_feature = "crt-static"))]
use super::own_area;
pub(super) use own_area::register_this_thread;

/// Only a static musl executable has one. Anywhere else the area is libc's to register, and a
/// library could not hold one without static TLS, which makes `dlopen` fail.
#[cfg(not(all(target_env = "musl", target_feature = "crt-static")))]
mod own_area {
    pub(super) fn prepare() -> Option<isize> {
        None
    }

    #[inline(always)]
    pub(crate) fn register_this_thread() -> bool {
        false
    }
}

/// The kernel's first fields, up to `flags`. They are all that we use.
const LEAST_SIZE: u32 = 20;

/// The area's offset from the thread pointer, if there is one. It may allocate.
pub(super) fn area_offset() -> Option<isize> {
    let Some((offset, size)) = symbols() else { return own_area::prepare() };
    // SAFETY: glibc declares these with these types, and sets them before any of our code runs.
    let (offset, size) = unsafe { (offset.read(), size.read()) };
    (size >= LEAST_SIZE).then_some(offset)
}

/// Registers this thread's area, unless the kernel knows of one. Returns whether it does now.
///
/// # Safety
/// `area` is the offset of this thread's rseq area, which libc or `own_area` has registered before.
pub(super) unsafe fn renew(area: isize) -> bool {
    use super::{arch, direct};
    /// Every area has room for the original `struct rseq`, and every kernel accepts that.
    const LEN: usize = 32;
    let address = crate::sys::thread_pointer::get().wrapping_add_signed(area);
    let arguments = [address, LEN, 0, arch::SIGNATURE as usize];
    // SAFETY: the caller's promise.
    let error = -unsafe { direct::call(libc::SYS_rseq, arguments) } as libc::c_int;
    // The kernel answers a second registration with one of these, by whether the lengths agree.
    matches!(error, 0 | libc::EBUSY | libc::EINVAL)
}

/// Even a weak reference to these would make the binary demand glibc 2.35.
#[cfg(not(target_feature = "crt-static"))]
fn symbols() -> Option<(*const isize, *const u32)> {
    use crate::sys::unix::optional_symbol;
    Some((
        optional_symbol(c"__rseq_offset")?.as_ptr().cast(),
        optional_symbol(c"__rseq_size")?.as_ptr().cast(),
    ))
}

#[cfg(target_feature = "crt-static")]
fn symbols() -> Option<(*const isize, *const u32)> {
    Some(super::arch::weak_symbols()).filter(|(offset, size)| !offset.is_null() && !size.is_null())
}
