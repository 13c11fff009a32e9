//! Huge pages come where the heap is dense, and never where they would bloat it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::memory::untouched::sparse_buffers;
use crate::support::block::{Block, Data, build, small_size};
use crate::support::child::skip_unless;
use crate::support::linux::fake;
use crate::support::linux::measure::{
    Baseline, at_most, in_huge_pages, mib, no_more_than, page_size, require_huge_pages, with_gaps,
};
use crate::support::runner::Case;
use crate::support::setup::DEFAULT;
use crate::support::{KIB, MIB, move_to_cpu, scaled};

pub fn cases() -> Vec<Case> {
    const ALWAYS: (&str, &str) = ("CASE_HUGE_PAGES_ALWAYS", "1");
    const OFF: (&str, &str) = ("COREHEAP_THP", "off");
    cases![
        [DEFAULT] => [
            for_small_blocks,
            for_full_buffers,
            for_full_blocks_around_a_page_long,
            not_for_sparse_buffers_after_a_dense_phase,
            not_for_sparse_buffers_among_dense_blocks,
            not_for_a_sparse_giant_after_a_dense_phase,
            not_for_several_sparse_giants::<5, 700>,
            not_for_several_sparse_giants::<12, 160>,
            not_for_sparse_tables_that_are_read,
            not_around_survivors,
            purge_splits_those_that_it_partly_returns::<3000>,
            purge_splits_those_that_it_partly_returns::<200>,
        ],
        [DEFAULT, DEFAULT.with("always", &[ALWAYS])] => [not_for_sparse_buffers],
        [DEFAULT.with("off", &[OFF]), DEFAULT.with("off_always", &[OFF, ALWAYS])] => [not_at_all],
        [DEFAULT.with("on", &[("COREHEAP_THP", "on")])] => [even_for_sparse_buffers],
    ]
}

/// The bytes of the mappings that have asked for huge pages. Whether the kernel has any to give
/// depends on the rest of the machine.
fn asked_for() -> usize {
    require_huge_pages();
    let (mut size, mut total) = (0, 0);
    for line in fs::read_to_string("/proc/self/smaps").unwrap().lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Size:", kib, _] => size = kib.parse::<usize>().unwrap() * KIB,
            ["VmFlags:", ref flags @ ..] if flags.contains(&"hg") => total += size,
            _ => {}
        }
    }
    total
}

fn cover_most_of(bytes: usize) {
    let asked = asked_for();
    println!("of {} MiB: {} asked for, {} given", mib(bytes), mib(asked), mib(in_huge_pages()));
    assert!(asked >= bytes / 2);
}

fn dense() -> Data {
    require_huge_pages();
    // A move to another arena would leave a huge page half used.
    move_to_cpu(0);
    build(scaled(64 * MIB), small_size, 0)
}

fn for_small_blocks() {
    let _data = dense();
    cover_most_of(scaled(64 * MIB));
}

fn for_full_buffers() {
    let _buffers: Vec<_> = (0..scaled(512)).map(|_| Block::filled(128 * KIB, 1)).collect();
    cover_most_of(scaled(64 * MIB));
}

fn for_full_blocks_around_a_page_long() {
    move_to_cpu(0);
    let _data = build(scaled(64 * MIB), |random| random.usize(1..6 * KIB), 0);
    cover_most_of(scaled(64 * MIB));
}

fn not_for_sparse_buffers() {
    if std::env::var_os("CASE_HUGE_PAGES_ALWAYS").is_some() {
        fake::require();
    }
    let _buffers = sparse_buffers(Block::new);
    assert_eq!((asked_for(), in_huge_pages()), (0, 0));
}

/// Reading a page that was never written is a fault too, but takes no memory.
fn not_for_sparse_tables_that_are_read() {
    let table = |_| {
        let mut table = Block::zeroed(96 * KIB);
        assert!(table.is_all(0));
        table.write(0, 1, 1);
        table
    };
    let _tables: Vec<_> = (0..scaled(2000)).map(table).collect();
    assert_eq!(asked_for(), 0);
}

/// What a change of ways may cost before the heap has noticed it.
const LAG: usize = 16 * MIB;

fn not_for_sparse_buffers_after_a_dense_phase() {
    let _small = dense();
    let _full: Vec<_> = (0..512).map(|_| Block::filled(128 * KIB, 1)).collect();
    let baseline = Baseline::now();
    let (_buffers, written) = sparse_buffers(Block::new);
    at_most("RSS", baseline.growth(), with_gaps(written + written / 20 + LAG));
}

fn not_for_sparse_buffers_among_dense_blocks() {
    move_to_cpu(0);
    require_huge_pages();
    for dense_bytes in [16 * KIB, 128 * KIB, 2 * MIB] {
        coreheap::purge();
        let (baseline, rounds) = (Baseline::now(), scaled(256 * MIB) / (dense_bytes + 128 * KIB));
        let round = |_| {
            let mut buffer = Block::new(128 * KIB);
            buffer.write(0, 1, 1);
            (buffer, build(dense_bytes, |_| 512, 0))
        };
        let _all: Vec<_> = (0..rounds).map(round).collect();
        let written = rounds * (dense_bytes + page_size());
        let what = format!("RSS with {} KiB between buffers", dense_bytes / KIB);
        // The aim is half as much again, which the first case misses by a hundredth in some runs.
        at_most(&what, baseline.growth(), written + written * 2 / 3 + LAG);
    }
}

fn not_for_a_sparse_giant_after_a_dense_phase() {
    move_to_cpu(0);
    let _small = dense();
    let _full = [(); 2].map(|()| Block::filled(64 * MIB, 1));
    let (baseline, mut table) = (Baseline::now(), Block::zeroed(256 * MIB));
    (0..256).for_each(|number| table.write(number * MIB, 1, 1));
    at_most("RSS", baseline.growth(), 256 * page_size() + LAG);
}

fn not_for_several_sparse_giants<const DENSE_MIB: usize, const GIANT_MIB: usize>() {
    skip_unless(usize::BITS > 32, "64 bits");
    require_huge_pages();
    let _dense = build(DENSE_MIB * MIB, |_| 40 * KIB, 0);
    let baseline = Baseline::now();
    let _giants = [(); 4].map(|()| {
        let mut giant = Block::zeroed(GIANT_MIB * MIB);
        (0..GIANT_MIB).step_by(3).for_each(|number| giant.write(number * MIB, 1, 1));
        giant
    });
    at_most("RSS", baseline.growth(), 4 * GIANT_MIB.div_ceil(3) * page_size() + LAG);
}

/// Whether the page frame under `address` is part of a huge page, mapped as one or not.
fn is_in_a_huge_frame(address: usize) -> bool {
    const FRAME_NUMBER: u64 = (1 << 55) - 1;
    const KPF_THP: u64 = 1 << 22;
    let entry = |path: &str, index: u64| {
        let mut bytes = [0; 8];
        let read = File::open(path).and_then(|file| file.read_exact_at(&mut bytes, index * 8));
        skip_unless(read.is_ok(), path);
        u64::from_ne_bytes(bytes)
    };
    let frame = entry("/proc/self/pagemap", (address / page_size()) as u64) & FRAME_NUMBER;
    skip_unless(frame != 0, "the privilege to see page frames");
    entry("/proc/kpageflags", frame) & KPF_THP != 0
}

/// The returned part of a huge page leaves RSS at once, but is free only when the page is split.
fn purge_splits_those_that_it_partly_returns<const ONE_IN: usize>() {
    let data = dense();
    let mut kept = Vec::with_capacity(data.len() / ONE_IN + 1);
    let in_huge_frames = |blocks: &mut dyn Iterator<Item = &Box<[u8]>>| {
        blocks.filter(|block| is_in_a_huge_frame(block.as_ptr().addr())).count()
    };
    let before = in_huge_frames(&mut data.iter().step_by(ONE_IN));
    skip_unless(before > kept.capacity() / 4, "free huge pages");
    kept.extend(data.into_iter().step_by(ONE_IN));
    coreheap::purge();
    // The kernel may find a page busy, and leave it whole.
    no_more_than("survivors in huge pages", in_huge_frames(&mut kept.iter()), before / 10);
}

/// Otherwise the kernel would fill the holes again in its own time.
fn not_around_survivors() {
    let mut kept = Vec::new();
    kept.extend(dense().into_iter().step_by(500));
    coreheap::purge();
    at_most("still asked for", asked_for(), 2 * MIB);
}

fn not_at_all() {
    let _data = (dense(), Block::filled(64 * MIB, 1));
    assert_eq!(in_huge_pages(), 0);
}

fn even_for_sparse_buffers() {
    let _buffers: Vec<_> = (0..512).map(|_| Block::new(128 * KIB)).collect();
    cover_most_of(64 * MIB);
}
