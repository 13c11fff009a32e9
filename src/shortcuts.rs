//! When `malloc`, `free` and C++'s operators may go straight to the cache.
//!
//! Each compares its argument with a bound in memory, and a bound of zero sends every call to the
//! slow path. That is how the profiler gets to see the calls. While it is idle it costs `malloc`
//! nothing, since the size had to be compared anyway, and `free` one comparison.
//!
//! Relaxed throughout. The bounds change under the samples' lock, or before there are threads.
//! Whoever frees a sampled block has it from the thread that lowered the bound.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The shortcuts serve sizes from 1 to this.
const LARGEST: usize = 16 << 10;

pub(crate) struct Shortcuts {
    sizes_up_to: AtomicUsize,
    addresses_below: AtomicUsize,
}

pub(crate) static C: Shortcuts = Shortcuts::new(true);
/// These stay shut unless [`open_for_cxx`] has been called.
pub(crate) static CXX: Shortcuts = Shortcuts::new(false);
static IS_CXX_OPEN: AtomicBool = AtomicBool::new(false);

impl Shortcuts {
    const fn new(is_open: bool) -> Self {
        Self {
            sizes_up_to: AtomicUsize::new(if is_open { LARGEST } else { 0 }),
            addresses_below: AtomicUsize::new(if is_open { usize::MAX } else { 0 }),
        }
    }

    #[inline(always)]
    pub(crate) fn admit_size(&self, size: usize) -> Option<usize> {
        (size.wrapping_sub(1) < self.sizes_up_to.load(Relaxed)).then(|| {
            // SAFETY: the bound is never higher. Saying so removes the later tests of the size.
            unsafe {
                core::hint::assert_unchecked(size.wrapping_sub(1) < LARGEST && size <= LARGEST)
            };
            size
        })
    }

    #[inline(always)]
    pub(crate) fn admits_pointer(&self, pointer: *mut u8) -> bool {
        pointer.addr() < self.addresses_below.load(Relaxed)
    }
}

/// From now on C++ has whichever shortcuts C has.
#[allow(dead_code, reason = "only the C library defines the operators")]
pub(crate) fn open_for_cxx() {
    IS_CXX_OPEN.store(true, Relaxed);
    copy_to_cxx();
}

fn copy_to_cxx() {
    if IS_CXX_OPEN.load(Relaxed) {
        CXX.sizes_up_to.store(C.sizes_up_to.load(Relaxed), Relaxed);
        CXX.addresses_below.store(C.addresses_below.load(Relaxed), Relaxed);
    }
}

/// The calls that the profiler must see.
#[cfg(feature = "profile-core")]
pub(crate) struct Watched {
    pub(crate) allocations: bool,
    pub(crate) frees: bool,
}

#[cfg(feature = "profile-core")]
pub(crate) fn shut_for(watched: Watched) {
    let sizes = if watched.allocations { 0 } else { LARGEST };
    let addresses = if watched.frees { 0 } else { usize::MAX };
    // Every CPU reads these, so they are written only when they change.
    if (sizes, addresses) != (C.sizes_up_to.load(Relaxed), C.addresses_below.load(Relaxed)) {
        C.sizes_up_to.store(sizes, Relaxed);
        C.addresses_below.store(addresses, Relaxed);
        copy_to_cxx();
    }
}
