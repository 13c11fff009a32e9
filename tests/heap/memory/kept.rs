//! With a decay of `never`, no page is given back, moved or replaced.

use std::sync::atomic::Ordering::Relaxed;

use crate::support::block::{Block, build, check_and_free, mixed_size};
use crate::support::child::skip_unless;
use crate::support::linux::fake;
use crate::support::runner::Case;
use crate::support::setup::DEFAULT;
use crate::support::{KIB, MIB};

pub fn cases() -> Vec<Case> {
    cases![[DEFAULT.with("never", &[("COREHEAP_DECAY", "never")])] => [whatever_the_program_does]]
}

fn whatever_the_program_does() {
    fake::require();
    // With 32 bits the system places new mappings, and aligning one unmaps addresses too.
    skip_unless(usize::BITS > 32, "64 bits");
    // The heap tries out `madvise` once.
    coreheap::purge();
    let before = (fake::OWN_RETURNED.get(), fake::REMAPS.load(Relaxed));
    for size in [100 * KIB, 4 * MIB, 40 * MIB] {
        Block::new(size).write(0, 1, 7);
        let [mut first, second] = [(); 2].map(|()| Block::zeroed(size));
        assert!(first.holds(0, 1, 0) && second.holds(0, 1, 0));
        first.resize(3 * size);
        first.resize(size / 8);
    }
    check_and_free(build(100 * MIB, mixed_size, 0));
    drop(Block::new(300 * MIB));
    assert_eq!((fake::OWN_RETURNED.get(), fake::REMAPS.load(Relaxed)), before);
}
