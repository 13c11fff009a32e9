//! What is measured of a generated workload.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::allocators::{GLIBC, JEMALLOC, REFERENCE};

pub const PEERS: [&str; 3] = [GLIBC, JEMALLOC, REFERENCE];
/// No call this short is a stall. The peers' calls are timed only where coreheap has a longer one.
pub const SHORT_CALL_MS: f64 = 1.0;

/// One allocator on one seed. Each figure is the least of its runs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Figures {
    pub cpu_ms: f64,
    /// Whether the run gave up early, so that `cpu_ms` is scaled up from a part of the work.
    pub is_estimate: bool,
    pub peak_mib: f64,
    pub faults: u64,
    pub longest_call_ms: Option<f64>,
}

/// The figures of one seed, by allocator.
pub type Row = BTreeMap<String, Figures>;
