//! Columns that are walked in lockstep fall into different sets of the processor's cache, and are
//! still blocks like any other.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::block::Block;
use crate::support::runner::Case;
use crate::support::setup::MATRIX;
use crate::support::{KIB, MIB};

pub fn cases() -> Vec<Case> {
    cases![
        MATRIX => [
            columns_begin_in_different_cache_sets,
            columns_keep_their_contents_as_they_are_resized,
            freed_columns_serve_aligned_and_zeroed_requests,
        ],
    ]
}

fn table(columns: usize, size: impl Fn(usize) -> usize) -> Vec<Block> {
    (0..columns).map(|column| Block::filled(size(column), column as u8 | 1)).collect()
}

fn columns_begin_in_different_cache_sets() {
    for rows in [256, 512, 3 * KIB, 4 * KIB, 10_000, 32_769, 128 * KIB] {
        let mut sets = BTreeMap::<usize, usize>::new();
        for column in &table(128, |column| rows * [4, 8, 16][column % 3]) {
            *sets.entry(column.start().addr() % (4 * KIB) / 64).or_default() += 1;
        }
        // A set of the first cache holds 8 or 12 lines. Spans begin at random among 32 sets.
        assert!(sets.len() >= 24 && sets.values().all(|&count| count <= 16), "{rows}: {sets:?}");
        coreheap::purge();
    }
}

fn columns_keep_their_contents_as_they_are_resized() {
    let mut random = Rng::with_seed(0);
    for size in [12 * KIB, 64 * KIB, 256 * KIB, 300_000, MIB] {
        let mut table = table(40, |_| size);
        for _ in 0..200 {
            let index = random.usize(..table.len());
            let (column, value) = (&mut table[index], index as u8 | 1);
            let old = column.size();
            column.resize(match random.u32(..50) {
                0 => 17 * MIB,
                1..10 => old.min(MIB) + 1,
                _ => random.usize(size / 8..3 * size),
            });
            assert!(column.holds(0, old.min(column.size()), value));
            column.fill(value);
        }
        assert!(table.iter().enumerate().all(|(index, column)| column.is_all(index as u8 | 1)));
    }
}

fn freed_columns_serve_aligned_and_zeroed_requests() {
    for size in [16 * KIB, 64 * KIB, 512 * KIB] {
        for align in [16, 64, 128, 4 * KIB] {
            drop(table(40, |_| size));
            // `Block` checks the alignment.
            let zeroed: Vec<_> = (0..40).map(|_| Block::try_zeroed(size, align).unwrap()).collect();
            assert!(zeroed.iter().all(|block| block.is_all(0)));
        }
    }
}
