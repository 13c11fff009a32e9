//! Large blocks grow and shrink without being copied.

use std::sync::atomic::Ordering::Relaxed;

use super::growing::copied_by_resizing;
use crate::support::block::Block;
use crate::support::child::skip_unless;
use crate::support::linux::measure::{Baseline, at_most, faults, no_more_than, page_size};
use crate::support::linux::{fake, threads::add_idle_thread};
use crate::support::runner::Case;
use crate::support::setup::{DEFAULT, MATRIX};
use crate::support::{GIB, KIB, MIB, scaled};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [
            a_huge_block_grows_and_shrinks,
            a_huge_block_shrinks_among_threads,
            any_of_several_huge_blocks_grows_without_a_copy::<2, 200>,
            any_of_several_huge_blocks_grows_without_a_copy::<4, 72>,
            a_block_in_many_mappings_grows_without_a_copy,
            small_steps_copy_a_linear_amount,
            small_steps_of_rival_blocks_copy_a_linear_amount,
        ],
        MATRIX => [pages_shrink_and_grow_in_place],
    ]
}

fn a_huge_block_grows_and_shrinks() {
    skip_unless(usize::BITS > 32, "64 bits");
    let (baseline, bytes) = (Baseline::now(), scaled(GIB));
    let mut block = Block::filled(bytes, 7);
    let before = faults();
    block.resize(2 * bytes);
    // A copy would fault at least once for each huge page, and have both blocks in memory.
    no_more_than("faults while growing", faults() - before, bytes / (2 * MIB) / 4);
    at_most("peak", baseline.peak(), bytes + 16 * MIB);
    assert!(block.holds(0, bytes, 7));
    block.write(2 * bytes - 1, 1, 8);
    block.resize(MIB);
    at_most("RSS after shrinking", baseline.growth(), 16 * MIB);
    assert!(block.is_all(7));
}

fn a_huge_block_shrinks_among_threads() {
    add_idle_thread();
    let baseline = Baseline::now();
    let mut block = Block::filled(scaled(256 * MIB), 7);
    block.resize(MIB);
    baseline.falls_to(16 * MIB);
    assert!(block.is_all(7));
}

fn any_of_several_huge_blocks_grows_without_a_copy<const COUNT: usize, const EACH_MIB: usize>() {
    let bytes = scaled(EACH_MIB * MIB);
    let mut blocks = [7; COUNT].map(|value| Block::filled(bytes, value));
    let baseline = Baseline::now();
    blocks.iter_mut().rev().for_each(|block| _ = block.resize(bytes + bytes / 3));
    at_most("added to the peak", baseline.peak(), 16 * MIB);
    assert!(blocks.iter().all(|block| block.holds(0, bytes, 7)));
}

/// Grows `N` blocks in turn, 8 bytes at a time. Time is linear if copies and system calls are.
fn grow_in_small_steps<const N: usize>() {
    fake::require();
    let bytes = scaled(64 * MIB);
    let mut blocks = [8; N].map(|size| Block::filled(size, 7));
    let (mut copied, calls) = (0, fake::MEMORY_CALLS.load(Relaxed));
    for size in (8..bytes).step_by(8) {
        for block in &mut blocks {
            copied += copied_by_resizing(block, size + 8);
            block.write(size, 8, 7);
        }
    }
    let calls = fake::MEMORY_CALLS.load(Relaxed) - calls;
    // Growth by an eighth at a time, as size classes have it, copies nine times the last size.
    at_most("copied", copied, 9 * N * bytes);
    no_more_than("memory system calls", calls, N * bytes / (64 * KIB));
    assert!(blocks.iter().all(|block| block.is_all(7)));
}

fn small_steps_copy_a_linear_amount() {
    grow_in_small_steps::<1>();
}

fn small_steps_of_rival_blocks_copy_a_linear_amount() {
    grow_in_small_steps::<3>();
}

fn pages_shrink_and_grow_in_place() {
    crate::support::move_to_cpu(1);
    let least = 4 * page_size();
    for size in [600 * KIB, MIB + 1, 3 * MIB, 20 * MIB, 60 * MIB] {
        let mut block = Block::new(size);
        block.write(0, least, 7);
        assert!(!block.resize(size / 2), "{size} bytes moved to shrink");
        assert!(!block.resize(size), "{size} bytes moved, with free pages right behind them");
        assert!(block.holds(0, least, 7));
    }
}

fn a_block_in_many_mappings_grows_without_a_copy() {
    let mut blocks = [7; 2].map(|value| Block::filled(64 * MIB, value));
    let first_page = blocks[0].start().map_addr(|address| address.next_multiple_of(page_size()));
    for offset in [0, 5 * MIB + 15 * page_size(), 63 * MIB] {
        // SAFETY: the page is the block's, and the advice only splits its mapping.
        let result =
            unsafe { libc::madvise(first_page.add(offset).cast(), page_size(), libc::MADV_RANDOM) };
        assert_eq!(result, 0);
    }
    let baseline = Baseline::now();
    blocks.iter_mut().for_each(|block| _ = block.resize(150 * MIB));
    at_most("added to the peak", baseline.peak(), 16 * MIB);
    assert!(blocks.iter().all(|block| block.holds(0, 64 * MIB, 7)));
}
