//! Self-checking programs that exercise whichever global allocator they are linked with.
//!
//! A binary names its allocator and calls [`main`]. A tool that measures something else walks
//! [`WORKLOADS`] itself:
//!
//! ```
//! use workloads::{Load, WORKLOADS};
//!
//! let load = Load { threads: 4, cpus: 4, scale: 0.001 };
//! let operations = (WORKLOADS[0].run)(load);
//! assert!(operations > 0);
//! ```
//!
//! A workload that finds a wrong result panics.

#[cfg(feature = "applications")]
mod applications;
mod block;
mod catalog;
mod command;
mod generated;
#[cfg(feature = "held-out")]
mod held_out;
mod load;
mod memory;
mod process;
mod random;
mod seeded;
mod synthetic;
mod timed;

pub use catalog::{Group, Threads, WORKLOADS, Workload};
pub use command::main;
pub use generated::{Plan, ROUNDS};
pub use load::{AROUND_EACH_THREAD, Load, available_cpus};
pub use memory::{MEMORY_CASES, MemoryCase};
pub use timed::Timed;
