//! What Linux can do with the pages of a mapping.

use core::ffi::c_void;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, Ordering};

use crate::sys::probe::{Call, fails};
use crate::sys::unix::mapping::{calls, map_raw, mapped, page_size};
use crate::sys::unix::{errno, keeping_errno};
use crate::sys::{Backing, Extension, Paging};

/// `mremap`'s last argument, where it goes unused.
const ANYWHERE: *mut c_void = ptr::null_mut();

/// Whether [`advise`] can have any effect.
pub(crate) const HAS_HUGE_PAGES: bool = true;

/// Gives the pages of a range back and keeps the addresses. On `true` the range reads as zeroes;
/// on `false` (it is locked, say) any part of it may be as it was.
///
/// # Safety
/// The range came from `map`, and nobody needs what it holds or touches it meanwhile.
pub(crate) unsafe fn discard(start: NonNull<u8>, len: usize) -> bool {
    // SAFETY: the caller's promise.
    !fails(Call::Discard) && discarding_zeroes() && unsafe { drop_pages(start, len) }
}

/// # Safety
/// As for [`discard`].
unsafe fn drop_pages(start: NonNull<u8>, len: usize) -> bool {
    // `MADV_FREE` would be cheaper, but its pages still count in RSS and look like a leak.
    // SAFETY: the caller's promise.
    keeping_errno(|| unsafe { calls::madvise(start.as_ptr().cast(), len, libc::MADV_DONTNEED) })
        == 0
}

/// Some emulators and sandboxes take `MADV_DONTNEED` for a hint, and report success without doing
/// anything. So it is tried out on one page.
fn discarding_zeroes() -> bool {
    // Relaxed: every thread would store the same answer.
    static WORKS: AtomicBool = AtomicBool::new(false);
    static IS_IGNORED: AtomicBool = AtomicBool::new(false);
    if !WORKS.load(Ordering::Relaxed)
        && !IS_IGNORED.load(Ordering::Relaxed)
        // SAFETY: without `MAP_FIXED` a new mapping replaces nothing.
        && let Some(page) = unsafe { map_raw(ptr::null_mut(), page_size(), 0) }
    {
        // SAFETY: the page is new, and nobody else knows of it.
        unsafe {
            page.write_volatile(1);
            if drop_pages(page, page_size()) {
                let answer = if page.read_volatile() == 0 { &WORKS } else { &IS_IGNORED };
                answer.store(true, Ordering::Relaxed);
            }
            keeping_errno(|| calls::munmap(page.as_ptr().cast(), page_size()));
        }
    }
    // If no page could be mapped for the test, assume that it works: giving memory back matters
    // most.
    !IS_IGNORED.load(Ordering::Relaxed)
}

/// Asks for a page size. The system is free to ignore it.
pub(crate) fn advise(start: NonNull<u8>, len: usize, backing: Backing) {
    let advice = match backing {
        Backing::SmallPages => libc::MADV_NOHUGEPAGE,
        Backing::HugePages => libc::MADV_HUGEPAGE,
    };
    if !fails(Call::Advise) {
        // SAFETY: neither advice changes what any memory holds.
        keeping_errno(|| unsafe { calls::madvise(start.as_ptr().cast(), len, advice) });
    }
}

/// Brings writable pages into memory, if the kernel is 5.14 or later.
pub(crate) fn populate(start: NonNull<u8>, len: usize) {
    // SAFETY: it changes nothing that any memory holds.
    keeping_errno(|| unsafe {
        calls::madvise(start.as_ptr().cast(), len, libc::MADV_POPULATE_WRITE)
    });
}

/// Splits the huge page around `page` into small ones, so that they can be freed one by one.
///
/// # Safety
/// As for [`discard`], for that one page.
pub(crate) unsafe fn split_huge_page(page: NonNull<u8>) {
    // `MADV_DONTNEED` on a part leaves the split until memory runs short. `MADV_FREE` does it now.
    // SAFETY: the caller's promise.
    let split = || unsafe { calls::madvise(page.as_ptr().cast(), page_size(), libc::MADV_FREE) };
    if !fails(Call::Advise) {
        keeping_errno(split);
    }
}

pub(crate) fn paging() -> Option<Paging> {
    // SAFETY: a `rusage` is plain integers, and this one is writable.
    keeping_errno(|| unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_SELF, &mut usage) == 0).then_some(Paging {
            faults: usage.ru_minflt as usize,
            peak_rss: (usage.ru_maxrss as usize).saturating_mul(1024),
        })
    })
}

/// Lengthens a mapping where it lies.
///
/// # Safety
/// The range came from `map`, and is the caller's.
pub(crate) unsafe fn extend(start: NonNull<u8>, len: usize, new_len: usize) -> Extension {
    if fails(Call::Remap) {
        return Extension::Refused;
    }
    // SAFETY: without `MREMAP_MAYMOVE` nothing moves and nothing is replaced.
    keeping_errno(|| unsafe {
        match mapped(calls::mremap(start.as_ptr().cast(), len, new_len, 0, ANYWHERE)) {
            Some(_) => Extension::Done,
            None if errno() == libc::ENOMEM => Extension::NoRoom,
            None => Extension::Refused,
        }
    })
}

/// Moves the pages of `from`, which lie in one mapping, onto the start of the range `to`, without
/// copying them.
///
/// On `true`, `from` is unmapped. On `false`, `from` is as it was. So is `to`, unless it is longer:
/// then it is no longer the caller's.
///
/// # Safety
/// Both ranges came from `map` and are the caller's, and nobody needs what `to` holds.
pub(crate) unsafe fn relocate(
    from: NonNull<u8>,
    len: usize,
    to: NonNull<u8>,
    new_len: usize,
) -> bool {
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    // SAFETY: the caller's promise, and the trial mapping is new.
    keeping_errno(|| unsafe {
        // A failed `mremap` may or may not have unmapped `to`, and another thread may have mapped
        // something there since, so `to` would have to be abandoned. The likely cause is tried out
        // first: some kernels count the growth against a limit while `to` still counts too.
        if new_len > len {
            let Some(trial) = map_raw(ptr::null_mut(), new_len - len, 0) else {
                calls::munmap(to.as_ptr().cast(), new_len);
                return false;
            };
            calls::munmap(trial.as_ptr().cast(), new_len - len);
        }
        let target = to.as_ptr().cast::<c_void>();
        let has_moved =
            mapped(calls::mremap(from.as_ptr().cast(), len, new_len, flags, target)).is_some();
        // The caller will copy into `to`, so map it again if it has gone. A kernel that does not
        // know the flag takes the address as a hint.
        if !has_moved
            && new_len == len
            && let Some(again) =
                map_raw(to.as_ptr(), len, libc::MAP_FIXED_NOREPLACE | libc::MAP_NORESERVE)
            && again != to
        {
            calls::munmap(again.as_ptr().cast(), len);
        }
        has_moved
    })
}

/// Moves a mapping to wherever there is room for `new_len`, which needs no addresses for both.
/// If that place is not a multiple of `align`, the contents are shifted up to one.
///
/// # Safety
/// The range came from `map`, and is the caller's.
pub(crate) unsafe fn relocate_anywhere(
    from: NonNull<u8>,
    len: usize,
    new_len: usize,
    align: usize,
) -> Option<NonNull<u8>> {
    let wide_len = new_len.checked_add(align)?;
    // SAFETY: the caller's promise. `before < align`, so all of this lies in the moved mapping.
    keeping_errno(|| unsafe {
        let wide = mapped(calls::mremap(
            from.as_ptr().cast(),
            len,
            wide_len,
            libc::MREMAP_MAYMOVE,
            ANYWHERE,
        ))?;
        let before = wide.addr().get().wrapping_neg() & (align - 1);
        let start = wide.add(before);
        if before != 0 {
            // A page that already holds the right bytes is left alone, so blank ones cost no
            // memory.
            let page = crate::sys::memory::page_size();
            for offset in (0..len).step_by(page).rev() {
                let (from, to) = (wide.add(offset), start.add(offset));
                if libc::memcmp(from.as_ptr().cast(), to.as_ptr().cast(), page) != 0 {
                    from.copy_to_nonoverlapping(to, page);
                }
            }
            calls::munmap(wide.as_ptr().cast(), before);
        }
        calls::munmap(start.add(new_len).as_ptr().cast(), align - before);
        Some(start)
    })
}
