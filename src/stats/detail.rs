//! A snapshot's rows: one for each arena, and one for each size class.
//!
//! A snapshot cannot allocate, so it has room for the most rows that there can be. They are stored
//! tightly, because it lives on its caller's stack.

use core::fmt;
use core::ops::Range;

/// One arena's part of the heap.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ArenaStats {
    /// Its number, as [`heap_of`](crate::heap_of) gives it.
    pub index: usize,
    /// How many CPUs allocate from it. Zero for the tiny heap, which does not tell CPUs apart.
    pub cpus: usize,
    /// The shortest range that holds the ids of those CPUs.
    pub cpu_ids: Range<usize>,
    /// Bytes in its blocks that are live or in some CPU's cache. At most `committed`.
    pub used: usize,
    /// Bytes in the pages that its blocks keep in use. Whole free runs belong to no arena.
    pub committed: usize,
    /// How many of its blocks have come back from a CPU of another arena.
    pub came_home: usize,
    /// How often a thread has found one of its locks held.
    pub lock_waits: usize,
}

/// The blocks of one size class, in all arenas.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct SizeClassStats {
    /// The largest request that it serves, in bytes.
    pub size: usize,
    /// Bytes in its live blocks.
    pub allocated: usize,
    /// How many blocks the program holds.
    pub live_blocks: usize,
    /// How many free blocks the CPUs' caches hold.
    pub cached_blocks: usize,
    /// How many free slots its spans have. No other class can use that memory.
    pub free_blocks: usize,
}

/// An [`ArenaStats`] as it is stored.
#[derive(Clone, Copy)]
pub(crate) struct ArenaRow {
    pub(crate) used: usize,
    pub(crate) committed: usize,
    pub(crate) came_home: usize,
    pub(crate) lock_waits: usize,
    pub(crate) cpus: u16,
    pub(crate) first_cpu: u16,
    pub(crate) end_cpu: u16,
}

/// A [`SizeClassStats`] as it is stored.
#[derive(Clone, Copy)]
pub(crate) struct ClassRow {
    pub(crate) size: u32,
    pub(crate) cached: u32,
    pub(crate) live: usize,
    pub(crate) free: usize,
}

#[derive(Clone)]
pub(crate) struct Detail {
    pub(crate) arena_count: usize,
    pub(crate) class_count: usize,
    pub(crate) arenas: [ArenaRow; Self::MOST_ARENAS],
    pub(crate) classes: [ClassRow; Self::MOST_CLASSES],
}

/// The tiny heap is one arena without classes, and may run on a stack of a few kilobytes.
const IS_PER_CPU: bool = cfg!(not(tiny_backend));

impl Detail {
    pub(crate) const MOST_ARENAS: usize = if IS_PER_CPU { 128 } else { 1 };
    pub(crate) const MOST_CLASSES: usize = if IS_PER_CPU { 120 } else { 0 };

    pub(super) const EMPTY: Self = {
        let arena = ArenaRow {
            used: 0,
            committed: 0,
            came_home: 0,
            lock_waits: 0,
            cpus: 0,
            first_cpu: 0,
            end_cpu: 0,
        };
        let class = ClassRow { size: 0, live: 0, cached: 0, free: 0 };
        Self {
            arena_count: 1,
            class_count: 0,
            arenas: [arena; Self::MOST_ARENAS],
            classes: [class; Self::MOST_CLASSES],
        }
    };

    pub(super) fn arenas(&self) -> impl ExactSizeIterator<Item = ArenaStats> {
        self.arenas.iter().take(self.arena_count).enumerate().map(|(index, row)| ArenaStats {
            index,
            cpus: row.cpus.into(),
            cpu_ids: row.first_cpu.into()..row.end_cpu.into(),
            used: row.used,
            committed: row.committed,
            came_home: row.came_home,
            lock_waits: row.lock_waits,
        })
    }

    pub(super) fn size_classes(&self) -> impl ExactSizeIterator<Item = SizeClassStats> {
        self.classes.iter().take(self.class_count).map(|row| SizeClassStats {
            size: row.size as usize,
            allocated: row.live.saturating_mul(row.size as usize),
            live_blocks: row.live,
            cached_blocks: row.cached as usize,
            free_blocks: row.free,
        })
    }
}

impl fmt::Debug for Detail {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.arenas()).entries(self.size_classes()).finish()
    }
}
