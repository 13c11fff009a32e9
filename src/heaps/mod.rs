//! Heaps of one's own: the handle, the global allocator that obeys scopes, and `Allocator`.
//!
//! `CoreHeap::dealloc` looks nothing up, and would put a heap's block in a CPU's cache. So such a
//! block only ever comes from [`Scoped`], `Allocator` or C's functions, which all look.

mod allocator;
#[cfg(not(tiny_backend))]
mod handle;
#[cfg(not(tiny_backend))]
pub(crate) mod route;
#[cfg(not(tiny_backend))]
#[cfg_attr(not(all(feature = "profile-core", target_os = "linux")), path = "unsampled.rs")]
mod sampled;
#[cfg(not(tiny_backend))]
mod scope;

#[cfg(not(tiny_backend))]
pub use {
    handle::{Heap, InHeap},
    scope::Scoped,
};
