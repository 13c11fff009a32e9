//! With `COREHEAP_BYPASS=on` every block is the system's, and keeps the allocator's contract.
#![cfg(not(feature = "tiny"))]

mod stats_support;

use std::alloc::{Layout, alloc_zeroed, dealloc, realloc};
use std::hint::black_box;
use std::slice;

use stats_support::in_child;

#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

#[test]
fn blocks_are_the_systems_and_stay_aligned_and_intact() {
    let stderr = in_child(&[("COREHEAP_BYPASS", " On")], || {
        assert!(coreheap::settings().to_string().ends_with(" COREHEAP_BYPASS=on"));
        for align in [1, 8, 16, 64, 4096, 1 << 20] {
            let layout = |size| Layout::from_size_align(size, align).unwrap();
            let (mut size, mut byte) = (300, 0);
            // SAFETY: the block always has `size` bytes, and all of them are written.
            unsafe {
                let mut block = black_box(alloc_zeroed(layout(size)));
                for new_size in [301, 1, 7, 25, 32, 5000, 3 << 20, 40] {
                    block = black_box(realloc(block, layout(size), new_size));
                    assert_eq!((block.addr() % align, coreheap::heap_of(block)), (0, None));
                    let kept = slice::from_raw_parts(block, size.min(new_size));
                    assert!(kept.iter().all(|&kept| kept == byte));
                    (size, byte) = (new_size, byte + 1);
                    block.write_bytes(byte, size);
                }
                dealloc(block, layout(size));
            }
        }
        // Half of a 32-bit address space may well be free, but not twice.
        let is_refused = |it: &mut Vec<u8>| black_box(it).try_reserve(isize::MAX as usize).is_err();
        assert!([Vec::new(), Vec::new()].iter_mut().any(is_refused));
    });
    assert_eq!(stderr, "");
}
