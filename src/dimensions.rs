//! The sizes of the heap's fixed tables, and how many times its loops try.
//!
//! The loom models replace this file with smaller figures, so that a few calls reach every path.

/// CPU ids below this get a cache of their own. It is the most that Linux can be built for.
pub(crate) const MOST_CPUS: usize = 8192;
pub(crate) const MOST_ARENAS: usize = 128;
/// NUMA nodes beyond this many share pools.
pub(crate) const MOST_NODES: usize = 8;
/// The most gaps in the address space that are remembered for reuse.
pub(crate) const MOST_HOLES: usize = 4096;
/// The entries in the hash table of which arena each thread uses.
pub(crate) const THREAD_RECORDS: usize = 2048;

/// Size classes are 16 bytes apart up to this size.
pub(crate) const EVEN_CLASSES_UP_TO: usize = 512;
/// How many size classes there are for each doubling above that.
pub(crate) const CLASSES_PER_DOUBLING: usize = 8;

/// The most blocks in one stack of a cache.
pub(crate) const MOST_STACKED: usize = 2048;
/// Each class has two areas for its stack. While its capacity is at most this, it uses its
/// *starter* area. Those lie close together, so a small program touches few pages. A larger stack
/// moves to the class's full-sized area.
pub(crate) const STARTER: usize = 16;
/// How often a class must miss at a capacity of [`STARTER`] before its stack moves to its
/// full-sized area, which touches another page.
pub(crate) const STARTER_MISSES: u8 = 12;
/// The unused slots between two full-sized areas. They keep the busy ends of the stacks in
/// different sets of the processor's cache.
pub(crate) const STACK_GAP: usize = 24;
/// A thread that arrives on a CPU often frees blocks that lie beside another CPU's. Reusing them
/// there would cause false sharing. The fast path cannot recognise such blocks, so the first frees
/// of each class, this many, take the slow path, which sends them back to their arena.
pub(crate) const CHECKED_FREES: u8 = 32;
/// How many times a slow path tries to open its stack before it bypasses the cache.
pub(crate) const OPENING_TRIES: usize = 4;

/// The most threads that can have a slab at one time.
pub(crate) const MOST_LEASES: usize = 2048;
/// How many leases a thread can choose from.
pub(crate) const LEASE_CHOICES: usize = 8;

/// The most private arenas at one time, and how many of their records are mapped at once.
#[cfg(feature = "heaps")]
pub(crate) const MOST_PRIVATE_ARENAS: usize = if usize::BITS > 32 { 1 << 20 } else { 1 << 14 };
#[cfg(feature = "heaps")]
pub(crate) const PRIVATE_ARENAS_IN_GROUP: usize = usize::BITS as usize;
/// Threads in scopes beyond this many have no stash, and take their arena's lock for each call.
#[cfg(feature = "heaps")]
pub(crate) const MOST_STASHES: usize = 4096;
/// The most private arenas that have a front at one time, and how many calls earn one.
#[cfg(feature = "heaps")]
pub(crate) const MOST_FRONTS: usize = 128;
#[cfg(feature = "heaps")]
pub(crate) const CALLS_WORTH_A_FRONT: u8 = 32;
/// The most blocks in one stack of a stash. It is no power of two, for the reason of [`STACK_GAP`].
#[cfg(feature = "heaps")]
pub(crate) const MOST_STASHED: usize = 248;

/// How often a thread backs off before it sleeps on a lock. That takes a few microseconds, which is
/// about what going to sleep would cost.
pub(crate) const SPIN_ROUNDS: u32 = 12;

/// With this many slabs, most of their holders cannot be running.
#[inline]
pub(crate) fn plenty_of_slabs(cpus: usize) -> usize {
    2 * cpus + 2
}

/// A heavy fence interrupts every CPU that the process is running on. A thread gets an unfenced
/// lease once its own fences have cost about as much, so that heavy ones are a bounded share of the
/// work.
#[inline]
pub(crate) fn hits_worth_a_heavy_fence(cpus: usize) -> u32 {
    512 * cpus.min(64) as u32
}
