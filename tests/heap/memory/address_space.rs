//! The heap is thrifty with addresses and with mappings.

use crate::support::block::Block;
use crate::support::child::{Child, skip_unless};
use crate::support::linux::limit_address_space;
use crate::support::linux::measure::{address_space, at_most, no_more_than};
use crate::support::runner::Case;
use crate::support::setup::{DEFAULT, PORTABLE_CPUS_16, TWO_ARENAS};
use crate::support::{KIB, MIB, move_to_cpu, scaled};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT, TWO_ARENAS, PORTABLE_CPUS_16] => [a_limit_can_be_used_up_twice, holes_serve_any_cpu],
        [DEFAULT] => [a_block_that_has_moved_still_needs_the_addresses_of_one_size, the_heap_begins_at_a_random_segment, holes_split_no_mappings, growing_near_a_limit_loses_no_addresses, all_32_bits_can_be_used],
    ]
}

fn a_limit_can_be_used_up_twice() {
    let limit = scaled(512 * MIB);
    let mut blocks = Vec::with_capacity(limit / MIB);
    // What the heap has mapped already is part of the room.
    let room = limit.saturating_sub(address_space()) + coreheap::stats().mapped;
    limit_address_space(limit);
    while let Some(mut block) = Block::try_new(MIB, 1) {
        block.write(0, 1, 1);
        blocks.push(block);
        move_to_cpu(blocks.len() / 16);
    }
    let obtained = blocks.len() * MIB;
    blocks.clear();
    assert!(obtained < limit);
    at_most("room not obtained", room.saturating_sub(obtained), room / 10);
    assert!(Block::try_new(scaled(400 * MIB), 1).is_some());
}

fn holes_serve_any_cpu() {
    let mut blocks = Vec::with_capacity(200_000);
    limit_address_space(address_space() + 128 * MIB);
    for size in [KIB, 512 * KIB] {
        move_to_cpu(0);
        blocks.extend(std::iter::from_fn(|| Block::try_new(size, 1)));
        let all = blocks.len();
        blocks.sort_unstable_by_key(Block::start);
        // One block keeps each segment.
        blocks.dedup_by_key(|block| block.start().addr() / (2 * MIB));
        coreheap::purge();
        move_to_cpu(1);
        blocks.extend(std::iter::from_fn(|| Block::try_new(size, 1)));
        let again = blocks.len();
        blocks.clear();
        assert!(all * size > 100 * MIB && again >= all - all / 20, "{all}, then {again}");
    }
}

fn growing_near_a_limit_loses_no_addresses() {
    let mut block = Block::new(100 * MIB);
    block.write(0, 1, 1);
    // The heap may have mapped some addresses behind the block.
    let end = (block.start().addr() + 100 * MIB).next_multiple_of(64 * KIB);
    for address in (end..).step_by(64 * KIB).take(256) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: it replaces nothing.
        unsafe { libc::mmap(address as *mut _, 64 * KIB, libc::PROT_NONE, flags, -1, 0) };
    }
    limit_address_space(address_space() + 250 * MIB);
    assert!(block.resize(200 * MIB) && block.holds(0, 1, 1));
    drop(block);
    assert!(Block::try_new(330 * MIB, 1).is_some());
}

fn all_32_bits_can_be_used() {
    skip_unless(usize::BITS == 32, "32 bits");
    drop(Block::try_new(isize::MAX as usize, 1));
    let mut blocks = Vec::with_capacity(4096);
    blocks.extend(std::iter::from_fn(|| Block::try_new(MIB, 1)));
    let obtained = blocks.len();
    blocks.clear();
    coreheap::purge();
    assert!(obtained > 2500, "{obtained} MiB");
}

fn holes_split_no_mappings() {
    skip_unless(usize::BITS > 32, "64 bits");
    let mut blocks: Vec<_> = (0..scaled(200_000)).map(|_| Some(Block::new(256 * KIB))).collect();
    blocks.iter_mut().step_by(2).for_each(|block| *block = None);
    coreheap::purge();
    let mappings = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    no_more_than("mappings", mappings, scaled(1000) - 1);
}

fn the_heap_begins_at_a_random_segment() {
    fn print_start() {
        println!("{}", Block::new(MIB).start().addr() / (64 * KIB));
    }
    let is_random = std::fs::read_to_string("/proc/sys/kernel/randomize_va_space")
        .is_ok_and(|it| it.trim() != "0");
    skip_unless(usize::BITS > 32 && is_random, "64 randomized bits");
    let starts =
        [(); 24].map(|()| Child::new(print_start).output().trim().parse::<usize>().unwrap());
    let varied = starts.iter().fold(0, |bits, start| bits | (start ^ starts[0]));
    // Those up to 16 GiB, which even a kernel with 39-bit addresses leaves room for.
    assert_eq!(varied & 0x3ffff, 0x3ffff, "{starts:x?}");
}

fn a_block_that_has_moved_still_needs_the_addresses_of_one_size() {
    let (mut block, mut others) = (Block::new(MIB), Vec::with_capacity(100));
    limit_address_space(address_space() + 800 * MIB);
    while block.try_resize(block.size() + block.size() / 8) {
        block.write(block.size() - 1, 1, 7);
        others.extend(Block::try_new(300 * KIB, 1));
    }
    let reached = block.size();
    drop(block);
    at_most("room not obtained", 800 * MIB - reached, 200 * MIB);
}
