//! No call does much of the heap's housekeeping, or waits for it. These cases count, and time nothing.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::support::block::{Block, Data, build, check_and_free};
use crate::support::child::skip_unless;
use crate::support::linux::measure::{at_most, no_more_than, reads, wait_until};
use crate::support::linux::{fake, threads::add_idle_thread};
use crate::support::runner::Case;
use crate::support::setup::DEFAULT;
use crate::support::{KIB, MIB, move_to_cpu, scaled};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [
            after_a_pause_in_one_thread::<200, 1500>,
            after_a_pause_in_one_thread::<600, 2600>,
            allocating_does_not_wait_for_a_sweep::<1500>,
            allocating_does_not_wait_for_a_sweep::<5000>,
            fork_does_not_wait_for_a_sweep::<3000>,
            a_large_request_sweeps_little,
            an_absurd_request_purges_nothing,
            large_blocks_read_no_files::<300>,
            large_blocks_read_no_files::<1100>,
        ],
    ]
}

/// Leaves one block in five, at random, so that the free pages are many and scattered.
fn scattered<const SIZE: usize>(total_mib: usize) -> Data {
    let (mut data, mut random) = (build(scaled(total_mib * MIB), |_| SIZE, 0), Rng::with_seed(0));
    data.retain(|_| random.u8(..5) == 0);
    data
}

fn after_a_pause_in_one_thread<const HEAP_MIB: usize, const SIZE: usize>() {
    // The count depends on how the blocks are spread over the CPUs' bins, so make that repeatable.
    move_to_cpu(0);
    fake::advance_clock(0);
    let kept = scattered::<SIZE>(HEAP_MIB);
    let (mut most_calls, mut most_returned) = (0, 0);
    for size in [30 * KIB, 700, 400 * KIB, 3 * MIB] {
        fake::advance_clock(2500);
        let (calls, returned) = (fake::OWN_CALLS.get(), fake::OWN_RETURNED.get());
        let _block = Block::new(size);
        most_calls = most_calls.max(fake::OWN_CALLS.get() - calls);
        most_returned = most_returned.max(fake::OWN_RETURNED.get().wrapping_sub(returned));
    }
    // Either takes the kernel two or three milliseconds.
    no_more_than("memory system calls in one allocation", most_calls, 1500);
    at_most("returned in one allocation", most_returned, 64 * MIB);
    check_and_free(kept);
}

/// Calls `hook` at each `madvise` of the background thread, which has scattered pages to return.
fn begin_a_sweep<const SIZE: usize>(hook: fn()) -> Data {
    fake::require();
    add_idle_thread();
    move_to_cpu(0);
    fake::BEFORE_ADVICE.set(hook).unwrap();
    scattered::<SIZE>(256)
}

fn is_main_thread() -> bool {
    // SAFETY: no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() }
}

/// The sweep is held inside one system call after another, while the program uses the same size.
fn allocating_does_not_wait_for_a_sweep<const SIZE: usize>() {
    const HOLDS: usize = 10;
    // Relaxed: they are counts, and guard no other data.
    static BEGUN: AtomicUsize = AtomicUsize::new(0);
    static RELEASED: AtomicUsize = AtomicUsize::new(usize::MAX);
    let kept = begin_a_sweep::<SIZE>(|| {
        if !is_main_thread() && RELEASED.load(Relaxed) < HOLDS {
            let earlier = BEGUN.fetch_add(1, Relaxed);
            wait_until(|| RELEASED.load(Relaxed) > earlier);
            if RELEASED.load(Relaxed) <= earlier {
                eprintln!("the program waited for a system call of the sweep");
                // SAFETY: no preconditions. A panic would allocate.
                unsafe { libc::_exit(1) };
            }
        }
    });
    for released in 0..HOLDS {
        RELEASED.store(released, Relaxed);
        wait_until(|| BEGUN.load(Relaxed) > released);
        assert!(BEGUN.load(Relaxed) > released, "no other thread returns the pages");
        // More than a cache holds.
        check_and_free(build(4 * MIB, |_| SIZE, 0));
    }
    RELEASED.store(HOLDS, Relaxed);
    check_and_free(kept);
}

/// `fork` may wait for a step of the sweep. The steps are made slow, so that the sweep gets little
/// done while this thread has merely lost its CPU.
fn fork_does_not_wait_for_a_sweep<const SIZE: usize>() {
    const MOST: usize = 250;
    // Relaxed: it is a count, and guards no other data.
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let kept = begin_a_sweep::<SIZE>(|| {
        if !is_main_thread() && CALLS.fetch_add(1, Relaxed) < 3 * MOST {
            thread::sleep(Duration::from_millis(2));
        }
    });
    let mut longest = 0;
    wait_until(|| {
        let before = CALLS.load(Relaxed);
        // SAFETY: the child only exits.
        let child = unsafe { libc::fork() };
        if child == 0 {
            // SAFETY: no preconditions.
            unsafe { libc::_exit(0) };
        }
        let after = CALLS.load(Relaxed);
        // SAFETY: it writes nothing.
        assert_eq!(unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) }, child);
        longest = longest.max(after.min(3 * MOST).saturating_sub(before));
        after > 3 * MOST
    });
    assert!(CALLS.load(Relaxed) > MOST, "no other thread returns the pages");
    no_more_than("system calls of the sweep during one fork", longest, MOST);
    check_and_free(kept);
}

fn large_blocks_read_no_files<const SIZE_KIB: usize>() {
    let before = reads();
    let begun = |_| {
        let mut block = Block::new(SIZE_KIB * KIB + 24);
        block.write(0, KIB, 1);
        block
    };
    let _blocks: Vec<_> = (0..1024 * KIB / SIZE_KIB).map(begun).collect();
    no_more_than("reads", reads() - before, 20);
}

fn a_large_request_sweeps_little() {
    fake::advance_clock(0);
    let (_kept, calls) = (scattered::<2000>(200), fake::OWN_CALLS.get());
    let _block = Block::new(400 * MIB);
    no_more_than("memory system calls", fake::OWN_CALLS.get() - calls, 800);
}

fn an_absurd_request_purges_nothing() {
    skip_unless(usize::BITS > 32, "64 bits");
    fake::advance_clock(0);
    let (mut blocks, _kept) = ([MIB / 2, 20 * MIB].map(Block::new), scattered::<2000>(40));
    let returned = coreheap::stats().returned;
    let absurd = 1 << (usize::BITS - 14);
    assert!(Block::try_new(absurd, 1).is_none() && Block::try_new(1, absurd).is_none());
    assert!(blocks.iter_mut().all(|block| !block.try_resize(absurd)));
    at_most("peak", coreheap::stats().peak_committed, scaled(100 * MIB));
    at_most("returned", coreheap::stats().returned - returned, 2 * MIB);
}
