//! What the slabs share: how they are reached, which CPU holds which, and their total capacity.

use crossbeam_utils::CachePadded;

use crate::settings::{Settings, Switch};
use crate::sync::Relaxed;
use crate::sync::atomic::{AtomicU16, Ordering};
use crate::sys::{CpuId, fence, rseq};

/// How threads get exclusive access to a slab. The choice holds for the life of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Rseq,
    Portable,
}

impl Access {
    /// Chooses the path and registers with the system for it. Returns `None` if the caches are off.
    /// It may allocate.
    pub(crate) fn set_up(settings: &Settings) -> Option<Self> {
        if settings.cache == 0 {
            None
        } else if settings.rseq != Switch::Off && rseq::enable() {
            Some(Self::Rseq)
        } else {
            fence::enable();
            Some(Self::Portable)
        }
    }
}

/// A slab's number. They are made in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SlabId(pub(super) u16);

impl SlabId {
    pub(super) const LIMIT: usize = CpuId::LIMIT;

    /// Encodes the id for a word in which zero means no slab.
    fn encode(self) -> u16 {
        self.0 + 1
    }

    #[inline]
    pub(super) fn decode(word: u16) -> Option<Self> {
        word.checked_sub(1).map(Self)
    }

    pub(super) fn store(self, word: &Relaxed<u16>) {
        word.set_if_changed(self.encode());
    }
}

pub(crate) struct Directory {
    /// With rseq, the slab that each CPU holds. It changes under that slab's lock.
    held_by_cpu: [AtomicU16; CpuId::LIMIT],
    /// The total capacity of all slabs, in bytes.
    pub(super) room: CachePadded<Relaxed<usize>>,
}

impl Directory {
    pub(super) const fn new() -> Self {
        Self {
            held_by_cpu: [const { AtomicU16::new(0) }; CpuId::LIMIT],
            room: CachePadded::new(Relaxed::zero()),
        }
    }

    /// Records that `cpu` holds a slab, unless it holds one already.
    pub(super) fn reserve(&self, cpu: CpuId, id: SlabId) -> bool {
        // Acquire: pairs with `unreserve`, so that the last slab is stopped before this one starts.
        let reserve = |held: &AtomicU16| {
            held.compare_exchange(0, id.encode(), Ordering::Acquire, Ordering::Relaxed).is_ok()
        };
        self.held_by_cpu.get(cpu.index()).is_some_and(reserve)
    }

    pub(super) fn unreserve(&self, cpu: CpuId) {
        // Release: see `reserve`.
        self.held_by_cpu.get(cpu.index()).inspect(|held| held.store(0, Ordering::Release));
    }

    /// The slab that `cpu` held a moment ago.
    #[inline]
    pub(super) fn held_by(&self, cpu: CpuId) -> Option<SlabId> {
        // Relaxed: this is only a hint, which is confirmed under the slab's lock.
        SlabId::decode(self.held_by_cpu.get(cpu.index())?.load(Ordering::Relaxed))
    }
}
