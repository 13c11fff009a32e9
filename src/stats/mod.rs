//! What [`stats`](crate::stats()) returns.

mod detail;
#[cfg(feature = "serde")]
mod serialize;
mod table;

use core::fmt;

pub(crate) use detail::Detail;
pub use detail::{ArenaStats, SizeClassStats};
pub(crate) use table::Bytes;

/// Where the heap's memory is, in bytes. In every snapshot,
/// `allocated + cached <= active <= committed <= mapped` and `committed <= peak_committed`.
///
/// `Display` prints it as a table. With the feature `serde` it is `Serialize`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// In live blocks, each rounded up to its size class. Exact while no thread allocates or frees.
    pub allocated: usize,
    /// In pages that hold live or cached blocks, or share a span with them.
    pub active: usize,
    /// In pages that have been handed out and have not gone back to the system.
    pub committed: usize,
    /// Address space for blocks.
    pub mapped: usize,
    /// An estimate of the allocator's own records. It is part of no other field.
    pub metadata: usize,
    /// In free blocks that the CPUs' caches hold.
    pub cached: usize,
    /// The most that `committed` has been.
    pub peak_committed: usize,
    /// About how much [`purge`](crate::purge) would give back now: free pages, those between live
    /// blocks included, and cached blocks. At most `committed - allocated`. Zero for the tiny heap.
    pub reclaimable: usize,
    /// All that has ever gone back to the system. It wraps. Zero for the tiny heap.
    pub returned: usize,
    /// How many requests the hard limit has turned down.
    pub refused: usize,
    /// How most allocations are served.
    pub fast_path: FastPath,
    /// How often a thread has had to wait for a cache that another thread's slow path was using.
    /// Unlike [`ArenaStats::lock_waits`], this does not fall with more arenas.
    pub cache_waits: usize,
    pub(crate) detail: Detail,
}

impl Stats {
    /// A heap with one arena, no size classes and no memory.
    pub(crate) const EMPTY: Self = Self {
        allocated: 0,
        active: 0,
        committed: 0,
        mapped: 0,
        metadata: 0,
        cached: 0,
        peak_committed: 0,
        reclaimable: 0,
        returned: 0,
        refused: 0,
        fast_path: FastPath::Locked,
        cache_waits: 0,
        detail: Detail::EMPTY,
    };

    /// Every configured arena, by its number, as it was when the snapshot was taken.
    pub fn arenas(&self) -> impl ExactSizeIterator<Item = ArenaStats> {
        self.detail.arenas()
    }

    /// Every size class, smallest first, as it was when the snapshot was taken. The rest of
    /// [`allocated`](Self::allocated) is in blocks that are too large, or too strictly aligned, for
    /// any class.
    pub fn size_classes(&self) -> impl ExactSizeIterator<Item = SizeClassStats> {
        self.detail.size_classes()
    }
}

/// How most allocations are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum FastPath {
    /// From a cache for each CPU, by restartable sequences: no lock and no atomic instruction.
    Rseq,
    /// From a cache that the thread has leased, with no lock. This is used where restartable
    /// sequences are not.
    Portable,
    /// With no cache, under an arena's lock.
    Locked,
}

impl fmt::Display for FastPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Rseq => "rseq",
            Self::Portable => "portable",
            Self::Locked => "locked",
        })
    }
}
