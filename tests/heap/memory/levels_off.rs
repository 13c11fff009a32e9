//! Under steady work, address space, page tables and RSS stop growing.

use std::sync::Mutex;

use fastrand::Rng;

use crate::support::block::Block;
use crate::support::child::skip_unless;
use crate::support::linux::fake;
use crate::support::linux::measure::{address_space, at_most, page_tables, rss};
use crate::support::runner::Case;
use crate::support::setup::{DEFAULT, TWO_ARENAS};
use crate::support::{KIB, MIB, move_to_cpu, on_threads, scaled};

// The benchmarks use the parts that these cases do not.
#[allow(dead_code)]
#[path = "../../../benches/compare/workloads/src/generated/mod.rs"]
mod generated;
#[allow(dead_code)]
#[path = "../../../benches/compare/workloads/src/random.rs"]
mod random;

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [seed::<0>, seed::<1>, seed::<2>, seed::<3>, seed::<4>, seed::<5>, seed::<6>, seed::<7>],
        [TWO_ARENAS] => [seed::<8>, seed::<13>, seed::<15>, seed::<17>, seed::<25>, seed::<27>],
        [DEFAULT] => [long_lived_blocks_among_rare_large_ones],
        [DEFAULT, TWO_ARENAS] => [
            threads_replace_blocks_of_all_sizes::<2, 150, 24>,
            threads_replace_blocks_of_all_sizes::<4, 500, 6>,
        ],
    ]
}

/// A name, how to read it, and how much it may rise by chance.
type Figure = (&'static str, fn() -> usize, usize);

const FIGURES: [Figure; 3] = [
    ("address space", address_space, 128 * MIB),
    ("page tables", page_tables, 512 * KIB),
    // A heap that grows may keep this much.
    ("RSS", rss, 32 * MIB),
];

fn sample() -> [usize; FIGURES.len()] {
    FIGURES.map(|(_, read, _)| read())
}

/// A figure that rises steadily is twice as high in the second half as in the first.
fn assert_level(samples: &[[usize; FIGURES.len()]]) {
    let (first, second) = samples.split_at(samples.len() / 2);
    for (index, (name, _, slack)) in FIGURES.into_iter().enumerate() {
        let [early, late] =
            [first, second].map(|half| half.iter().map(|sample| sample[index]).max().unwrap());
        at_most(&format!("{name} in the second half"), late, early + early / 3 + slack);
    }
}

/// A generated workload, for several times as long as the benchmarks run it.
fn seed<const SEED: usize>() {
    skip_unless(usize::BITS > 32, "64 bits");
    let (plan, rounds) = (generated::Plan::new(SEED), scaled(6 * generated::ROUNDS));
    println!("{plan}");
    let mut samples = Vec::with_capacity(rounds);
    generated::run::<generated::Untimed>(&plan, |done| {
        samples.push(sample());
        done < rounds
    });
    assert_level(&samples);
}

fn threads_replace_blocks_of_all_sizes<
    const THREADS: usize,
    const SLOTS: usize,
    const MOST_MIB: usize,
>() {
    skip_unless(usize::BITS > 32, "64 bits");
    let (slots, before) = ([const { Mutex::new(None) }; SLOTS], address_space());
    let mut most_live = 0;
    let round = |round| {
        on_threads(THREADS, |index| {
            move_to_cpu(index);
            let mut random = Rng::with_seed((round * THREADS + index) as u64);
            for _ in 0..8000 / THREADS {
                let most = (MOST_MIB * MIB) >> random.u32(..14);
                let mut block = Block::new(random.usize(1..most));
                block.write(0, 1, 7);
                let old = slots[random.usize(..SLOTS)].lock().unwrap().replace(block);
                assert!(old.is_none_or(|old| old.holds(0, 1, 7)));
            }
        });
        let size =
            |slot: &Mutex<Option<Block>>| slot.lock().unwrap().as_ref().map_or(0, Block::size);
        most_live = slots.iter().map(size).sum::<usize>().max(most_live);
        sample()
    };
    let samples: Vec<_> = (0..scaled(72)).map(round).collect();
    assert_level(&samples);
    // glibc reserves 64 MiB for each thread in which Rust's runtime calls it.
    let limit = 6 * most_live + THREADS * 64 * MIB;
    at_most("address space", address_space().saturating_sub(before), limit);
}

/// A mostly idle server: decay keeps turning the gaps between its spans into clean runs.
fn long_lived_blocks_among_rare_large_ones() {
    skip_unless(usize::BITS > 32, "64 bits");
    let (mut random, before) = (Rng::with_seed(0), address_space());
    let mut slots: Vec<_> = (0..40_000).map(|_| None).collect();
    for _ in 0..scaled(3000) {
        fake::advance_clock(50);
        for _ in 0..2000 {
            // The later a slot, the longer its blocks live.
            let slot = random.usize(..slots.len()).min(random.usize(..slots.len()));
            let most = match random.u32(..10_000) {
                0 => 24 * MIB,
                1..200 => 128 * KIB,
                _ => 2 * KIB,
            };
            slots[slot] = Some(Block::new(random.usize(1..most)));
        }
    }
    let live: usize = slots.iter().flatten().map(Block::size).sum();
    at_most("address space", address_space() - before, 2 * live + 200 * MIB);
}
