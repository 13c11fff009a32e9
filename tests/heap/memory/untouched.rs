//! The heap writes to no page that the program has not.

use fastrand::Rng;

use crate::support::block::Block;
use crate::support::linux::measure::{Baseline, at_most, faults, no_more_than, page_size};
use crate::support::runner::Case;
use crate::support::setup::{DEFAULT, NO_CACHE, PORTABLE};
use crate::support::{GIB, KIB, MIB, scaled};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [
            a_huge_zeroed_block_costs_nothing,
            nor_does_one_in_the_place_of_a_filled_buffer,
            growing_leaves_blank_pages_blank::<3, 300, 1024>,
            growing_leaves_blank_pages_blank::<7, 60, 200>,
            zeroed_tables_in_turn_cost_their_written_pages::<24, 40>,
            zeroed_tables_in_turn_cost_their_written_pages::<150, 300>,
        ],
        [DEFAULT, PORTABLE, NO_CACHE] => [
            buffers_cost_their_written_pages,
            zeroed_buffers_cost_their_written_pages,
            reused_zeroed_buffers_cost_their_written_pages,
            neither_zeroing_nor_freeing_touches_new_memory,
        ],
    ]
}

/// 4,000 buffers of 128 KiB with 5 KiB written in each, and the bytes of the written pages.
pub fn sparse_buffers(allocate: fn(usize) -> Block) -> (Vec<Block>, usize) {
    let buffer = |_| {
        let mut buffer = allocate(128 * KIB);
        buffer.write(0, 5 * KIB, 1);
        buffer
    };
    let buffers: Vec<_> = (0..scaled(4000)).map(buffer).collect();
    let pages =
        |buffer: &Block| (buffer.start().addr() % page_size() + 5 * KIB).div_ceil(page_size());
    let written = buffers.iter().map(pages).sum::<usize>() * page_size();
    (buffers, written)
}

fn cost_their_written_pages(allocate: fn(usize) -> Block) {
    let baseline = Baseline::now();
    let (buffers, written) = sparse_buffers(allocate);
    let limit = written + written / 20;
    let limit = if page_size() == 4096 { limit.min(scaled(34 * MIB)) } else { limit };
    at_most("RSS", baseline.growth(), limit);
    assert!(buffers.iter().all(|buffer| buffer.holds(0, 5 * KIB, 1)));
}

fn buffers_cost_their_written_pages() {
    cost_their_written_pages(Block::new);
}

fn zeroed_buffers_cost_their_written_pages() {
    cost_their_written_pages(Block::zeroed);
}

fn reused_zeroed_buffers_cost_their_written_pages() {
    let (baseline, mut random) = (Baseline::now(), Rng::with_seed(0));
    let (mut buffers, written) = sparse_buffers(Block::zeroed);
    for _ in 0..buffers.len() {
        drop(buffers.swap_remove(random.usize(..buffers.len())));
        let mut buffer = Block::zeroed(128 * KIB);
        assert!(buffer.holds(0, 5 * KIB, 0));
        buffer.write(0, 5 * KIB, 1);
        buffers.push(buffer);
    }
    at_most("RSS", baseline.growth(), written + written / 4);
}

fn a_huge_zeroed_block_costs_nothing() {
    let (bytes, before) = (scaled(GIB), faults());
    (0..1000).for_each(|_| drop(Block::zeroed(bytes)));
    no_more_than("faults in 1,000 rounds", faults() - before, scaled(8 * 1000));
}

/// One write to each block would show as at least a page of it. Its records are all that may.
fn neither_zeroing_nor_freeing_touches_new_memory() {
    for pages in [1, 2, 5, 32, 100] {
        let (baseline, bytes) = (Baseline::now(), pages * page_size());
        let blocks: Vec<_> = (0..1000).map(|_| Block::zeroed(bytes)).collect();
        drop(blocks);
        let limit = 1000 * page_size() / 2;
        at_most(&format!("peak with blocks of {pages} pages"), baseline.peak(), limit);
        coreheap::purge();
    }
}

/// Clearing a reused table by writing to it would make all of it resident. That does happen for one
/// round after a write to the page that is probed, which this seed never makes.
fn zeroed_tables_in_turn_cost_their_written_pages<const TABLE_MIB: usize, const WRITES: usize>() {
    let (baseline, mut random) = (Baseline::now(), Rng::with_seed(0));
    for _ in 0..scaled(150) {
        let mut table = Block::zeroed(TABLE_MIB * MIB);
        let offsets = [(); WRITES].map(|()| random.u64(..table.size() as u64) as usize);
        assert!(offsets.iter().all(|&offset| table.holds(offset, 1, 0)));
        offsets.iter().for_each(|&offset| table.write(offset, 1, 1));
    }
    at_most("peak", baseline.peak(), 2 * WRITES * page_size() + 8 * MIB);
}

fn nor_does_one_in_the_place_of_a_filled_buffer() {
    let (baseline, bytes) = (Baseline::now(), scaled(48 * MIB));
    drop(Block::filled(bytes, 7));
    let table = Block::zeroed(bytes);
    at_most("RSS", baseline.growth(), 4 * MIB);
    assert!(table.is_all(0));
}

/// The buffers come to lie in several of the system's mappings each.
fn growing_leaves_blank_pages_blank<
    const COUNT: usize,
    const FINAL_MIB: usize,
    const STEP_KIB: usize,
>() {
    let (baseline, mut buffers) = (Baseline::now(), [(); COUNT].map(|()| Block::new(1)));
    let sizes = || (STEP_KIB * KIB..FINAL_MIB * MIB).step_by(STEP_KIB * KIB);
    for size in sizes() {
        for buffer in &mut buffers {
            buffer.resize(size);
            buffer.write(size - 1, 1, 7);
        }
    }
    assert!(buffers.iter().all(|buffer| sizes().all(|size| buffer.holds(size - 1, 1, 7))));
    // A growing heap may keep 32 MiB.
    at_most("peak", baseline.peak(), COUNT * sizes().count() * page_size() * 3 / 2 + 32 * MIB);
}
