//! A malloc replacement in pure Rust that keeps memory per CPU.
//!
//! On Linux a cache hit takes no lock and no atomic instruction. Any thread can free any block,
//! free memory goes back to the system by itself, and the heap follows its container's memory
//! limit.
//!
//! ```
//! #[global_allocator]
//! static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;
//!
//! let numbers = vec![1u8, 2, 3];
//! assert!(coreheap::heap_of(numbers.as_ptr()).is_some());
//! ```
//!
//! # Seeing where the memory is
//!
//! [`stats()`] is always available, and costs the fast path nothing.
//!
//! ```
//! # #[global_allocator]
//! # static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;
//! let buffer = std::hint::black_box(vec![1u8; 8 << 20]);
//! assert!(coreheap::stats().allocated >= buffer.len());
//!
//! drop(buffer);
//! coreheap::purge(); // gives free memory back now, and not after the decay time
//! println!("{}", coreheap::stats());
//! ```
//!
//! # Settings
//!
//! The defaults need no tuning. A program can choose its own with [`configure!`], the environment
//! wins over those, and [`settings()`] gives what is in force.
//!
//! | Variable | In code | Meaning | Default |
//! |---|---|---|---|
//! | `HEAP_COUNT` | [`Config::heap_count`] | Arenas | half the CPUs |
//! | `COREHEAP_CACHE` | [`Config::cache`] | Free blocks that one CPU may hold | `2MiB` |
//! | `COREHEAP_DECAY` | [`Config::decay`], [`set_decay`] | How long free memory stays | `1s` |
//! | `COREHEAP_BACKGROUND` | [`Config::background`], [`set_background`] | A thread that gives memory back | `auto` |
//! | `COREHEAP_THP` | [`Config::huge_pages`] | Transparent huge pages | `auto` |
//! | `COREHEAP_LIMIT` | [`Config::limit`], [`set_limit`] | The soft limit: `512M`, `80%`, `off` | follows the cgroup and the hard limit |
//! | `COREHEAP_HARD_LIMIT` | [`Config::hard_limit`], [`set_hard_limit`] | Past it, allocation fails | `off` |
//! | `COREHEAP_RSEQ` | | `off` forces the portable path | `auto` |
//! | `COREHEAP_BYPASS` | | Uses the system's allocator, as under valgrind, ASan and heaptrack | `auto` |
//! | `COREHEAP_STATS` | | `on` prints the statistics at exit | `off` |
//! | `COREHEAP_PROFILE` | The module `profile` | A file for heap profiles | none |
//!
//! ```standalone_crate
//! #[global_allocator]
//! static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;
//!
//! coreheap::configure!(coreheap::Config::new().limit(48 << 20).hard_limit(64 << 20));
//!
//! fn main() {
//!     let mut rows = Vec::<u8>::new();
//!     if rows.try_reserve(100 << 20).is_err() {
//!         println!("the query is too large under\n{}", coreheap::settings());
//!     }
//! }
//! ```
//!
//! # Features
//!
//! None is on by default, and the default build is `no_std` and compiles no C.
//!
//! | Feature | Adds |
//! |---|---|
//! | `profile` | The module `profile`: heap profiles for pprof, tables and flame graphs. Linux only |
//! | `profile-core` | The same without flame graphs |
//! | `heaps` | `Heap` and `Scoped`: what a tenant or a task holds, and budgets. `Allocator` for [`CoreHeap`] |
//! | `counting` | `Counting` and `thread_totals`: what each thread allocates |
//! | `serde` | `Serialize` for [`Stats`] and [`Settings`] |
//! | `override` | C's `malloc` and its relatives, so that the C code in an executable shares the heap. Linux only |
//! | `tiny` | Puts [`TinyHeap`] behind [`CoreHeap`], as on WebAssembly and bare metal. It has no settings, limits, `Heap` or `Scoped` |
//!
//! With `profile`, `COREHEAP_PROFILE=heap.pb.gz` has a program write a profile for `go tool pprof`
//! at exit. `COREHEAP_PROFILE_INTERVAL=5m` or `COREHEAP_PROFILE_SIGNAL=USR2` has it write more
//! while it runs, and `COREHEAP_PROFILE_SAMPLE` sets the bytes between samples.
//!
//! # Debug builds
//!
//! Cargo compiles the allocator with the program's profile, while the system's `malloc` is always
//! optimised. This line optimises coreheap alone, and keeps its checks for misuse:
//!
//! ```toml
//! [profile.dev.package]
//! coreheap.opt-level = 3
//! ```
//!
//! # More
//!
//! The module `pool` has items that cost no memory until they are written. The folder `docs` in the
//! source has the manual, with guides to containers, profiling and moving from other allocators.
#![no_std]
#![cfg_attr(
    tiny_backend,
    allow(dead_code, unused_imports, reason = "much of `sys` and `sync` is for the per-CPU heap")
)]

#[cfg(whitebox)]
#[macro_use]
extern crate std;
#[cfg(all(
    any(
        feature = "counting",
        all(feature = "heaps", not(tiny_backend)),
        all(feature = "profile-core", target_os = "linux")
    ),
    not(whitebox)
))]
extern crate std;

#[cfg(target_os = "emscripten")]
compile_error!("coreheap cannot run on Emscripten, whose `malloc` claims all of the linear memory");

#[cfg(all(target_os = "linux", feature = "override"))]
mod c_api;
#[cfg(feature = "counting")]
mod counting;
mod dimensions;
#[cfg(feature = "heaps")]
mod heaps;
#[cfg(any(not(no_os), target_arch = "wasm32"))]
pub mod pool;
#[cfg(all(feature = "profile-core", target_os = "linux"))]
pub mod profile;
#[cfg(all(feature = "profile-core", target_os = "linux", not(feature = "tiny")))]
mod sampled;
mod settings;
#[cfg(all(target_os = "linux", feature = "override"))]
mod shortcuts;
mod stats;
mod sync;
mod sys;
mod tiny;
#[cfg(whitebox)]
pub mod whitebox;

cfg_if::cfg_if! {
    if #[cfg(tiny_backend)] {
        use tiny::{backend, controls};
    } else {
        mod arena;
        mod cache;
        mod free_block;
        mod global;
        mod heap;
        mod misuse;
        mod pages;
        mod policy;
        mod process;
        mod segments;
        mod size_class;
        mod units;

        use global as backend;
        #[cfg(feature = "heaps")]
        pub use heaps::{Heap, InHeap, Scoped};
        use process::controls;
        #[doc(hidden)]
        pub use settings::environment::linked::Linked as __Linked;
    }
}

use core::alloc::{GlobalAlloc, Layout};
use core::time::Duration;

#[cfg(not(all(feature = "profile-core", target_os = "linux", not(feature = "tiny"))))]
use backend as entry;
#[cfg(feature = "counting")]
pub use counting::{Counting, ThreadTotals, thread_totals};
#[cfg(all(feature = "profile-core", target_os = "linux", not(feature = "tiny")))]
use sampled as entry;
pub use settings::{Config, Settings, Switch};
pub use stats::{ArenaStats, FastPath, SizeClassStats, Stats};
pub use tiny::TinyHeap;
#[cfg(whitebox)]
pub use tiny::model::run as run_tiny_model;

/// The allocator. Every value of this type is the same heap, so a block may be freed through any.
#[derive(Clone, Copy, Debug, Default)]
pub struct CoreHeap;

// SAFETY: the backend returns null or a block that fits the layout and overlaps no other, and it
// never unwinds.
unsafe impl GlobalAlloc for CoreHeap {
    #[cfg_attr(not(dev_profile), inline)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        entry::alloc(layout)
    }

    #[cfg_attr(not(dev_profile), inline)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        entry::alloc_zeroed(layout)
    }

    #[cfg_attr(not(dev_profile), inline)]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { entry::dealloc(pointer, layout) }
    }

    #[cfg_attr(not(dev_profile), inline)]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { entry::realloc(pointer, layout, new_size) }
    }
}

/// How many arenas are configured: `HEAP_COUNT`, or one for every two CPUs.
pub fn heap_count() -> usize {
    backend::heap_count()
}

/// The number of the arena that owns a block, which is below [`heap_count`]. Returns `None` for
/// memory that coreheap does not manage.
///
/// Any pointer is safe to pass, since it is never dereferenced. It may point anywhere inside the
/// block. For memory that has been freed, the result may be `Some` or `None`.
pub fn heap_of(pointer: *const u8) -> Option<usize> {
    backend::heap_of(pointer)
}

/// Gives all free memory back to the system now, from every CPU's cache and every arena.
pub fn purge() {
    backend::purge();
}

/// Where the heap's memory is now. It allocates nothing.
#[inline]
pub fn stats() -> Stats {
    backend::stats()
}

/// [`Stats::committed`], in one load. The tiny heap has to take its lock.
#[inline]
pub fn committed() -> usize {
    backend::committed()
}

/// Whether the heap is over its soft limit, and has nothing left to give back. It is as cheap as
/// [`committed`], so a cache can ask on every insertion, and evict for as long as it is true.
///
/// ```
/// let mut cache = std::collections::VecDeque::new();
/// cache.push_back(vec![0u8; 4096]);
/// while coreheap::is_under_pressure() && cache.pop_front().is_some() {}
/// ```
#[inline]
pub fn is_under_pressure() -> bool {
    backend::is_under_pressure()
}

/// The settings that are in force: the allocator's defaults, then those of [`configure!`], then the
/// environment's, then the setters'.
pub fn settings() -> Settings {
    controls::settings()
}

/// Sets the soft limit on [`Stats::committed`], in bytes. `None` is no limit.
///
/// The heap keeps less free memory as it comes near the limit, and gives back what it can before it
/// grows past it. The soft limit never makes an allocation fail. If the heap is over the new limit,
/// this call [`purge`]s it.
pub fn set_limit(limit: Option<usize>) {
    controls::set_limit(limit);
}

/// Sets the hard limit on [`Stats::committed`], in bytes. `None` is no limit.
///
/// A request that would take the heap past it, even after a [`purge`], returns null. Then
/// `try_reserve` fails, and `Vec::push` or `Box::new` aborts the program. Blocks count in full,
/// written or not. Unless a soft limit has been set, it implies one at seven eighths of `limit`, so
/// that [`is_under_pressure`] gives warning.
pub fn set_hard_limit(limit: Option<usize>) {
    controls::set_hard_limit(limit);
}

/// Sets how long free memory stays before it goes back to the system. `None` is for ever.
pub fn set_decay(decay: Option<Duration>) {
    controls::set_decay(decay);
}

/// Sets whether a background thread gives memory back while the program is idle.
pub fn set_background(background: Switch) {
    controls::set_background(background);
}
