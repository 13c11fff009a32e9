//! When free memory goes back, on a clock that moves only when told to.

use libc::{fake_clock, fake_cpus, fake_pages};
use whitebox::whitebox::Call;

use crate::isolation::{each_in_a_process, in_a_process};
use crate::model::{KIB, Live, MIB, check, layout};
use crate::script::Setup;

tests![
    the_thread_returns_memory_after_the_decay_time_and_not_before,
    a_pass_ends_although_the_system_refuses_such_runs,
    pages_between_live_blocks_decay_too,
    the_caches_of_cpus_that_fall_idle_decay,
    memory_that_is_reused_stays_and_goes_once_it_is_not,
    where_no_thread_can_be_had_freeing_returns_a_spike,
    freeing_takes_over_if_the_thread_has_to_end,
    a_decay_of_zero_or_never_is_taken_at_its_word,
];

const SIZES: [usize; 4] = [3000, 100 * KIB, 2 * MIB, 40 * MIB];
const SPIKE: usize = 40 * MIB;

fn start(settings: &str) {
    Setup::new(4, 4 * KIB, &format!("COREHEAP_THP=off {settings}")).apply();
}

fn allocate(size: usize, bytes: usize) -> Vec<Live> {
    (0..bytes / size).map(|_| Live::new(layout(size, 8), 1).unwrap()).collect()
}

fn spike(size: usize) {
    let mut blocks = allocate(size, SPIKE);
    blocks.iter_mut().for_each(|block| block.bytes(0..size).fill(1));
    blocks.into_iter().for_each(Live::free);
}

/// A slow path that needs next to no memory.
fn slow_path() {
    Live::new(layout(1, 128 * KIB), 1).unwrap().free();
}

fn committed() -> usize {
    fake_clock::has_purger();
    check([]).committed
}

fn the_thread_returns_memory_after_the_decay_time_and_not_before() {
    let cases = SIZES.into_iter().flat_map(|size| [(size, 1000), (size, 60_000)]);
    each_in_a_process(cases, |(size, decay)| {
        start(&format!("COREHEAP_BACKGROUND=on COREHEAP_DECAY={decay}ms"));
        // The second spike comes while the thread is in a long sleep.
        for _ in 0..2 {
            spike(size);
            assert!(fake_clock::has_purger());
            fake_clock::pass(decay * 9 / 10);
            assert!(committed() >= SPIKE * 9 / 10, "{}", committed());
            fake_clock::pass(decay * 21 / 10);
            assert!(committed() <= 4 * MIB, "{}", committed());
            // Blocks wait in a cache first, and their pages in the arena then.
            fake_clock::pass(decay * 2);
            assert_eq!(committed(), 0);
        }
        assert!(fake_clock::pass(100_000) <= 100, "it wakes more than once a second while idle");
    });
}

fn a_pass_ends_although_the_system_refuses_such_runs() {
    in_a_process(|| {
        start("COREHEAP_BACKGROUND=on");
        let [first, between, second] =
            [70 * MIB, 2 * MIB, 70 * MIB].map(|size| Live::new(layout(size, 8), 1).unwrap());
        Call::Discard.fail(0..usize::MAX);
        Call::Unmap.fail(0..usize::MAX);
        [first, second].into_iter().for_each(Live::free);
        assert!(fake_clock::has_purger());
        fake_clock::pass(2500);
        assert!((1..200).contains(&Call::Discard.count()), "{}", Call::Discard.count());
        between.free();
    });
}

fn pages_between_live_blocks_decay_too() {
    in_a_process(|| {
        start("COREHEAP_BACKGROUND=on");
        let mut kept = Vec::new();
        for (nth, block) in allocate(256, 16 * MIB).into_iter().enumerate() {
            if nth % 200 == 0 { kept.push(block) } else { block.free() }
        }
        fake_clock::pass(5000);
        assert!(check(&kept).committed <= kept.len() * fake_pages::size());
        kept.into_iter().for_each(Live::free);
    });
}

fn the_caches_of_cpus_that_fall_idle_decay() {
    in_a_process(|| {
        start("COREHEAP_BACKGROUND=on COREHEAP_RSEQ=off");
        for cpu in 0..4 {
            fake_cpus::move_to(cpu);
            allocate(500, MIB).into_iter().for_each(Live::free);
        }
        assert!(fake_clock::has_purger() && check([]).cached != 0);
        fake_clock::pass(5000);
        assert_eq!(committed(), 0);
    });
}

fn memory_that_is_reused_stays_and_goes_once_it_is_not() {
    let cases = SIZES.into_iter().flat_map(|size| [(size, "on"), (size, "off")]);
    each_in_a_process(cases, |(size, background)| {
        start(&format!("COREHEAP_BACKGROUND={background}"));
        for round in 0..12 {
            spike(size);
            fake_clock::pass(300);
            assert!(round < 3 || committed() >= SPIKE * 9 / 10, "round {round}: {}", committed());
        }
        // 256 epochs, after which a count of them would be back where it was.
        fake_clock::pass(64_000);
        (0..2).for_each(|_| slow_path());
        assert!(committed() <= 4 * MIB, "{}", committed());
    });
}

fn where_no_thread_can_be_had_freeing_returns_a_spike() {
    let cases =
        SIZES.into_iter().flat_map(|size| [(size, Call::Spawn), (size, Call::CountThreads)]);
    each_in_a_process(cases, |(size, call)| {
        start("COREHEAP_BACKGROUND=on");
        call.fail(0..usize::MAX);
        allocate(size, 3 * SPIKE).into_iter().for_each(Live::free);
        assert!(call.count() != 0 && !fake_clock::has_purger());
        assert!(committed() <= 80 * MIB, "{}", committed());

        call.fail(0..0);
        allocate(size, 3 * SPIKE).into_iter().for_each(Live::free);
        assert!(fake_clock::has_purger(), "it did not try again");
    });
}

fn freeing_takes_over_if_the_thread_has_to_end() {
    in_a_process(|| {
        start("COREHEAP_BACKGROUND=on");
        spike(MIB);
        Call::CountThreads.fail(0..usize::MAX);
        fake_clock::pass(2000);
        assert!(!fake_clock::has_purger());
        allocate(MIB, 3 * SPIKE).into_iter().for_each(Live::free);
        assert!(committed() <= 80 * MIB, "{}", committed());
    });
}

fn a_decay_of_zero_or_never_is_taken_at_its_word() {
    let cases = SIZES.into_iter().flat_map(|size| [(size, "0"), (size, "never")]);
    each_in_a_process(cases, |(size, decay)| {
        start(&format!("COREHEAP_DECAY={decay} COREHEAP_CACHE=0"));
        spike(size);
        if decay == "0" {
            return assert_eq!(committed(), 0);
        }
        fake_clock::pass(3_600_000);
        slow_path();
        assert!(committed() >= SPIKE * 9 / 10 && !fake_clock::has_purger());
    });
}
