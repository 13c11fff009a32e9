//! The small program, on `TinyHeap`.

#[global_allocator]
static ALLOC: coreheap::TinyHeap = coreheap::TinyHeap::new();

fn main() {
    coreheap_small::programs::small_program();
}
