//! Each request to the system fails in turn, at its named point.

use libc::{fake_cpus, fake_pages};
use whitebox::FastPath;
use whitebox::whitebox::Call;

use crate::isolation::{each_in_a_process, in_a_fork, in_a_process};
use crate::model::{KIB, Live, MIB, check, layout};
use crate::script::{Player, Refusals, STEP, Setup};
use crate::seeded;

tests![
    mmap_fails_at_each_call_in_turn,
    munmap_mremap_and_madvise_fail_at_each_call_in_turn,
    scripts_survive_spells_in_which_a_call_fails,
    a_huge_block_that_cannot_be_moved_is_copied,
    without_membarrier_the_portable_path_is_used,
    zeroed_memory_is_zero_after_a_purge_that_failed,
];

/// Goes to each place that maps, moves or gives back memory, and checks the heap after each step.
/// Returns how many requests got null.
pub fn tour() -> usize {
    let (mut live, mut nulls) = (Vec::new(), 0);
    let layouts = [
        (0, layout(24, 8)),
        (0, layout(40 * KIB, 8)),
        (2, layout(6 * MIB, 8)),
        (3, layout(5000, 8)),
        (0, layout(40 * MIB, 8)),
        (2, layout(100, 256 * MIB)),
    ];
    for make in [Live::new, Live::zeroed] {
        for (cpu, layout) in layouts {
            fake_cpus::move_to(cpu);
            make(layout, 7).map_or_else(|| nulls += 1, |block| live.push(block));
            check(&live);
        }
        for (times, over) in [(5, 1), (1, 3), (2, 1)] {
            for block in &mut live {
                nulls += usize::from(!block.resize(block.layout.size() * times / over));
            }
            check(&live);
        }
        live.drain(..).for_each(Live::free);
        check([]);
    }
    whitebox::purge();
    check([]);
    nulls
}

/// For each `n` that the tour reaches, fails call `n` alone, and then all from `n` on.
/// Returns how many it reaches.
fn fails_in_turn(call: Call, settings: &str) -> usize {
    Setup::new(4, 4 * KIB, &format!("COREHEAP_BACKGROUND=off {settings}")).apply();
    let mut first = 0;
    loop {
        for end in [first + 1, usize::MAX] {
            let was_reached = in_a_fork(|| {
                call.fail(first..end);
                let nulls = tour();
                let was_reached = call.count() > first;
                let may_fail = call == Call::Map && was_reached;
                assert!(nulls == 0 || may_fail, "{nulls} nulls with calls {first}..{end} failing");
                assert!(nulls != 0 || !may_fail || end != usize::MAX || first != 0);

                call.fail(0..0);
                assert_eq!(tour(), 0, "the heap did not recover from calls {first}..{end} failing");
                let census = check([]);
                assert_eq!(census.committed, 0);
                let is_all_known = census.address_space == fake_pages::mapped_bytes();
                assert!(is_all_known || call == Call::Unmap, "addresses are lost");
                was_reached
            });
            if !was_reached {
                return first;
            }
        }
        first += 1;
    }
}

fn mmap_fails_at_each_call_in_turn() {
    each_in_a_process(["", "COREHEAP_RSEQ=off"], |settings| {
        assert!(fails_in_turn(Call::Map, settings) >= 12);
    });
}

fn munmap_mremap_and_madvise_fail_at_each_call_in_turn() {
    each_in_a_process([Call::Unmap, Call::Remap, Call::Discard], |call| {
        assert!(fails_in_turn(call, "COREHEAP_RSEQ=off") >= 2);
    });
}

fn scripts_survive_spells_in_which_a_call_fails() {
    let calls = [Call::Map, Call::Unmap, Call::Remap, Call::Discard, Call::Advise];
    each_in_a_process(calls, |call| {
        let setup = Setup::new(16, 4 * KIB, "");
        setup.apply();
        let (mut player, mut failed) = (Player::new(&setup, Refusals::of(call)), 0);
        for spell in 0..4 {
            call.fail(0..usize::MAX);
            player.play(&seeded(2 * spell, 100 * STEP), 20);
            // The script may not need this call, but a growing huge block does.
            if let Some(mut block) = Live::zeroed(layout(34 * MIB, 8), 1) {
                block.resize(200 * MIB);
                block.free();
            }
            failed += call.count();
            call.fail(0..0);
            player.play(&seeded(2 * spell + 1, 40 * STEP), 20);
        }
        player.finish();
        assert!(failed != 0 && (player.nulls != 0) == (call == Call::Map));
    });
}

fn a_huge_block_that_cannot_be_moved_is_copied() {
    in_a_process(|| {
        Setup::new(4, 4 * KIB, "COREHEAP_BACKGROUND=off").apply();
        fake_pages::refuse_moves();
        let [mut split, behind] = [7, 8].map(|fill| Live::new(layout(40 * MIB, 8), fill).unwrap());
        let middle = split.as_ptr().map_addr(|start| start.next_multiple_of(MIB) + 20 * MIB);
        // SAFETY: this changes no contents. It makes the block lie in three of the kernel's mappings.
        assert_eq!(unsafe { libc::madvise(middle.cast(), MIB, libc::MADV_DONTDUMP) }, 0);
        assert!(split.resize(90 * MIB));
        check([&split, &behind]);
        [split, behind].into_iter().for_each(Live::free);
        assert_eq!(tour(), 0);
        assert_eq!(check([]).address_space, fake_pages::mapped_bytes());
    });
}

fn without_membarrier_the_portable_path_is_used() {
    in_a_process(|| {
        Setup::new(4, 4 * KIB, "COREHEAP_BACKGROUND=off").apply();
        Call::Fence.fail(0..usize::MAX);
        assert_eq!(tour(), 0);
        assert_eq!(whitebox::stats().fast_path, FastPath::Portable);
    });
}

/// What keeps a purge from clearing pages.
#[derive(Debug)]
enum Obstacle {
    MadviseFails,
    MadviseAndMunmapFail,
    /// The kernel clears a range up to its first locked page, and then gives up.
    APageIsLocked,
}

fn zeroed_memory_is_zero_after_a_purge_that_failed() {
    let obstacles =
        [Obstacle::MadviseFails, Obstacle::MadviseAndMunmapFail, Obstacle::APageIsLocked];
    each_in_a_process(obstacles, |obstacle| {
        Setup::new(2, 4 * KIB, "COREHEAP_BACKGROUND=off COREHEAP_RSEQ=off").apply();
        let is_locked = matches!(obstacle, Obstacle::APageIsLocked);
        if !is_locked {
            Call::Discard.fail(0..usize::MAX);
        }
        if matches!(obstacle, Obstacle::MadviseAndMunmapFail) {
            Call::Unmap.fail(0..usize::MAX);
        }
        for size in [100, 4 * KIB, 9 * KIB, 100 * KIB, 300 * KIB, 5 * MIB, 34 * MIB] {
            let count = (256 * KIB / size).max(2);
            let mut blocks: Vec<_> =
                (0..count).map(|_| Live::new(layout(size, 8), 0xff).unwrap()).collect();
            blocks.iter_mut().for_each(|block| block.bytes(0..size).fill(0xff));
            if is_locked {
                let middle = blocks[count / 2].as_ptr().wrapping_add(size / 2);
                // SAFETY: locking changes no memory.
                assert_eq!(unsafe { libc::mlock(middle.cast(), 1) }, 0);
            }
            // One stays, so that its span is swept and not dissolved.
            blocks.drain(1..).for_each(Live::free);
            whitebox::purge();
            // Whole runs can be unmapped instead, but not the pages of a span.
            let committed = check(&blocks).committed;
            assert!(
                size != 100 || is_locked || committed >= 60 * KIB,
                "nothing stood in the way of the purge"
            );
            blocks.extend((0..count).map(|_| Live::zeroed(layout(size, 8), 0xff).unwrap()));
            check(&blocks);
            blocks.into_iter().for_each(Live::free);
        }
        whitebox::purge();
        check([]);
    });
}
