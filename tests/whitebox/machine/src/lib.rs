//! The fake machine of all tests but loom's: its CPUs, clock and page size are a test's to choose.
//!
//! The white-box build of the allocator has this crate under the name `libc`, so its system layer
//! runs unchanged. `tests/heap` runs the real build, and defines libc's symbols to reach the same
//! CPUs and clock. Until a test says otherwise, every call goes to the real system. Nothing here
//! allocates.
#![cfg(target_os = "linux")]
#![allow(missing_docs, clippy::missing_safety_doc, reason = "the contracts are libc's")]

pub mod fake_clock;
pub mod fake_cpus;
pub mod fake_pages;

pub use fake_clock::{clock_gettime, poll, pthread_create};
pub use fake_cpus::{sched_getcpu, sysconf};
pub use fake_pages::{getauxval, madvise, mincore, mmap, mremap, munmap};
pub use libc::*;
