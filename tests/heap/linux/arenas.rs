//! A CPU's blocks come from its arena and go back there, whatever the CPUs' ids are.

use std::collections::BTreeSet;

use coreheap::{heap_count, heap_of, purge, stats};

use crate::support::block::{Block, build, check_and_free, mixed_size};
use crate::support::child::{Child, skip_unless};
use crate::support::churn::Exchange;
use crate::support::linux::measure::{cpu_count, thread_count};
use crate::support::linux::{cpus, fake};
use crate::support::runner::Case;
use crate::support::setup::{
    CPUS_16, CPUS_256, DEFAULT, MATRIX, NO_CACHE_TWO_ARENAS, PORTABLE_CPUS_16, PORTABLE_CPUS_256,
    PORTABLE_TWO_ARENAS, TWO_ARENAS,
};
use crate::support::{KIB, MIB, on_threads};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [there_is_one_for_two_cpus, each_cpu_uses_its_own, every_count_works],
        MATRIX => [each_cpu_uses_its_own, one_thread_makes_one_arena_and_no_thread],
        [DEFAULT, TWO_ARENAS, PORTABLE_TWO_ARENAS, NO_CACHE_TWO_ARENAS, CPUS_16, PORTABLE_CPUS_256] => [blocks_go_home],
        [CPUS_256, PORTABLE_CPUS_256] => [sparse_ids_spread],
        [CPUS_16, PORTABLE_CPUS_16] => [sparse_ids_spread, a_huge_id_works, threads_without_an_id_spread],
        [TWO_ARENAS, PORTABLE_TWO_ARENAS] => [affinity_may_widen],
    ]
}

fn there_is_one_for_two_cpus() {
    assert_eq!(heap_count(), cpu_count().div_ceil(2).min(128));
}

fn arena_of_cpu(cpu: usize) -> usize {
    let is_set = std::env::var_os("HEAP_COUNT").is_some();
    if is_set { cpu * heap_count() / cpu_count() } else { cpu / 2 }
}

fn arena_of_a_new_block() -> usize {
    heap_of(Block::new(MIB).start()).unwrap()
}

fn each_cpu_uses_its_own() {
    let is_usual = heap_count() == 1 || super::nodes::fits(0..cpu_count(), arena_of_cpu);
    skip_unless(is_usual, "NUMA nodes that fit the usual rule");
    for number in 0..cpus::count() {
        let cpu = cpus::move_to(number);
        // A cache may hold blocks of any arena.
        purge();
        for block in [48, 3000, 20 * KIB, MIB, 40 * MIB].map(Block::new) {
            assert_eq!(heap_of(block.start()), Some(arena_of_cpu(cpu)), "{} bytes", block.size());
        }
    }
}

fn every_count_works() {
    fn free_on_the_next_cpu() {
        assert_eq!(heap_count().to_string(), std::env::var("HEAP_COUNT").unwrap());
        let (count, before, mut held) = (cpus::count(), stats().allocated, Vec::new());
        for number in (0..count).chain([0]) {
            let cpu = cpus::move_to(number);
            check_and_free(held);
            purge();
            held = build(256 * KIB, mixed_size, 0);
            assert!(held.iter().all(|block| heap_of(block.as_ptr()) == Some(arena_of_cpu(cpu))));
        }
        check_and_free(held);
        assert_eq!(stats().allocated, before);
    }
    // For the other counts, see `nodes`.
    let is_usual = |&count: &usize| {
        count == 1 || super::nodes::fits(0..cpu_count(), |cpu| cpu * count / cpu_count())
    };
    for count in (1..=128).filter(is_usual) {
        Child::new(free_on_the_next_cpu).env("HEAP_COUNT", count.to_string()).output();
    }
}

fn one_thread_makes_one_arena_and_no_thread() {
    let in_use = || stats().arenas().filter(|arena| arena.committed != 0).count();
    // Rust's runtime has allocated already, on whichever CPU the process began.
    let home = stats().arenas().find(|arena| arena.used != 0).unwrap();
    (0..cpus::count()).find(|&number| home.cpu_ids.contains(&cpus::move_to(number))).unwrap();
    skip_unless(in_use() == 1, "a start without migration");
    let data = build(32 * MIB, mixed_size, 0);
    assert!(data.iter().all(|block| heap_of(block.as_ptr()) == Some(home.index)));
    assert_eq!((in_use(), thread_count()), (1, 1));
    check_and_free(data);
}

fn blocks_go_home() {
    let [home, away] = [cpus::count() - 1, 0].map(|number| arena_of_cpu(cpus::move_to(number)));
    skip_unless(home != away, "CPUs of two arenas");
    let used = || {
        purge();
        stats().arenas().nth(home).unwrap().used
    };
    cpus::move_to(cpus::count() - 1);
    let before = used();
    let data = build(16 * MIB, mixed_size, 0);
    assert!(used() >= before + 16 * MIB);
    cpus::move_to(0);
    check_and_free(data);
    assert_eq!(used(), before);
}

/// Works on a thread for each id, and returns the arenas that they get.
fn arenas_for(ids: &[i32]) -> BTreeSet<usize> {
    let (exchange, all_alive) = (Exchange::new(), std::sync::Barrier::new(ids.len()));
    let work = |index| {
        fake::CPU.set(Some(ids[index]));
        exchange.mix(index, 3000);
        // An arena with much free memory would serve the others' next blocks.
        if all_alive.wait().is_leader() {
            purge();
        }
        all_alive.wait();
        let block = Block::new(MIB);
        all_alive.wait();
        heap_of(block.start()).unwrap()
    };
    let arenas = BTreeSet::from_iter(on_threads(ids.len(), work));
    assert!(arenas.iter().all(|&arena| arena < heap_count()));
    arenas
}

/// With 16 CPUs, two of these lie beyond the number that the system reports.
fn sparse_ids_spread() {
    let arenas = arenas_for(&[0, 8, 16, 24]);
    assert!(arenas.len() >= if cpu_count() > 24 { 4 } else { 3 }, "{arenas:?}");
}

fn a_huge_id_works() {
    assert!(arenas_for(&[0, 4095, 4096, 100_000, i32::MAX]).len() > 1);
}

fn threads_without_an_id_spread() {
    let arenas = arenas_for(&[-1; 32]);
    assert!(arenas.len() >= heap_count() / 2, "{arenas:?}");
}

fn affinity_may_widen() {
    fn visit_the_other_cpu() {
        let first = arena_of_a_new_block();
        cpus::pin_to_id(0, std::env::var("CASE_OTHER_CPU").unwrap().parse().unwrap());
        Exchange::new().mix(0, 3000);
        assert_eq!((heap_count(), first, arena_of_a_new_block()), (2, 0, 1));
    }
    let [other, first] = [cpus::count() - 1, 0].map(cpus::move_to);
    skip_unless(arena_of_cpu(first) != arena_of_cpu(other), "CPUs of two arenas");
    // The child inherits this thread's one CPU.
    Child::new(visit_the_other_cpu)
        .same_settings()
        .env("CASE_OTHER_CPU", other.to_string())
        .output();
}
