//! The allocator's `dimensions`, made so small that a few calls reach every path.

pub(crate) const MOST_CPUS: usize = 4;
pub(crate) const MOST_ARENAS: usize = 2;
pub(crate) const MOST_NODES: usize = 2;
pub(crate) const MOST_HOLES: usize = 4;
pub(crate) const THREAD_RECORDS: usize = 2;

pub(crate) const EVEN_CLASSES_UP_TO: usize = 128;
pub(crate) const CLASSES_PER_DOUBLING: usize = 1;

pub(crate) const MOST_STACKED: usize = 4;
pub(crate) const STARTER: usize = 2;
pub(crate) const STARTER_MISSES: u8 = 0;
/// Larger than the real one, so that even these short stacks lie on pages that can be given back.
pub(crate) const STACK_GAP: usize = 1024;
pub(crate) const CHECKED_FREES: u8 = 0;
pub(crate) const OPENING_TRIES: usize = 2;

pub(crate) const MOST_LEASES: usize = 2;
pub(crate) const LEASE_CHOICES: usize = 2;

pub(crate) const MOST_PRIVATE_ARENAS: usize = 4;
pub(crate) const PRIVATE_ARENAS_IN_GROUP: usize = 2;
pub(crate) const MOST_STASHES: usize = 2;
pub(crate) const MOST_FRONTS: usize = 2;
pub(crate) const CALLS_WORTH_A_FRONT: u8 = 2;
pub(crate) const MOST_STASHED: usize = 4;

pub(crate) const SPIN_ROUNDS: u32 = 0;

pub(crate) fn plenty_of_slabs(_cpus: usize) -> usize {
    1
}

pub(crate) fn hits_worth_a_heavy_fence(_cpus: usize) -> u32 {
    1
}
