//! Memory that holds nothing does not count against a process's limits.

use crate::support::block::Block;
use crate::support::linux::measure::{Baseline, address_space, at_most, charged, with_gaps};
use crate::support::linux::threads::BareThread;
use crate::support::linux::{limit_address_space, limit_data};
use crate::support::runner::Case;
use crate::support::setup::DEFAULT;
use crate::support::{KIB, MIB, move_to_cpu};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [
            small_blocks_leave_addresses_for_stacks::<270, 3000>,
            small_blocks_leave_addresses_for_stacks::<540, 20_000>,
            the_charge_follows_live_data::<140, 900>,
            the_charge_follows_live_data::<560, 70_000>,
            the_charge_follows_live_data::<300, 5_000_000>,
            growing_needs_the_addresses_of_one_size::<90>,
            growing_needs_the_addresses_of_one_size::<400>,
            growing_is_charged_for_one_size::<90>,
            growing_is_charged_for_one_size::<400>,
            a_freed_huge_block_serves_smaller_ones::<100, 400>,
            a_freed_huge_block_serves_smaller_ones::<250, 300_000>,
        ],
    ]
}

fn blocks(total_mib: usize, size: usize) -> impl Iterator<Item = Block> {
    (0..total_mib * MIB / size).map(move |_| Block::new(size))
}

/// The most that the heap should take for so much data: size classes round up by a quarter, and
/// spans leave some room unused.
fn room_for(bytes: usize) -> usize {
    bytes + bytes / 3 + 48 * MIB
}

fn small_blocks_leave_addresses_for_stacks<const LIVE_MIB: usize, const SIZE: usize>() {
    const THREADS: usize = 40;
    const STACK: usize = 4 * MIB;
    move_to_cpu(0);
    // The limit would let the heap take twice what it needs, and then no thread could start.
    limit_address_space(address_space() + 2 * LIVE_MIB * MIB + 16 * MIB);
    let _blocks: Vec<_> = blocks(LIVE_MIB, SIZE).collect();
    // A stack stays until its thread is joined.
    [(); THREADS].map(|()| BareThread::start(STACK, || {})).into_iter().for_each(BareThread::join);
}

fn the_charge_follows_live_data<const LIVE_MIB: usize, const SIZE: usize>() {
    let mut live = Vec::with_capacity(LIVE_MIB * MIB / SIZE);
    let before = charged();
    let charge = || charged().saturating_sub(before);
    move_to_cpu(0);
    live.extend(blocks(LIVE_MIB, SIZE));
    at_most("charged", charge(), with_gaps(room_for(LIVE_MIB * MIB)));
    live.truncate(live.len() / 4);
    coreheap::purge();
    at_most("with a quarter left", charge(), room_for(LIVE_MIB * MIB / 4));
    live.clear();
    coreheap::purge();
    at_most("with nothing left", charge(), 32 * MIB);
}

/// Each of two neighbours grows by half, with room for that half but not for a second copy.
fn grow_under_a_limit(bytes: usize, used: fn() -> usize, limit: fn(usize)) {
    let mut blocks = [(); 2].map(|()| Block::new(bytes));
    for block in &mut blocks {
        block.write(bytes - KIB, KIB, 7);
        limit(used() + bytes / 2 + 32 * MIB);
        assert!(block.try_resize(bytes + bytes / 2), "it could not grow");
        assert!(block.holds(bytes - KIB, KIB, 7));
    }
}

fn growing_needs_the_addresses_of_one_size<const SIZE_MIB: usize>() {
    grow_under_a_limit(SIZE_MIB * MIB, address_space, limit_address_space);
}

fn growing_is_charged_for_one_size<const SIZE_MIB: usize>() {
    grow_under_a_limit(SIZE_MIB * MIB, charged, limit_data);
}

/// The huge block is used several times first, so that the heap has a reason to keep it.
fn a_freed_huge_block_serves_smaller_ones<const HUGE_MIB: usize, const SIZE: usize>() {
    let mut small = Vec::with_capacity(HUGE_MIB * MIB / SIZE);
    let (baseline, before) = (Baseline::now(), address_space());
    (0..4).for_each(|_| Block::new(HUGE_MIB * MIB).touch_pages());
    for mut block in blocks(HUGE_MIB, SIZE) {
        block.touch_pages();
        small.push(block);
    }
    at_most("peak", baseline.peak(), HUGE_MIB * MIB / 10 * 13);
    at_most("address space", address_space() - before, room_for(HUGE_MIB * MIB / 4 * 5));
}
