//! The samples: a total for each origin, and the blocks that are still live.

use core::hash::{BuildHasherDefault, Hasher};
use core::num::NonZeroUsize;
use core::ops::{AddAssign, Range};

use hashbrown::HashTable;

use super::mapped::{MappedMap, MappedVec, Pages, WordHasher};
use super::{countdown, watch};

/// An estimate of some blocks.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) blocks: f64,
    pub(crate) bytes: f64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.blocks += other.blocks;
        self.bytes += other.bytes;
    }
}

/// One call stack's blocks of one [`magnitude`] in one heap.
struct Origin {
    /// Its part of [`Samples::frames`].
    frames: Range<usize>,
    magnitude: u32,
    heap: u32,
    hash: u64,
    allocated: Usage,
}

/// The figures of one origin.
#[derive(Clone, Copy)]
pub(crate) struct Totals {
    pub(crate) allocated: Usage,
    pub(crate) live: Usage,
    /// The power of two that its blocks' sizes round up to.
    pub(crate) size_limit: u64,
    /// The id of the `Heap` that its blocks are in, or 0.
    pub(crate) heap: u32,
}

#[allow(unused_variables, unreachable_code, reason = "only some builds have heaps")]
fn heap_of(address: usize) -> u32 {
    #[cfg(all(feature = "heaps", not(tiny_backend)))]
    return crate::pages::members::arena_of(address).map_or(0, |id| id.0.get());
    0
}

/// Sizes have the same magnitude if they round up to the same power of two.
pub(crate) fn magnitude(size: usize) -> u32 {
    size.saturating_sub(1).leading_zeros()
}

/// A sampled block.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    origin: usize,
    size: usize,
    /// How many blocks it stands for.
    weight: f64,
    /// The profile that `origin` belongs to.
    generation: usize,
}

impl Sample {
    fn usage(self) -> Usage {
        Usage { blocks: self.weight, bytes: self.weight * self.size as f64 }
    }
}

/// Where the system refuses it memory, a sample is dropped.
pub(super) struct Samples {
    origins: MappedVec<Origin>,
    /// Return addresses, each stack's innermost first.
    frames: MappedVec<usize>,
    /// Finds each of `origins`.
    index: HashTable<usize, Pages>,
    /// By address. These are the blocks that [`watch`] counts.
    live: MappedMap<usize, Sample>,
    generation: usize,
    /// The threads that are inside the profiler.
    pub(super) excused: MappedVec<NonZeroUsize>,
}

impl Samples {
    pub(super) const fn new() -> Self {
        Self {
            origins: MappedVec::new_in(Pages),
            frames: MappedVec::new_in(Pages),
            index: HashTable::new_in(Pages),
            live: MappedMap::with_hasher_in(BuildHasherDefault::new(), Pages),
            generation: 0,
            excused: MappedVec::new_in(Pages),
        }
    }

    pub(super) fn clear(&mut self) {
        self.live.keys().copied().for_each(watch::remove);
        let before = core::mem::replace(self, Self::new());
        (self.generation, self.excused) = (before.generation.wrapping_add(1), before.excused);
    }

    pub(super) fn add(&mut self, address: usize, size: usize, frames: &[usize]) -> Option<()> {
        let origin = self.origin(frames, magnitude(size), heap_of(address))?;
        let weight = countdown::weight(size);
        let sample = Sample { origin, size, weight, generation: self.generation };
        self.origins.get_mut(origin)?.allocated += sample.usage();
        self.keep(address, sample)
    }

    fn origin(&mut self, frames: &[usize], magnitude: u32, heap: u32) -> Option<usize> {
        let mut hasher = WordHasher::default();
        frames
            .iter()
            .chain(&[magnitude as usize, heap as usize])
            .for_each(|&word| hasher.write_usize(word));
        let (hash, origins, all) = (hasher.finish(), &mut self.origins, &mut self.frames);
        let is_same = |origin: &Origin| {
            (origin.magnitude, origin.heap) == (magnitude, heap)
                && all.get(origin.frames.clone()) == Some(frames)
        };
        if let Some(&known) = self.index.find(hash, |&at| origins.get(at).is_some_and(is_same)) {
            return Some(known);
        }
        all.try_reserve(frames.len()).ok()?;
        origins.try_reserve(1).ok()?;
        let hash_of = |&at: &usize| origins.get(at).map_or(0, |origin| origin.hash);
        self.index.try_reserve(1, hash_of).ok()?;
        self.index.insert_unique(hash, origins.len(), hash_of);
        let (range, none) = (all.len()..all.len() + frames.len(), Usage::default());
        all.extend_from_slice(frames);
        origins.push(Origin { frames: range, magnitude, heap, hash, allocated: none });
        Some(origins.len() - 1)
    }

    fn keep(&mut self, address: usize, sample: Sample) -> Option<()> {
        self.live.try_reserve(1).ok()?;
        self.live.insert(address, sample).is_none().then(|| watch::add(address))
    }

    pub(super) fn take(&mut self, address: usize) -> Option<Sample> {
        self.live.remove(&address).inspect(|_| watch::remove(address))
    }

    #[cfg(all(feature = "heaps", not(tiny_backend)))]
    pub(super) fn take_all(&mut self, chosen: impl Fn(usize) -> bool) {
        self.live.extract_if(|&address, _| chosen(address)).for_each(|(at, _)| watch::remove(at));
    }

    /// Undoes [`Self::take`], for a block that has lived on, perhaps with a new size.
    pub(super) fn put_back(&mut self, address: usize, sample: Sample, size: Option<usize>) {
        let size = size.unwrap_or(sample.size);
        if sample.generation == self.generation
            && let Some(origin) = self.origins.get_mut(sample.origin)
        {
            origin.allocated.bytes += sample.weight * size.saturating_sub(sample.size) as f64;
            self.keep(address, Sample { size, ..sample });
        }
    }

    #[cfg(feature = "override")]
    pub(super) fn has_live_blocks(&self) -> bool {
        !self.live.is_empty()
    }

    pub(super) fn generation(&self) -> usize {
        self.generation
    }

    pub(super) fn stack(&self, origin: usize) -> Option<&[usize]> {
        self.frames.get(self.origins.get(origin)?.frames.clone())
    }

    /// The live blocks are added up each time, since a running sum would drift.
    pub(super) fn totals(&self) -> Option<MappedVec<Totals>> {
        let mut totals = MappedVec::new_in(Pages);
        totals.try_reserve_exact(self.origins.len()).ok()?;
        totals.extend(self.origins.iter().map(|origin| Totals {
            allocated: origin.allocated,
            live: Usage::default(),
            size_limit: 1 << (usize::BITS - origin.magnitude),
            heap: origin.heap,
        }));
        for sample in self.live.values() {
            totals.get_mut(sample.origin)?.live += sample.usage();
        }
        Some(totals)
    }
}
