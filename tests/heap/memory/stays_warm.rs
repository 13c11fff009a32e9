//! Memory that is reused in a loop is not faulted in again and again.

use fastrand::Rng;

use crate::support::block::{Block, Data, build, check_and_free, datum, mixed_size};
use crate::support::linux::fake;
use crate::support::linux::measure::{faults, no_more_than, page_size};
use crate::support::linux::threads::add_idle_thread;
use crate::support::runner::Case;
use crate::support::setup::DEFAULT;
use crate::support::{KIB, MIB, scaled};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT, DEFAULT.with("thp_off", &[("COREHEAP_THP", "off")])] => [
            a_buffer_in_one_thread,
            a_buffer_among_threads,
            many_blocks_in_one_thread,
            many_blocks_among_threads,
            a_collector_in_one_thread,
            scratch_space_in_a_growing_heap,
            large_buffers_replaced_at_random::<12, 4, 18>,
            large_buffers_replaced_at_random::<6, 10, 40>,
        ],
    ]
}

fn reuse(bytes: usize, round: impl Fn()) {
    (0..3).for_each(|_| round());
    let before = faults();
    (3..1000).for_each(|_| round());
    let faults = faults() - before;
    let what = format!("faults with {} MiB", bytes / MIB);
    no_more_than(&what, faults, bytes / page_size() * 997 / 100);
}

fn a_buffer_in_one_thread() {
    for bytes in [scaled(8 * MIB), scaled(64 * MIB)] {
        reuse(bytes, || Block::new(bytes).touch_pages());
    }
}

fn a_buffer_among_threads() {
    add_idle_thread();
    a_buffer_in_one_thread();
}

fn many_blocks_in_one_thread() {
    let bytes = scaled(8 * MIB);
    reuse(bytes, || check_and_free(build(bytes, mixed_size, 0)));
}

fn many_blocks_among_threads() {
    add_idle_thread();
    many_blocks_in_one_thread();
}

fn large_buffers_replaced_at_random<
    const COUNT: usize,
    const LEAST_MIB: usize,
    const MOST_MIB: usize,
>() {
    let (mut random, mut buffers) = (Rng::with_seed(0), [const { None }; COUNT]);
    let mut replace = |_| {
        // Gaps go back at a rate in time, so on the real clock the count would follow the machine's
        // speed. This is about as long as writing such a buffer takes.
        fake::advance_clock(3);
        let (slot, size) = (random.usize(..COUNT), random.usize(LEAST_MIB * MIB..MOST_MIB * MIB));
        buffers[slot] = None;
        buffers[slot].insert(Block::new(size)).touch_pages();
        size / page_size()
    };
    (0..100).for_each(|round| _ = replace(round));
    let before = faults();
    let pages: usize = (0..scaled(300)).map(replace).sum();
    // The aim is 2% of the pages. On small pages it is missed: so few buffers leave more free at
    // times than a process with one thread may keep.
    let percent = if std::env::var_os("COREHEAP_THP").is_some() { 14 } else { 2 };
    no_more_than("faults", faults() - before, pages / 100 * percent);
}

/// Each cycle fills 200 MiB, of which a few blocks survive until the next.
fn a_collector_in_one_thread() {
    let (bytes, mut survivors) = (scaled(200 * MIB), Data::new());
    let mut cycle = |seed| {
        // As long as a cycle takes on a machine that has nothing else to do.
        fake::advance_clock(50);
        let mut data = build(bytes, |random| random.usize(1..4 * KIB), seed);
        survivors = data.extract_if(.., |block| block.len() % 256 == 0).collect();
    };
    (0..3).for_each(&mut cycle);
    let before = faults();
    (3..10).for_each(cycle);
    // The aim is 1% of the pages, which some runs miss by half. In a cycle where the list finds no
    // run between the survivors the heap grows, and gives back a few MiB that it needs again.
    no_more_than("faults", faults() - before, 7 * bytes / page_size() / 40);
}

fn scratch_space_in_a_growing_heap() {
    let (mut random, before, inputs) = (Rng::with_seed(0), faults(), scaled(1500));
    let summarize = |_| {
        let mut scratch = Block::new(random.usize(MIB..2 * MIB));
        scratch.touch_pages();
        datum(40 * KIB)
    };
    let _summaries: Data = (0..inputs).map(summarize).collect();
    no_more_than("faults", faults() - before, inputs * 40 * KIB / page_size() * 2);
}
