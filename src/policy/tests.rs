//! Each rule alone, on counters that a test makes up.

use super::*;

fn usage(in_use: usize, free: usize) -> Usage {
    Usage { committed: (in_use + free) * MIB, free: free * MIB, limit: usize::MAX }
}

#[test]
fn memory_decays_after_a_whole_decay_time_even_where_the_epochs_wrap() {
    for then in [0, 100, 253] {
        let later = |epochs| Epoch(u8::wrapping_add(then, epochs)).has_outlasted(Epoch(then));
        assert_eq!([0, 4, 5].map(later), [false, false, true]);
    }
    assert_eq!([0, 260, u32::MAX].map(|ms| Epoch::count_in(ms, 250)), [0, 1, 5]);
}

#[test]
fn growth_gives_back_what_is_beyond_the_slack_but_no_more_than_it_took() {
    let returned =
        |in_use, free, grown| runs_after_growth(usage(in_use, free), grown * MIB).room() / MIB;
    assert_eq!([returned(0, 32, 8), returned(100, 82, 8)], [0, 0]);
    assert_eq!([returned(100, 85, 8), returned(100, 500, 8), returned(0, 500, 300)], [3, 8, 300]);
}

#[test]
fn a_sweep_is_one_step_however_much_the_heap_grew() {
    assert_eq!([32, 33].map(|it| sweep_after_growth(usage(it, 0), MIB).room()), [0, 2 * MIB]);
    let mut budget = sweep_after_growth(usage(2048, 0), 1024 * MIB);
    (0..700).for_each(|_| budget.spend(Budget::CALL));
    assert_eq!(budget.room(), 0);
}

#[test]
fn the_soft_limit_acts_a_little_early_and_rests_longer_the_further_it_is_passed() {
    let with_limit = |in_use| Usage { limit: 320 * MIB, ..usage(in_use, 0) };
    assert_eq!([310, 315].map(|it| over_limit(with_limit(it), 0).room()), [0, 5 * MIB]);
    assert_eq!([320, 720].map(|it| rest_under_pressure(with_limit(it))), [GROWTH_STEP, 100 * MIB]);
}

#[test]
fn freeing_gives_back_what_is_beyond_64_mib_and_the_memory_in_use() {
    let returned = |in_use, free| runs_after_freeing(usage(in_use, free)).room() / MIB;
    assert_eq!([returned(0, 56), returned(200, 256), returned(0, 1024)], [0, 0, 970]);
}

#[test]
fn a_program_loops_from_when_it_regrows_until_it_has_had_no_excess_for_the_decay_time() {
    assert_eq!(Looping::No.after_growth(), Looping::No);
    let gave_back = Looping::No.after_excess(Epoch(10));
    assert_eq!(gave_back.after_epoch(Epoch(15)).after_growth(), Looping::No);
    let looping = gave_back.after_epoch(Epoch(14)).after_growth().after_excess(Epoch(14));
    assert_eq!(looping.after_epoch(Epoch(18)), Looping::Yes(Epoch(14)));
    assert_eq!(looping.after_epoch(Epoch(19)), Looping::No);
}

/// Hands out 2 MiB for each figure, of which that many percent are faulted in, and returns the last
/// verdict.
fn verdict(percents: &[usize], peak_rss: fn(usize) -> usize) -> bool {
    let (mut evidence, mut handed_out, mut faulted) = (Evidence::new(), 16 * MIB, 0);
    let verdicts = [0].iter().chain(percents).map(|percent| {
        (handed_out, faulted) = (handed_out + 2 * MIB, faulted + 2 * MIB / 100 * percent);
        evidence.is_dense(Totals {
            handed_out,
            faulted,
            committed: handed_out,
            on_huge_pages: 0,
            peak_rss: peak_rss(handed_out),
        })
    });
    verdicts.fold(false, |_, verdict| verdict)
}

#[test]
fn the_evidence_follows_what_the_program_has_lately_done() {
    assert!(verdict(&[90], |all| all) && !verdict(&[60; 9], |all| all));
    for dense in 1..20 {
        assert!(!verdict(&[&[100; 20][..dense], &[10]].concat(), |all| all));
    }
    assert!(verdict(&[[0; 50].as_slice(), &[100; 8]].concat(), |all| all));
}

#[test]
fn faults_that_do_not_fill_the_heap_are_no_evidence() {
    assert!(!verdict(&[100; 9], |all| all / 8 * 5));
    // The peak of a large parent.
    assert!(!verdict(&[100; 9], |_| 1024 * MIB));
    // Many faults elsewhere are not saved up for later.
    assert!(!verdict(&[5000, 0], |all| all));
}

#[test]
fn a_huge_block_is_zeroed_by_the_system_unless_pages_must_stay() {
    let never_probed = || unreachable!();
    assert_eq!(zeroing(32 * MIB, true, never_probed), Zeroing::Discard);
    assert_eq!(zeroing(PAGE, true, never_probed), Zeroing::Write);
    assert_eq!(zeroing(12 * MIB, true, || true), Zeroing::Write);
    assert_eq!(zeroing(12 * MIB, true, || false), Zeroing::Discard);
    for len in [MIB, 32 * MIB] {
        assert_eq!(zeroing(len, false, || false), Zeroing::WriteUnlessBlank);
    }
}

#[test]
fn a_stripe_keeps_more_gaps_only_where_it_needs_them_and_many_share_the_pool() {
    let kept = |(live, busy)| spare_for_large_blocks(live * MIB, busy) / MIB;
    assert_eq!([(999, 8), (8, 256), (40, 64), (999, 16), (999, 256)].map(kept), [4, 4, 20, 8, 32]);
}

#[test]
fn headroom_makes_the_moves_of_a_growing_block_few() {
    let lens = core::iter::successors(Some(256 * KIB), |&len| Some(with_headroom(len, len + 1)));
    assert!(lens.take_while(|&len| len < 1024 * MIB).count() < 30);
}

#[test]
fn shape_decides_first_and_evidence_only_for_a_block_that_is_small_beside_the_heap() {
    let unknown =
        |len, committed, dense| page_size(Density::Unknown, len * MIB, usage(committed, 0), dense);
    assert_eq!(
        [0, 1].map(|it| page_size(Density::Dense, SEGMENT, usage(it, 0), 0)),
        [PageSize::Small, PageSize::Huge]
    );
    assert_eq!(
        [unknown(1, 4, 0), unknown(13, 4, MIB), unknown(51, 100, MIB)],
        [PageSize::Small; 3]
    );
    assert_eq!(
        [unknown(12, 4, MIB), unknown(50, 100, MIB)],
        [PageSize::Huge, PageSize::ByEvidence]
    );
}
