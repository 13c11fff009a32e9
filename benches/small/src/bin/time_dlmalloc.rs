//! The workloads, on the dlmalloc crate.

#[global_allocator]
static ALLOC: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() {
    coreheap_small::programs::time_workload();
}
