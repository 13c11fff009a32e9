//! Checking without a lock that a block which is being freed was not sampled.
//!
//! This is a counting Bloom filter with two entries for each sampled block. The first is keyed by
//! the block's page, so nearly every free reads one byte that frees of its neighbours have just
//! read. The second is keyed by its address, so that the other blocks of that page need not take
//! the lock.

use super::mapped::scramble;
use crate::sync::Relaxed;

const PAGE: usize = 4 << 10;
const LEN: usize = 1 << 20;

/// Written under the samples' lock. Whoever frees a block has it from the thread that allocated it,
/// and so sees that thread's counts. One that has reached the maximum stays there.
static COUNTS: [Relaxed<u8>; LEN] = [const { Relaxed::zero() }; LEN];
/// Until it is set the counts are not read, so an idle profiler causes no page fault.
static IS_IN_USE: Relaxed<bool> = Relaxed::zero();

#[inline(always)]
fn by_page(address: usize) -> &'static Relaxed<u8> {
    &COUNTS[address / PAGE % LEN]
}

#[inline]
fn by_address(address: usize) -> &'static Relaxed<u8> {
    &COUNTS[scramble(address as u64) as usize % LEN]
}

/// Whether a sampled block may start in the same page.
#[inline(always)]
pub(crate) fn is_near(address: usize) -> bool {
    IS_IN_USE.get() && by_page(address).get() != 0
}

/// Whether a sampled block may start here.
#[inline]
pub(super) fn is_likely(address: usize) -> bool {
    is_near(address) && by_address(address).get() != 0
}

pub(super) fn add(address: usize) {
    IS_IN_USE.set_if_changed(true);
    change(address, 1);
}

pub(super) fn remove(address: usize) {
    change(address, -1);
}

fn change(address: usize, step: i8) {
    for count in [by_page(address), by_address(address)] {
        if count.get() != u8::MAX {
            count.set(count.get().wrapping_add_signed(step));
        }
    }
}
