//! Workloads drawn from a seed, to find the kinds of work that nobody thought of trying.
//!
//! coreheap's own tests compile this folder too, so it needs only `std` and `random.rs`.

mod buffer;
mod plan;
mod threads;
mod worker;

use super::random::Random;
pub use plan::{Plan, ROUNDS};
pub use threads::run;

/// Is put around each call to the allocator. Each thread has its own.
pub trait Stopwatch: Default + Send {
    fn time<T>(&mut self, call: impl FnOnce() -> T) -> T;
}

/// Measures nothing, and costs nothing.
#[derive(Default)]
pub struct Untimed;

impl Stopwatch for Untimed {
    #[inline(always)]
    fn time<T>(&mut self, call: impl FnOnce() -> T) -> T {
        call()
    }
}
