//! Picking blocks, and keeping track of them. All of this runs inside the allocator: it never
//! allocates from the heap, and holds its one lock only for a few table operations.
//!
//! There is no thread-local state. In a shared library, reaching that can call `malloc`.

pub(crate) mod countdown;
mod mapped;
mod samples;
#[cfg_attr(
    not(all(target_pointer_width = "64", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "unwind_libgcc.rs"
)]
mod unwind;
pub(crate) mod watch;

pub(super) use countdown::{interval, set_interval};
pub(super) use mapped::{MappedMap, MappedVec, Pages};
pub(crate) use samples::magnitude;
use samples::{Sample, Samples};
pub(super) use samples::{Totals, Usage};

use crate::sync::{Lock, RawLock, Relaxed};
use crate::sys::thread;

/// The innermost frames that are kept of a call stack.
pub(super) const MOST_FRAMES: usize = 128;

static SAMPLES: Lock<Samples> = Lock::new(Samples::new());
/// Written under the lock. Those who read it without take at worst one sample more or less.
static IS_RUNNING: Relaxed<bool> = Relaxed::zero();

/// Changes the samples or `IS_RUNNING`, and then tells C's entry points which calls must come here.
fn change<T>(work: impl FnOnce(&mut Samples) -> T) -> T {
    let mut samples = SAMPLES.lock();
    let result = work(&mut samples);
    #[cfg(feature = "override")]
    crate::shortcuts::shut_for(crate::shortcuts::Watched {
        allocations: IS_RUNNING.get(),
        frees: IS_RUNNING.get() || samples.has_live_blocks(),
    });
    result
}

pub(super) fn start() {
    unwind::prepare();
    change(|samples| {
        if !IS_RUNNING.replace(true) {
            samples.clear();
        }
    });
}

pub(super) fn stop() {
    change(|_| IS_RUNNING.set(false));
}

pub(super) fn is_running() -> bool {
    IS_RUNNING.get()
}

/// The totals of one moment. Their stacks, which take far more memory, are not copied.
pub(super) struct Records {
    totals: MappedVec<Totals>,
    generation: usize,
}

impl Records {
    /// `None` if there is no memory for them.
    pub(super) fn now() -> Option<Self> {
        let samples = SAMPLES.lock();
        Some(Self { totals: samples.totals()?, generation: samples.generation() })
    }

    /// One for each origin.
    pub(super) fn totals(&self) -> &[Totals] {
        &self.totals
    }

    /// An origin's return addresses, innermost first. `None` if a new profile has been started.
    pub(super) fn stack<'a>(
        &self,
        origin: usize,
        room: &'a mut [usize; MOST_FRAMES],
    ) -> Option<&'a [usize]> {
        let samples = SAMPLES.lock();
        let stack = samples.stack(origin).filter(|_| samples.generation() == self.generation)?;
        let copy = room.get_mut(..stack.len())?;
        copy.copy_from_slice(stack);
        Some(copy)
    }
}

pub(super) fn lock() -> &'static RawLock {
    SAMPLES.raw()
}

/// For the child of a `fork`.
pub(super) fn forget_other_threads() {
    SAMPLES.lock().excused.clear();
}

/// Runs `work`, and samples nothing that this thread allocates meanwhile.
pub(super) fn unsampled<T>(work: impl FnOnce() -> T) -> T {
    let _excuse = Excuse::new();
    work()
}

/// While it lives, its thread takes no samples.
struct Excuse;

impl Excuse {
    /// `None` if the thread has one already, or there is no memory for it.
    fn new() -> Option<Self> {
        let (me, excused) = (thread::id(), &mut SAMPLES.lock().excused);
        (!excused.contains(&me) && excused.try_reserve(1).is_ok()).then(|| {
            excused.push(me);
            Self
        })
    }
}

impl Drop for Excuse {
    fn drop(&mut self) {
        let me = thread::id();
        SAMPLES.lock().excused.retain(|&thread| thread != me);
    }
}

/// Records a new block, with the stack of whoever called the hook that calls this.
#[cold]
#[inline(never)]
pub(crate) fn sample(address: usize, size: usize) {
    // libgcc's unwinder may call `malloc`, and must not then be entered again.
    let Some(_excuse) = Excuse::new() else { return };
    let mut frames = [0; MOST_FRAMES];
    let depth = unwind::trace(&mut frames);
    change(|samples| samples.add(address, size, frames.get(1..depth).unwrap_or_default()));
}

/// Removes the sample of a block that is about to be freed, if it has one.
#[inline]
pub(crate) fn take(address: usize) -> Option<Sample> {
    watch::is_likely(address).then(|| change(|samples| samples.take(address)))?
}

/// Removes the samples of all the blocks whose addresses are `chosen`.
#[cfg(all(feature = "heaps", not(tiny_backend)))]
pub(crate) fn take_all(chosen: impl Fn(usize) -> bool) {
    change(|samples| samples.take_all(chosen));
}

/// Undoes [`take`], for a block that has lived on, perhaps with a new size and address.
pub(crate) fn put_back(address: usize, sample: Sample, size: Option<usize>) {
    change(|samples| samples.put_back(address, sample, size));
}
