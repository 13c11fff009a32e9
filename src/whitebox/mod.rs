//! The inside of the allocator, for `whitebox-tests/` and `fuzz/`. No other build has it.

mod caches;
mod check;
mod fields;
mod privates;

use core::alloc::Layout;
use std::string::String;
use std::vec::Vec;

use crate::cache::lease::LEASES;
use crate::heap::Heap;
use crate::pages::LEDGER;
use crate::process::HEAP;
use crate::settings::environment::{self, Complaints};
use crate::settings::{InForce, Settings};
use crate::size_class::SizeClass;
use crate::sync::Zeroed;
pub use crate::sys::probe::{Call, sequences, traffic};
pub use check::Census;

/// Checks every record of the heap against every other and against the address and layout of each
/// live block, and panics if anything is wrong.
///
/// # Safety
/// No other thread is inside the allocator, the purging thread included.
pub unsafe fn check(live: impl IntoIterator<Item = (usize, Layout)>) -> Census {
    check::check(&HEAP, live.into_iter())
}

/// The names and addresses of fields that describe a live small block, for a test to damage.
pub fn fields(block: *const u8) -> Vec<(&'static str, *mut u8)> {
    fields::around(&HEAP, block.addr())
}

/// The bytes that a block of this layout has.
pub fn usable_size(layout: Layout) -> usize {
    crate::arena::usable_size(layout)
}

/// The id of the `Heap` that a block is in.
pub fn heap_id(block: *const u8) -> Option<u32> {
    crate::pages::members::arena_of(block.addr()).map(|id| id.0.get())
}

fn stats(heap: &Heap) -> crate::Stats {
    heap.stats(heap.settings.at_start())
}

fn addresses_of<T>(value: &T) -> core::ops::Range<usize> {
    let start = core::ptr::from_ref(value).addr();
    start..start + size_of::<T>()
}

/// The addresses of the ledger, which all CPUs share.
pub fn ledger() -> core::ops::Range<usize> {
    addresses_of(&LEDGER)
}

/// The addresses of the leases, each of which only its own thread writes.
pub fn leases() -> core::ops::Range<usize> {
    addresses_of(&LEASES)
}

/// How many slabs have been made.
pub fn slab_count() -> usize {
    HEAP.cache.table.iter().count()
}

/// Allocates only if one rseq sequence can, so a signal handler may call it.
pub fn pop(layout: Layout) -> Option<*mut u8> {
    Some(crate::cache::pop_by_rseq(SizeClass::of(layout)?)?.as_ptr())
}

/// Puts a new heap in place of the old, so that the next call reads the settings again.
///
/// # Safety
/// No block is live, and the process has one thread that uses the heap.
pub unsafe fn restart() {
    /// # Safety
    /// It came from [`Zeroed::map`], and nothing uses it again.
    unsafe fn unmap<T: Zeroed>(record: &T) {
        // SAFETY: the caller's promise.
        assert!(unsafe {
            crate::sys::memory::unmap(core::ptr::NonNull::from(record).cast(), T::mapped_size())
        });
    }
    HEAP.make_room();
    assert_eq!(stats(&HEAP).mapped, 0, "an empty heap keeps segments");
    assert!(HEAP.cache.table.iter().all(|entry| entry.lock().evict()));
    [&LEDGER.peak, &LEDGER.grown, &LEDGER.returned].iter().for_each(|total| total.set(0));
    // SAFETY: the caller's promise, and no hit can reach a slab. Every field of a heap is in a cell.
    unsafe {
        HEAP.cache.table.iter().for_each(|entry| unmap(entry.slab));
        HEAP.arenas.stripes.iter().for_each(|(_, stripe)| unmap(stripe));
        HEAP.arenas.privates.groups.iter().for_each(|(_, group)| unmap(group));
        HEAP.arenas.privates.stashes.iter().for_each(|(_, stash)| unmap(stash));
        (&raw const HEAP).cast_mut().write(Heap::new());
    }
}

/// The settings, as far as a test can tell what they should be.
#[derive(Debug, PartialEq, Eq)]
pub struct SettingsRead {
    /// `HEAP_COUNT`.
    pub arenas: usize,
    /// `COREHEAP_CACHE`.
    pub cache: usize,
    /// `COREHEAP_DECAY`, or `None` for never.
    pub decay_ms: Option<u32>,
    /// Every setting, as the report at exit shows them.
    pub report: String,
}

/// Reads the environment as set-up does, and leaves the heap alone.
pub fn read_settings() -> SettingsRead {
    let (asked, in_force) = (environment::read(Complaints::Print), InForce::new());
    in_force.start(asked, Settings::on_this_machine(&asked));
    let settings = in_force.get();
    let decay_ms = settings.decay.map(|time| time.as_millis() as u32);
    let report = format!("{settings}");
    SettingsRead { arenas: settings.heap_count, cache: settings.cache, decay_ms, report }
}
