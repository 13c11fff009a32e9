//! The rules, each alone, on counters and a clock that the tests make up.

mod ceiling;
mod density;
mod placement;
mod retention;
mod stagger;

use super::*;
use crate::settings::{Decay, Switch};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

fn usage(in_use: usize, free: usize) -> Usage {
    Usage { committed: in_use + free, free, limit: usize::MAX }
}

#[test]
fn memory_decays_after_the_decay_time_and_within_a_quarter_more() {
    for then in 0..=u8::MAX {
        let is_due =
            |epochs| Selection::Decayed(Epoch(then.wrapping_add(epochs))).covers(Epoch(then));
        assert_eq!([0, 4, 5].map(is_due), [false, false, true]);
    }
    assert_eq!([249, 250, 999, u32::MAX].map(|ms| Epoch::count_in(ms, 250)), [0, 1, 3, 5]);
    let decays = [Decay::AfterMs(1000), Decay::AfterMs(0), Decay::Never];
    assert_eq!(decays.map(epoch_ms), [Some(250), Some(5), None]);
}

#[test]
fn memory_is_sparse_while_under_a_quarter_of_the_fresh_pages_fault() {
    let (mut rule, mut now) = (
        Sparseness::new(),
        Evidence { fresh: 0, certain: 0, committed: 0, paging: Some(Default::default()) },
    );
    for (written_mib, is_sparse) in [(1, true), (4, false), (16, false), (3, true)] {
        assert!(!rule.is_due(now.fresh + 15 * MIB) && rule.is_due(now.fresh + 16 * MIB));
        now.fresh += 16 * MIB;
        now.paging.as_mut().unwrap().faults += written_mib * 256;
        assert_eq!(rule.judge(now, 4 * KIB), is_sparse);
    }
    assert!(!rule.judge(Evidence { fresh: 999 * MIB, paging: None, ..now }, 4 * KIB));
}

#[test]
fn a_growing_heap_asks_for_a_thread_once_in_8_mib() {
    let asks = |setting| {
        let steps = (0..100 * MIB).step_by(GROWTH_STEP);
        steps.filter(|&at| wants_background_thread(setting, at, at + GROWTH_STEP)).count()
    };
    assert_eq!([Switch::Off, Switch::Auto].map(asks), [0, 12]);
    assert!(wants_background_thread(Switch::On, 0, 0));
}

#[test]
fn a_budget_ends_with_its_bytes_or_its_effort() {
    let mut budget = Budget::new(MIB, 0);
    budget.note_returned(MIB);
    assert_eq!(budget.room(), 0);

    let mut budget = Budget::slice();
    let calls = core::iter::from_fn(|| (budget.room() != 0).then(|| budget.spend(Budget::CALL)));
    assert_eq!(calls.count(), 128);

    let mut budget = Budget::UNLIMITED;
    budget.spend(usize::MAX);
    assert_eq!(budget.room(), usize::MAX);
}

#[test]
fn a_trim_leaves_small_caches_alone() {
    assert_eq!(Trim::of(64 * KIB, MIB, false), Trim::Nothing);
    assert_eq!(Trim::of(MIB, MIB, false), Trim::FreeRuns);
    assert_eq!(Trim::of(0, 2 * MIB, false), Trim::Everything);
    assert_eq!(Trim::of(0, 0, true), Trim::Everything);
}
