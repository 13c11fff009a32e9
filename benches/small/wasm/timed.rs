//! The workloads, by number.

use coreheap_small::workloads::WORKLOADS;

#[unsafe(no_mangle)]
pub extern "C" fn workload_count() -> usize {
    WORKLOADS.len()
}

/// One byte of a workload's name, or 0 past its end.
#[unsafe(no_mangle)]
pub extern "C" fn workload_name(workload: usize, index: usize) -> u8 {
    WORKLOADS[workload].0.as_bytes().get(index).copied().unwrap_or(0)
}

#[unsafe(no_mangle)]
pub extern "C" fn run_workload(workload: usize, seed: u32) -> u32 {
    WORKLOADS[workload].1(seed.into())
}
