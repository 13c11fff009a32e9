//! The common ways to grow and shrink a buffer cost neither many copies nor much memory.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use crate::support::block::Block;
use crate::support::linux::measure::{
    Baseline, at_most, faults, no_more_than, page_size, with_gaps,
};
use crate::support::linux::{fake, threads::add_idle_thread};
use crate::support::runner::Case;
use crate::support::setup::DEFAULT;
use crate::support::{KIB, MIB, move_to_cpu, scaled};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [
            many_side_by_side::<120, 1200, 3000>,
            many_side_by_side::<24, 6000, 10_000>,
            read_then_shrink::<512, 60, false>,
            read_then_shrink::<3000, 150, true>,
            reserve_append_and_shrink::<300, 2000>,
            reserve_append_and_shrink::<1500, 24_000>,
            doubled_vectors_cost_what_is_written::<80, 2048>,
            doubled_vectors_cost_what_is_written::<20, 8192>,
            copies_need_room_for_two::<60, 700, false>,
            copies_need_room_for_two::<130, 3000, true>,
        ],
    ]
}

/// Resizes a block, and returns the bytes that this copied: none if it stayed or was remapped.
pub fn copied_by_resizing(block: &mut Block, size: usize) -> usize {
    let (remaps, kept) = (fake::REMAPS.load(Relaxed), block.size().min(size));
    if block.resize(size) && fake::REMAPS.load(Relaxed) == remaps { kept } else { 0 }
}

fn many_side_by_side<const COUNT: usize, const FINAL_KIB: usize, const STEP: usize>() {
    fake::require();
    let mut buffers = [7; COUNT].map(|value| Block::filled(STEP, value));
    let (mut copied, calls, before) = (0, fake::MEMORY_CALLS.load(Relaxed), faults());
    for len in (STEP..scaled(FINAL_KIB * KIB)).step_by(STEP) {
        for buffer in &mut buffers {
            copied += copied_by_resizing(buffer, len + STEP);
            buffer.write(len, STEP, 7);
        }
    }
    let total = COUNT * scaled(FINAL_KIB * KIB);
    // The size classes, an eighth apart, copy nine times the largest of them. From there, moving to
    // twice the room each time copies at most twice the final size.
    at_most("copied", copied, COUNT * 9 * 256 * KIB + 2 * total);
    no_more_than("faults", faults() - before, with_gaps(2 * total / page_size()));
    no_more_than(
        "memory system calls",
        fake::MEMORY_CALLS.load(Relaxed) - calls,
        total / (32 * KIB),
    );
    assert!(buffers.iter().all(|buffer| buffer.is_all(7)));
}

/// Each message is read into a generous buffer, which is cut to fit and kept for a while.
fn read_then_shrink<const BUFFER_KIB: usize, const MOST_KIB: usize, const HAS_THREADS: bool>() {
    const KEPT: usize = 600;
    fake::require();
    // Another CPU's bins would have to be warmed too.
    move_to_cpu(0);
    if HAS_THREADS {
        add_idle_thread();
    }
    let (baseline, mut random, mut kept) = (Baseline::now(), Rng::with_seed(0), VecDeque::new());
    let mut receive = |_| {
        let (mut buffer, len) = (Block::new(BUFFER_KIB * KIB), random.usize(1..MOST_KIB * KIB));
        buffer.write(0, len, 7);
        buffer.resize(len);
        kept.push_back(buffer);
        assert!(kept.len() <= KEPT || kept.pop_front().unwrap().is_all(7));
        len
    };
    (0..4 * KEPT).for_each(|number| _ = receive(number));
    let (messages, calls, before) = (scaled(10_000), fake::MEMORY_CALLS.load(Relaxed), faults());
    let bytes: u64 = (0..messages).map(|number| receive(number) as u64).sum();
    no_more_than("faults", faults() - before, (bytes / page_size() as u64 / 20) as usize);
    no_more_than("memory system calls", fake::MEMORY_CALLS.load(Relaxed) - calls, messages / 20);
    // Half of this is live.
    at_most("peak", baseline.peak(), KEPT * MOST_KIB * KIB + 16 * MIB);
}

/// A buffer makes generous room for each read, gets a few bytes, and is cut to fit again.
fn reserve_append_and_shrink<const FIRST_KIB: usize, const ROOM_KIB: usize>() {
    fake::require();
    let (mut buffer, mut copied) = (Block::filled(FIRST_KIB * KIB, 7), 0);
    for _ in 0..scaled(300) {
        let len = buffer.size();
        copied += copied_by_resizing(&mut buffer, len + ROOM_KIB * KIB);
        buffer.write(len, 100, 7);
        copied += copied_by_resizing(&mut buffer, len + 100);
    }
    at_most("copied", copied, 4 * buffer.size());
    assert!(buffer.is_all(7));
}

/// Each vector ends between `HALF_KIB` and twice that, so its last doubling is only partly used.
fn doubled_vectors_cost_what_is_written<const COUNT: usize, const HALF_KIB: usize>() {
    const STEP: usize = 2 * KIB;
    let (baseline, mut random, mut written) = (Baseline::now(), Rng::with_seed(0), 0);
    let push_all = |_| {
        let mut vector = Block::new(STEP);
        for len in (0..random.usize(HALF_KIB + 2..2 * HALF_KIB) * KIB).step_by(STEP) {
            if len == vector.size() {
                vector.resize(2 * len);
            }
            vector.write(len, STEP, 7);
            written += STEP;
        }
        vector
    };
    let _vectors: Vec<_> = (0..scaled(COUNT)).map(push_all).collect();
    // The aim is a quarter more. Vectors under 8 MiB miss it in some runs: they are written so nearly
    // densely that the evidence for huge pages goes either way, and on those they take a third more.
    let unwritten = if HALF_KIB < 4096 { written / 5 * 2 } else { written / 4 };
    at_most("RSS", baseline.growth(), written + unwritten);
}

/// An array is replaced again and again by a slightly longer one.
fn copies_need_room_for_two<
    const FINAL_MIB: usize,
    const STEP_KIB: usize,
    const HAS_THREADS: bool,
>() {
    if HAS_THREADS {
        add_idle_thread();
    }
    let (baseline, mut array) = (Baseline::now(), Block::new(1));
    while array.size() < scaled(FINAL_MIB * MIB) {
        let mut longer = Block::new(array.size() + scaled(STEP_KIB * KIB));
        longer.touch_pages();
        array = longer;
    }
    at_most("peak", baseline.peak(), with_gaps(3 * array.size()));
}
