//! What the tiny heap and its peers are timed on, natively and in WebAssembly.
//!
//! Each workload uses the global allocator, frees all that it allocates, and returns a checksum
//! that depends on the seed alone.

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error, realloc};
use std::collections::BTreeMap;
use std::hint::black_box;
use std::ops::RangeInclusive;

use fastrand::Rng;

/// A name, and a function of a seed.
pub type Workload = (&'static str, fn(u64) -> u32);

/// Each returns a checksum of what it wrote and read back.
pub const WORKLOADS: [Workload; 6] = [
    ("random actions", |seed| random_actions(seed, 0, 100..=1000, 100..=10_000)),
    ("random actions, 10,000 live", |seed| random_actions(seed, 10_000, 100..=1000, 100..=10_000)),
    ("random actions, small", |seed| random_actions(seed, 20_000, 1..=128, 1..=256)),
    ("build and drop", build_and_drop),
    ("map of strings", map_of_strings),
    ("growing vectors", growing_vectors),
];

fn checked(block: *mut u8, layout: Layout) -> (*mut u8, Layout) {
    if block.is_null() {
        handle_alloc_error(layout);
    }
    (block, layout)
}

/// Allocates `start` blocks, and then allocates, frees or reallocates with equal odds. The first
/// workload has the sizes, alignments and count of talc's own WebAssembly benchmark.
fn random_actions(
    seed: u64,
    start: usize,
    sizes: RangeInclusive<u32>,
    new_sizes: RangeInclusive<u32>,
) -> u32 {
    let mut rng = Rng::with_seed(seed);
    let mut live: Vec<(*mut u8, Layout)> = Vec::with_capacity(start + 2000);
    for step in 0..start + 100_000 {
        let action = if step < start || live.is_empty() { 0 } else { rng.u32(0..3) };
        // SAFETY: no size is 0, and each live block is kept with its layout.
        unsafe {
            if action == 0 {
                // Three in four are aligned to 8, three in four of the rest to 16, and so on.
                let align = 8 << (rng.u16(..).trailing_zeros() / 2);
                let layout = Layout::from_size_align_unchecked(rng.u32(sizes.clone()) as _, align);
                live.push(checked(alloc(layout), layout));
                continue;
            }
            let index = rng.u32(0..live.len() as u32) as usize;
            let (block, layout) = live[index];
            if action == 1 {
                dealloc(block, layout);
                live.swap_remove(index);
            } else {
                let size = rng.u32(new_sizes.clone()) as usize;
                let resized = Layout::from_size_align_unchecked(size, layout.align());
                live[index] = checked(realloc(block, layout, size), resized);
            }
        }
    }
    // SAFETY: each live block is kept with its layout.
    live.iter().for_each(|&(block, layout)| unsafe { dealloc(block, layout) });
    live.iter().map(|(_, layout)| layout.size() as u32).sum()
}

/// Allocates 10,000 small blocks and frees them in order, ten times.
fn build_and_drop(seed: u64) -> u32 {
    let mut rng = Rng::with_seed(seed);
    let mut build = || {
        let blocks: Vec<Vec<u8>> =
            (0..10_000).map(|_| Vec::with_capacity(rng.u32(1..=96) as usize)).collect();
        black_box(&blocks).iter().map(|block| block.capacity() as u32).sum::<u32>()
    };
    (0..10).map(|_| build()).sum()
}

/// Inserts into, appends to and removes from a map of formatted strings.
fn map_of_strings(seed: u64) -> u32 {
    let mut rng = Rng::with_seed(seed);
    let mut map: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for step in 0..30_000 {
        let key = format!("key-{}", rng.u32(0..4000));
        if rng.u32(0..5) == 0 {
            map.remove(&key);
        } else {
            map.entry(key).or_default().push(format!("value {step} of {}", rng.u64(..)));
        }
    }
    map.values().flatten().map(|value| value.len() as u32).sum()
}

/// Appends to 200 vectors in turn, and drops each at a length of its own, up to 256 KiB.
fn growing_vectors(seed: u64) -> u32 {
    let mut rng = Rng::with_seed(seed);
    let mut vectors = vec![(Vec::<u8>::new(), 0); 200];
    for _ in 0..100_000 {
        let (vector, limit) = &mut vectors[rng.u32(0..200) as usize];
        if vector.len() >= *limit {
            (*vector, *limit) = (Vec::new(), 1 << rng.u32(6..=18));
        }
        vector.resize(vector.len() + rng.u32(1..=*limit as u32 / 32) as usize, 1);
    }
    vectors.iter().map(|(vector, _)| vector.len() as u32).sum()
}
