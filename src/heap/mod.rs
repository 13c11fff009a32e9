//! The whole heap: the layers put together, and every path that the fast path falls back on.

mod decay;
mod paths;
#[cfg(feature = "heaps")]
mod private;
mod purge;
mod rules;
mod state;
mod usage;

#[cfg(feature = "heaps")]
pub(crate) use private::Terms;
pub(crate) use state::Heap;
