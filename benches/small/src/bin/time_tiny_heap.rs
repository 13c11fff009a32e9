//! The workloads, on `TinyHeap`.

#[global_allocator]
static ALLOC: coreheap::TinyHeap = coreheap::TinyHeap::new();

fn main() {
    coreheap_small::programs::time_workload();
}
