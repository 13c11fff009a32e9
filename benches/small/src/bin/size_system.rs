//! The small program, on the C library's allocator.

fn main() {
    coreheap_small::programs::small_program();
}
