//! Makes the mistake that its argument names, for `ci/checkers.sh`.

use std::alloc::{Layout, alloc, dealloc, realloc};
use std::hint::black_box;

#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

unsafe extern "C" {
    fn calloc(count: usize, size: usize) -> *mut u8;
    #[link_name = "realloc"]
    fn realloc_in_c(block: *mut u8, size: usize) -> *mut u8;
    fn free(block: *mut u8);
}

fn main() {
    let layout = |size| Layout::from_size_align(size, 1).unwrap();
    let mistake = std::env::args().nth(1).unwrap();
    // SAFETY: none, except for `none` and `leak`.
    unsafe {
        // Both sizes are in one size class, and the block is smaller than that.
        let block = black_box(realloc(alloc(layout(34)), layout(34), 37));
        block.write_bytes(1, 37);
        match mistake.as_str() {
            "double-free" => dealloc(black_box(block), layout(37)),
            "overflow" => black_box(block).add(37).write_volatile(1),
            "leak" => (0..1000).for_each(|_| _ = black_box(alloc(layout(100)))),
            _ => {}
        }
        free(black_box(realloc_in_c(black_box(calloc(1, 5)), 300)));
        dealloc(black_box(block), layout(37));
        if mistake == "use-after-free" {
            black_box(black_box(block).read_volatile());
        }
    }
    println!("bypass: {}", coreheap::settings().bypass);
}
