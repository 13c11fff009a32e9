//! The whole heap: the layers put together, and every path that the fast path falls back on.

mod decay;
mod paths;
mod purge;
mod rules;
mod state;
mod usage;

pub(crate) use state::Heap;
