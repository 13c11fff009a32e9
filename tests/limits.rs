//! The soft limit holds and fails no request, the hard limit fails requests and nothing else, and
//! the statistics say what could go back.
#![cfg(not(feature = "tiny"))]

mod stats_support;

use std::hint::black_box;
use std::thread;

use coreheap::{purge, set_hard_limit, set_limit, stats};
use stats_support::in_child;

#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const SIZES: [usize; 6] = [48, 1000, 20 * KIB, 200 * KIB, 3 * MIB, 20 * MIB];

/// Runs `body` with this variable, on each fast path, with and without the background thread.
fn in_each_mode(variable: (&str, &str), body: fn()) {
    for mode in [("HEAP_COUNT", "2"), ("COREHEAP_RSEQ", "off"), ("COREHEAP_BACKGROUND", "off")] {
        let stderr = in_child(&[variable, mode], body);
        let is_refusal = |line: &str| line.contains("has refused a request");
        assert!(stderr.lines().count() <= 1 && stderr.lines().all(is_refusal), "{stderr}");
    }
}

fn try_block(size: usize) -> Option<Vec<u8>> {
    let mut block = Vec::new();
    block.try_reserve_exact(size).ok()?;
    block.resize(size, 7);
    Some(black_box(block))
}

/// A cache of this many bytes on two threads, which evicts at random while its values change size.
fn drifting_cache(bytes: usize) -> [Vec<Vec<u8>>; 2] {
    let work = move |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut values, mut held) = (Vec::<Vec<u8>>::new(), 0);
        for size in [6 * KIB, 24 * KIB, 9 * KIB, 96 * KIB, 12 * KIB] {
            for _ in 0..bytes / size {
                values.push(try_block(random.usize(size / 2..size * 3 / 2)).unwrap());
                held += values.last().unwrap().len();
                while held > bytes / 2 {
                    held -= values.swap_remove(random.usize(..values.len())).len();
                }
            }
        }
        values
    };
    [1, 2].map(|seed| thread::spawn(move || work(seed))).map(|worker| worker.join().unwrap())
}

#[test]
fn the_soft_limit_fails_no_request_and_does_not_thrash_under_the_live_data() {
    in_each_mode(("COREHEAP_LIMIT", "16M"), || {
        let _cache = drifting_cache(64 * MIB);
        // The cache has written five times its size. Nothing should have gone back twice.
        assert!(stats().returned < 5 * 64 * MIB, "{}", stats());
        assert!(SIZES.map(try_block).iter().all(Option::is_some));
    });
}

#[test]
fn lowering_the_limit_of_an_idle_heap_gives_memory_back_at_once() {
    in_child(&[("COREHEAP_DECAY", "never"), ("COREHEAP_LIMIT", "off")], || {
        drop((0..1000).map(|_| try_block(64 * KIB)).collect::<Vec<_>>());
        assert!(stats().committed > 60 * MIB);
        set_limit(Some(16 * MIB));
        assert!(stats().committed <= 16 * MIB);
    });
}

/// Allocates until that fails. `blocks` has room for them all.
fn fill(blocks: &mut Vec<Vec<u8>>, size: usize) {
    let room = blocks.capacity() - blocks.len();
    blocks.extend(std::iter::from_fn(|| try_block(size)).take(room));
}

#[test]
fn at_the_hard_limit_every_size_fails_until_something_is_freed() {
    const LIMIT: usize = 96 * MIB;
    in_each_mode(("COREHEAP_HARD_LIMIT", "96M"), || {
        for size in SIZES {
            let mut blocks = Vec::with_capacity(LIMIT / size.max(64));
            fill(&mut blocks, size);
            let (full, count) = (stats(), blocks.len());
            blocks.truncate(count / 2);
            fill(&mut blocks, size);
            let (refilled, is_intact) =
                (blocks.len(), blocks.iter().all(|block| block[size - 1] == 7));
            // A failing assertion needs memory.
            drop(blocks);
            assert!(full.allocated + size > LIMIT / 8 * 7, "{size}: {full}");
            assert!(is_intact && refilled >= count - count / 50, "{size}: {refilled} of {count}");
        }
        assert!(stats().peak_committed <= LIMIT, "{}", stats());
    });
}

#[test]
fn threads_that_race_for_the_last_pages_do_not_pass_the_hard_limit() {
    in_each_mode(("COREHEAP_HARD_LIMIT", "64M"), || {
        let barrier = std::sync::Barrier::new(4);
        let race = |size: usize| {
            let mut blocks = Vec::with_capacity(64 * MIB / size);
            for _ in 0..10 {
                barrier.wait();
                fill(&mut blocks, size);
                barrier.wait();
                blocks.clear();
            }
            barrier.wait();
        };
        thread::scope(|scope| {
            SIZES[1..5].iter().for_each(|&size| _ = scope.spawn(move || race(size)))
        });
        let most = 64 * MIB;
        assert!((56 * MIB..=most).contains(&stats().peak_committed), "{}", stats());
    });
}

#[test]
fn a_block_that_cannot_grow_past_the_hard_limit_is_intact() {
    in_each_mode(("COREHEAP_HARD_LIMIT", "off"), || {
        for size in SIZES {
            let mut block = try_block(size).unwrap();
            set_hard_limit(Some(48 * MIB));
            assert!(block.try_reserve_exact(48 * MIB).is_err());
            assert!(block.capacity() == size && block.iter().all(|&byte| byte == 7));
            set_hard_limit(None);
            block.try_reserve_exact(48 * MIB).unwrap();
        }
    });
}

#[test]
fn reclaimable_is_what_purge_gives_back_and_returned_counts_it() {
    in_each_mode(("COREHEAP_DECAY", "never"), || {
        let _cache = drifting_cache(64 * MIB);
        let before = stats();
        purge();
        let after = stats();
        let given_back = before.committed - after.committed;
        assert!(given_back > 16 * MIB, "{before}");
        assert!(before.reclaimable.abs_diff(given_back) < given_back / 5, "{before}\n{after}");
        assert_eq!(after.returned - before.returned, given_back);
        assert!(after.reclaimable < MIB, "{after}");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_setters_start_and_end_the_background_thread_of_an_idle_program() {
    use std::time::{Duration, Instant};

    fn wait_until(condition: impl Fn() -> bool) {
        let began = Instant::now();
        while !condition() {
            assert!(began.elapsed().as_secs() < 120, "{}", stats());
            thread::sleep(Duration::from_millis(10));
        }
    }
    in_child(&[("COREHEAP_DECAY", "never"), ("COREHEAP_BACKGROUND", "off")], || {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        drop((0..1000).map(|_| try_block(64 * KIB)).collect::<Vec<_>>());
        coreheap::set_decay(Some(Duration::from_millis(50)));
        coreheap::set_background(coreheap::Switch::On);
        wait_until(|| stats().committed < 8 * MIB);
        assert_eq!(threads(), before + 1);
        coreheap::set_background(coreheap::Switch::Off);
        wait_until(|| threads() == before);
    });
}

#[test]
fn shrinking_is_never_refused() {
    in_each_mode(("COREHEAP_HARD_LIMIT", "96M"), || {
        let mut others = Vec::with_capacity(MIB);
        for (from, to) in
            [(8 * MIB, 100), (8 * MIB, 100_000), (8 * MIB, MIB), (200_000, 20_000), (4000, 1000)]
        {
            let mut block = try_block(from).unwrap();
            block.truncate(to);
            fill(&mut others, to.max(1000));
            fill(&mut others, to);
            block.shrink_to_fit();
            others.clear();
            assert!(block.capacity() == to && block.iter().all(|&byte| byte == 7));
        }
    });
}
