//! Noting when the caller of `malloc` is the dynamic loader, so that no thread is started.
//!
//! Relaxed throughout. The loader's range is written before there are threads, and the count
//! matters only to the thread that raised it.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sys::unix::{library, optional_symbol};

/// How many calls of the loader are in the heap now.
static PRESENT: AtomicUsize = AtomicUsize::new(0);
static LOADER_START: AtomicUsize = AtomicUsize::new(0);
static LOADER_LEN: AtomicUsize = AtomicUsize::new(0);

/// Finds the code of glibc's loader, which lies between its start and its data.
pub(crate) fn find_loader() {
    if cfg!(target_env = "gnu")
        && let Some(data) = optional_symbol(c"_rtld_global")
        && let Some(start) = library::start_of_image_at(data.addr().get())
    {
        LOADER_START.store(start, Relaxed);
        LOADER_LEN.store(data.addr().get() - start, Relaxed);
    }
}

/// Runs `work` on behalf of the code at `caller`, and notes if that is the loader. The loader
/// allocates while its list of thread-local modules is half updated, and starting a thread at that
/// moment would crash the process.
#[inline(always)]
pub(crate) fn serve<T>(caller: usize, work: impl FnOnce() -> T) -> T {
    #[cold]
    #[inline(never)]
    fn for_loader<T>(work: impl FnOnce() -> T) -> T {
        PRESENT.fetch_add(1, Relaxed);
        let result = work();
        // It may be zero already, if a signal handler has forked meanwhile.
        let _ = PRESENT.fetch_update(Relaxed, Relaxed, |present| present.checked_sub(1));
        result
    }
    let is_loader = caller.wrapping_sub(LOADER_START.load(Relaxed)) < LOADER_LEN.load(Relaxed);
    if is_loader { for_loader(work) } else { work() }
}

/// Whether a thread may be started from within `malloc`.
pub(crate) fn may_start_thread() -> bool {
    PRESENT.load(Relaxed) == 0
}

/// For the child of a `fork`, which lacks the threads that such calls were on.
pub(crate) fn forget() {
    PRESENT.store(0, Relaxed);
}
