//! A program that evicts while there is pressure stays under its hard limit, and one that does not
//! is told why its request failed.
#![cfg(not(feature = "tiny"))]

mod stats_support;

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use coreheap::{committed, is_under_pressure, settings, stats};
use stats_support::in_child;

#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

const MIB: usize = 1 << 20;
const HARD_LIMIT: usize = 128 * MIB;
const SOFT_LIMIT: usize = HARD_LIMIT / 8 * 7;

#[derive(Clone, Copy, Debug)]
enum Victim {
    Oldest,
    Any,
}

/// Puts six times `room` through a cache, in values that drift from 400 to 6,000 bytes. Returns the
/// least that all caches together held under pressure.
fn run_cache(victim: Victim, room: usize, seed: u64) -> usize {
    static HELD: AtomicUsize = AtomicUsize::new(0);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut values = VecDeque::<Vec<u8>>::with_capacity(room / 400);
    let (mut passed, mut least) = (0, usize::MAX);
    while passed < 6 * room {
        let typical = 400 + passed / (6 * room / 5600);
        let value = vec![1; random.usize(typical * 7 / 8..typical * 9 / 8)];
        passed += value.len();
        HELD.fetch_add(value.len(), Relaxed);
        values.push_back(value);
        while is_under_pressure() && !values.is_empty() {
            let index = if let Victim::Any = victim { random.usize(..values.len()) } else { 0 };
            let len = values.swap_remove_front(index).unwrap().len();
            least = least.min(HELD.fetch_sub(len, Relaxed) - len);
        }
    }
    HELD.fetch_sub(values.into_iter().map(|value| value.len()).sum(), Relaxed);
    least
}

fn a_cache_survives(victim: Victim, workers: usize) {
    let stderr = in_child(&[("COREHEAP_HARD_LIMIT", "128M")], || {
        assert_eq!(settings().limit, Some(SOFT_LIMIT));
        let least: usize = thread::scope(|scope| {
            let start = |seed| scope.spawn(move || run_cache(victim, SOFT_LIMIT / workers, seed));
            let threads: Vec<_> = (0..workers as u64).map(start).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).min().unwrap()
        });
        eprintln!("{victim:?}, {workers} workers: at least {} MiB", least / MIB);
        assert_eq!(stats().refused, 0);
        assert!((SOFT_LIMIT / 4..SOFT_LIMIT).contains(&least));
        assert!(!is_under_pressure(), "the cache is gone");
    });
    print!("{stderr}");
    assert!(!stderr.contains("coreheap:"));
}

#[test]
fn a_cache_that_evicts_its_oldest_values_survives() {
    a_cache_survives(Victim::Oldest, 1);
}

#[test]
fn a_cache_that_evicts_at_random_survives() {
    a_cache_survives(Victim::Any, 1);
}

#[test]
fn two_caches_that_evict_at_random_survive() {
    a_cache_survives(Victim::Any, 2);
}

#[test]
fn pressure_is_on_only_while_live_blocks_pass_the_soft_limit() {
    in_child(&[("COREHEAP_LIMIT", "64M"), ("COREHEAP_DECAY", "never")], || {
        let blocks = |count| black_box(Vec::from_iter((0..count).map(|_| vec![1u8; MIB])));
        let first = blocks(48);
        assert!(!is_under_pressure() && (48 * MIB..64 * MIB).contains(&committed()));
        let second = blocks(32);
        assert!(is_under_pressure() && committed() >= 80 * MIB);
        drop(second);
        assert!(!is_under_pressure());
        coreheap::set_limit(Some(32 * MIB));
        assert!(is_under_pressure());
        coreheap::set_limit(None);
        assert!(!is_under_pressure());
        drop(first);
    });
}

#[test]
fn only_the_first_refusal_is_reported_and_all_are_counted() {
    let stderr = in_child(&[("COREHEAP_HARD_LIMIT", "32M"), ("COREHEAP_STATS", "on")], || {
        for refused in 1..=3 {
            assert!(black_box(Vec::<u8>::new().try_reserve(black_box(40 * MIB))).is_err());
            assert_eq!(stats().refused, refused);
        }
    });
    let lines: Vec<_> = stderr.lines().filter(|line| line.starts_with("coreheap:")).collect();
    assert!(lines[0].contains("the hard limit of 32MiB has refused a request"), "{stderr}");
    assert!(lines[1].ends_with("at its hard limit") && stderr.contains("\nrefused "), "{stderr}");
    assert!(lines[2..].iter().all(|line| line.ends_with("at exit")), "{stderr}");
}
