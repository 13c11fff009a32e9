//! Free memory goes back to the system, with no tuning.

use std::sync::Barrier;

use fastrand::Rng;

use crate::support::block::{Block, Data, build, check_and_free, datum, mixed_size, small_size};
use crate::support::linux::measure::{Baseline, at_most, page_size, pages_under, thread_count};
use crate::support::linux::{fake, threads::add_idle_thread};
use crate::support::runner::Case;
use crate::support::setup::{DEFAULT, PORTABLE_CPUS_16};
use crate::support::{GIB, MIB, move_to_cpu, on_threads, scaled};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT, PORTABLE_CPUS_16] => [when_threads_go_idle, at_once_on_purge],
        [PORTABLE_CPUS_16] => [records_too_where_arenas_were_interleaved],
        [DEFAULT] => [
            after_the_third_spike,
            in_one_thread_freed_in_order,
            in_one_thread_freed_shuffled,
            in_one_thread_small_blocks_shuffled,
            in_one_thread_that_moves_as_it_frees,
            in_one_thread_in_the_first_slow_paths_after_reuse,
            around_survivors_when_idle,
            around_survivors_on_purge,
            in_one_thread_whose_small_requests_then_miss::<70>,
            in_one_thread_whose_small_requests_then_miss::<110>,
            in_one_thread_whose_loop_ended_long_ago,
            while_the_sizes_in_a_cache_drift::<48, 160>,
            while_the_sizes_in_a_cache_drift::<96, 120>,
        ],
    ]
}

/// Calls `measure` while 8 threads, which have had 1 GiB and freed it, are blocked.
fn after_a_spike(measure: fn(Baseline)) {
    const THREADS: usize = 8;
    let (baseline, step) = (Baseline::now(), Barrier::new(THREADS));
    on_threads(THREADS, |index| {
        let data = build(scaled(GIB / THREADS), mixed_size, index);
        if step.wait().is_leader() {
            assert!(baseline.growth() >= scaled(GIB));
        }
        step.wait();
        check_and_free(data);
        if step.wait().is_leader() {
            measure(baseline);
        }
        step.wait();
    });
}

pub fn when_threads_go_idle() {
    after_a_spike(|baseline| baseline.falls_to(scaled(16 * MIB)));
}

fn at_once_on_purge() {
    after_a_spike(|baseline| {
        coreheap::purge();
        at_most("RSS", baseline.growth(), scaled(16 * MIB));
    });
}

/// Each CPU takes over the pages that the last one freed, so neighbouring segments get different owners.
fn records_too_where_arenas_were_interleaved() {
    let (baseline, mut random) = (Baseline::now(), Rng::with_seed(0));
    let mut parts: Vec<_> = (0..1000).map(|seed| build(MIB / 2, mixed_size, seed)).collect();
    for seed in 0..parts.len() {
        check_and_free(parts.swap_remove(random.usize(..parts.len())));
        let on_another_cpu = std::thread::spawn(move || build(MIB / 2, mixed_size, seed));
        parts.push(on_another_cpu.join().unwrap());
    }
    drop(parts);
    coreheap::purge();
    at_most("RSS", baseline.growth(), 3 * MIB);
}

fn after_the_third_spike() {
    add_idle_thread();
    let baseline = Baseline::now();
    (0..3).for_each(|seed| check_and_free(build(scaled(512 * MIB), small_size, seed)));
    baseline.falls_to(scaled(16 * MIB));
}

fn in_one_thread(size: fn(&mut Rng) -> usize, arrange: fn(&mut Data), most_mib: usize) {
    // A thread that moves has a case of its own.
    move_to_cpu(0);
    let baseline = Baseline::now();
    let mut data = build(scaled(GIB), size, 0);
    arrange(&mut data);
    check_and_free(data);
    at_most("RSS", baseline.growth(), scaled(most_mib * MIB));
    assert_eq!(thread_count(), 1);
}

fn shuffle(data: &mut Data) {
    Rng::with_seed(1).shuffle(data);
}

/// The aim is 80 MiB. It is 70 to 74 on a quiet machine, and has reached 83 on a busy one.
pub fn in_one_thread_freed_in_order() {
    in_one_thread(mixed_size, |_| {}, 96);
}

/// The aim is 160 MiB. It is 126 to 145 on a quiet machine, and has reached 170 on a busy one.
fn in_one_thread_freed_shuffled() {
    in_one_thread(mixed_size, shuffle, 200);
}

fn in_one_thread_small_blocks_shuffled() {
    in_one_thread(small_size, shuffle, 160);
}

/// Each block that stays in a cache keeps a page: in the one that was left, and in the new one.
fn in_one_thread_that_moves_as_it_frees() {
    for blocks_after_the_move in [750_000, 7000] {
        coreheap::purge();
        move_to_cpu(0);
        let baseline = Baseline::now();
        let mut data = build(scaled(256 * MIB), small_size, 0);
        shuffle(&mut data);
        check_and_free(data.drain(blocks_after_the_move..));
        move_to_cpu(1);
        check_and_free(data);
        at_most("RSS", baseline.growth(), scaled(160 * MIB));
    }
}

fn in_one_thread_in_the_first_slow_paths_after_reuse() {
    move_to_cpu(0);
    fake::advance_clock(0);
    let baseline = Baseline::now();
    (0..6).for_each(|seed| check_and_free(build(scaled(100 * MIB), mixed_size, seed)));
    fake::advance_clock(3000);
    // No cache holds these. Each call does a bounded step, which is short where it splits huge pages.
    (0..scaled(16)).for_each(|_| drop(Block::new(MIB)));
    at_most("RSS", baseline.growth(), scaled(32 * MIB));
    assert_eq!(thread_count(), 1);
}

/// Frees all but one in 500 of 512 MiB of small blocks. Returns those, and the limit on RSS.
fn survivors() -> (Data, usize) {
    // A list of their own: `collect` would reuse the large one.
    let mut kept = Vec::new();
    kept.extend(build(scaled(512 * MIB), small_size, 0).into_iter().step_by(500));
    let pages = pages_under(kept.iter().map(|block| (block.as_ptr(), block.len())));
    let limit = pages + pages / 2 + scaled(16 * MIB);
    (kept, if page_size() == 4096 { limit.min(scaled(32 * MIB)) } else { limit })
}

fn around_survivors_when_idle() {
    add_idle_thread();
    let baseline = Baseline::now();
    let (kept, limit) = survivors();
    baseline.falls_to(limit);
    check_and_free(kept);
}

fn around_survivors_on_purge() {
    let baseline = Baseline::now();
    let (kept, limit) = survivors();
    coreheap::purge();
    at_most("RSS", baseline.growth(), limit);
    check_and_free(kept);
}

/// Hits read no clock, so the memory stays for as long as the cache serves every request.
fn in_one_thread_whose_small_requests_then_miss<const BUFFER_MIB: usize>() {
    fake::advance_clock(0);
    let baseline = Baseline::now();
    (0..4).for_each(|_| Block::new(scaled(BUFFER_MIB * MIB)).touch_pages());
    fake::advance_clock(3000);
    (0..scaled(50)).for_each(|_| check_and_free([48, 700, 3000].map(datum)));
    at_most("RSS", baseline.growth(), scaled(32 * MIB));
}

fn in_one_thread_whose_loop_ended_long_ago() {
    move_to_cpu(0);
    let baseline = Baseline::now();
    (0..3).for_each(|seed| check_and_free(build(scaled(150 * MIB), mixed_size, seed)));
    let data = build(scaled(400 * MIB), mixed_size, 0);
    fake::advance_clock(2000);
    check_and_free(data);
    // As for `in_one_thread_freed_in_order`.
    at_most("RSS", baseline.growth(), scaled(96 * MIB));
}

/// Entries are evicted at random, so a few of each earlier size stay scattered over their pages.
fn while_the_sizes_in_a_cache_drift<const LIVE_MIB: usize, const FIRST_SIZE: usize>() {
    add_idle_thread();
    let (capacity, mut random) = (scaled(LIVE_MIB * MIB), Rng::with_seed(0));
    let mut entries: Data = vec![Box::default(); capacity / FIRST_SIZE];
    entries.clear();
    let (baseline, mut held) = (Baseline::now(), 0);
    for least in std::iter::successors(Some(FIRST_SIZE), |size| Some(size * 7 / 4)).take(7) {
        for _ in 0..capacity / (least + least / 4) {
            let len = random.usize(least..least + least / 2);
            held += len;
            while held > capacity {
                let evicted = entries.swap_remove(random.usize(..entries.len()));
                held -= evicted.len();
                check_and_free([evicted]);
            }
            entries.push(datum(len));
        }
    }
    at_most("RSS", baseline.growth(), capacity / 2 * 7);
}
