//! The small program, on `CoreHeap` with the feature `tiny`.

#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

fn main() {
    coreheap_small::programs::small_program();
}
