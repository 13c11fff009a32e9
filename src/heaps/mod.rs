//! Heaps of one's own: the handle, the global allocator that obeys scopes, and `Allocator`.
//!
//! `CoreHeap::dealloc` looks nothing up, and would put a heap's block in a CPU's cache. So such a
//! block only ever comes from [`Scoped`], `Allocator` or C's functions, which all look.

mod allocator;

cfg_if::cfg_if! {
    if #[cfg(not(tiny_backend))] {
        mod handle;
        pub(crate) mod route;
        #[cfg_attr(not(all(feature = "profile-core", target_os = "linux")), path = "unsampled.rs")]
        mod sampled;
        mod scope;

        pub use handle::{Heap, InHeap};
        pub use scope::Scoped;
    }
}
