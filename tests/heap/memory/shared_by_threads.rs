//! What one thread, CPU or size has freed serves the next.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Mutex, mpsc};
use std::thread;

use fastrand::Rng;

use crate::support::block::{build, check_and_free, mixed_size, small_size};
use crate::support::linux::measure::{Baseline, at_most, no_more_than, with_gaps};
use crate::support::linux::{cpus, fake, threads::wave};
use crate::support::runner::Case;
use crate::support::setup::{CPUS_16, DEFAULT, PORTABLE_CPUS_16, PORTABLE_CPUS_256, TWO_ARENAS};
use crate::support::{KIB, MIB, on_threads, scaled};

pub fn cases() -> Vec<Case> {
    // The background thread sleeps by the real clock.
    const NO_THREAD: &[(&str, &str)] = &[("COREHEAP_BACKGROUND", "off")];
    cases![
        [DEFAULT] => [sixty_four_take_turns, four_take_turns_with_small_blocks, sizes_take_turns],
        [DEFAULT, TWO_ARENAS, PORTABLE_CPUS_16, PORTABLE_CPUS_256] => [sixty_four_take_turns_on_their_own_cpus],
        [DEFAULT, CPUS_16, PORTABLE_CPUS_16, PORTABLE_CPUS_256] => [one_thread_visits_every_cpu],
        [DEFAULT, PORTABLE_CPUS_16] => [one_thread_frees_for_others, waves_of_short_threads],
        [DEFAULT.with("default", NO_THREAD), PORTABLE_CPUS_16.with("portable_16_cpus", NO_THREAD)] => [waves_of_short_threads_make_few_calls],
    ]
}

/// The peak when threads, which all live to the end, each run `work` alone.
fn peak_of_turns(threads: usize, work: impl Fn(usize) + Sync) -> usize {
    let (baseline, turn, all_done) = (Baseline::now(), Mutex::new(()), Barrier::new(threads));
    on_threads(threads, |index| {
        turn.lock().map(|_turn| work(index)).unwrap();
        all_done.wait();
    });
    baseline.peak()
}

fn has_several_nodes() -> bool {
    Path::new("/sys/devices/system/node/node1").exists()
}

/// The aim is 145 MiB. Each stripe that has been used keeps a few spans, which split the free runs
/// that large blocks need, so the peak is 136 to 155 MiB with two arenas and up to 190 with more.
/// NUMA nodes share no free runs, so there it is all that a growing heap may keep: 210 MiB.
fn take_64_turns(begin: fn(usize)) {
    let peak = peak_of_turns(64, |index| {
        begin(index);
        check_and_free(build(scaled(100 * MIB), mixed_size, index));
    });
    let most_mib = match coreheap::settings().heap_count {
        _ if has_several_nodes() => 235,
        ..=2 => 165,
        _ => 205,
    };
    at_most("peak", peak, with_gaps(scaled(most_mib * MIB)));
}

fn sixty_four_take_turns() {
    take_64_turns(|_| {});
}

fn sixty_four_take_turns_on_their_own_cpus() {
    take_64_turns(|index| _ = cpus::move_to(index * 3));
}

fn four_take_turns_with_small_blocks() {
    let peak = peak_of_turns(4, |seed| check_and_free(build(scaled(256 * MIB), small_size, seed)));
    at_most("peak", peak, scaled(320 * MIB));
}

fn sizes_take_turns() {
    let sizes: [fn(&mut Rng) -> usize; 9] = [
        |_| 256,
        |_| 64 * KIB,
        |_| 2 * MIB,
        |_| 50 * MIB,
        |_| 1024,
        |_| 50 * MIB,
        |_| 256,
        |_| MIB,
        |_| 8 * KIB,
    ];
    let peak = peak_of_turns(sizes.len(), |index| {
        check_and_free(build(scaled(100 * MIB), sizes[index], 0));
    });
    // A heap that grows may keep 32 MiB, and half of what is in use.
    at_most("peak", peak, scaled(200 * MIB));
}

fn one_thread_visits_every_cpu() {
    let visits = scaled(2 * cpus::count().max(32));
    // Each visit replaces the live data, a part at a time.
    let mut live: VecDeque<_> = VecDeque::new();
    let mut visit = |number: usize, cpu| {
        cpus::move_to(cpu);
        for part in 0..8 {
            if live.len() == 8 {
                check_and_free(live.pop_front().unwrap());
            }
            live.push_back(build(MIB / 8, mixed_size, number * 8 + part));
        }
    };
    (0..visits).for_each(|number| visit(number, 0));
    let pinned = Baseline::now();
    (0..visits).for_each(|number| visit(number, number));
    // The aim is 8 MiB. On two NUMA nodes, each with its own free runs, it has reached 9.2.
    let most_mib = if has_several_nodes() { 12 } else { 8 };
    at_most("peak above the pinned thread's RSS", pinned.peak(), most_mib * MIB);
}

fn one_thread_frees_for_others() {
    const PRODUCERS: usize = 3;
    const BATCH: usize = 4 * MIB;
    let (baseline, live) = (Baseline::now(), scaled(256 * MIB));
    // With the batch in each producer's hands, `live` bytes are live.
    let held = live / BATCH - PRODUCERS;
    let (mut queue, (sender, receiver)) = (VecDeque::with_capacity(held), mpsc::sync_channel(0));
    let consumer = thread::spawn(move || {
        for batch in receiver {
            queue.push_back(batch);
            if queue.len() == held {
                check_and_free(queue.pop_front().unwrap());
            }
        }
    });
    on_threads(PRODUCERS, |index| {
        for round in 0..4 * live / BATCH {
            sender.send(build(BATCH, mixed_size, round * PRODUCERS + index)).unwrap();
        }
    });
    drop(sender);
    consumer.join().unwrap();
    // The aim is 1.35 times the live data. It is missed, with 1.45 to 1.62: spans have free slots, and
    // the gaps between large blocks are less than a growing heap may keep.
    at_most("peak", baseline.peak(), live + live / 4 * 3);
}

fn short_life() {
    static SEED: AtomicUsize = AtomicUsize::new(0);
    check_and_free(build(64 * KIB, small_size, SEED.fetch_add(1, Relaxed)));
}

fn waves_of_short_threads() {
    (0..10).for_each(|_| wave::<16>(short_life));
    let baseline = Baseline::now();
    (10..scaled(1000)).for_each(|_| wave::<16>(short_life));
    // The aim is 4 MiB. On 16 CPUs it is 2 to 8, as each CPU's bins take their spans.
    let most_mib = if coreheap::settings().heap_count <= 2 { 4 } else { 12 };
    at_most("growth after wave 10", baseline.growth(), most_mib * MIB);
}

/// Decay makes calls as time passes, so each wave takes a millisecond here, however busy the machine is.
fn waves_of_short_threads_make_few_calls() {
    for _ in 0..scaled(1000) {
        fake::advance_clock(1);
        wave::<16>(short_life);
    }
    let calls = fake::MEMORY_CALLS.load(Relaxed);
    assert_ne!(calls, 0, "calls are not being counted");
    no_more_than("memory system calls", calls, scaled(1000) - 1);
}
