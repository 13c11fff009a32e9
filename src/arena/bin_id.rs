//! Which stripe a CPU uses, and which bin a span belongs to.

use super::nodes::NODES;
use crate::pages::Span;
use crate::settings::{Settings, Sharing};
use crate::size_class::SizeClass;
use crate::sync::Relaxed;
use crate::sys::CpuId;
use crate::units::{ArenaId, Block, Stripe};

/// How many arenas new blocks may come from, or 0 for all. Only C's `mallopt` writes it.
#[cfg(all(feature = "override", target_os = "linux"))]
pub(crate) static MOST_ARENAS: Relaxed<usize> = Relaxed::zero();

/// Where a CPU gets its blocks.
#[inline]
pub(crate) fn stripe_of(cpu: CpuId, settings: &Settings) -> Stripe {
    let is_listed = settings.sharing == Sharing::ByNode && cpu.index() < settings.cpus;
    let stripe = if is_listed { NODES.stripe_of(cpu) } else { stripe_by_number(cpu, settings) };
    #[cfg(all(feature = "override", target_os = "linux"))]
    let stripe = match MOST_ARENAS.get() {
        0 => stripe,
        most => Stripe::new(stripe.index() % (most * Stripe::PER_ARENA)),
    };
    // `HEAP_COUNT=1` is one heap, and without caches an arena is a plain locked one.
    let is_one_heap = settings.sharing == Sharing::Evenly && settings.heap_count == 1;
    if is_one_heap || settings.cache == 0 { stripe.arena().stripe(0) } else { stripe }
}

/// The stripe that follows from a CPU's number alone.
#[inline]
pub(super) fn stripe_by_number(cpu: CpuId, settings: &Settings) -> Stripe {
    let arena = match settings.sharing {
        _ if cpu.index() >= settings.cpus => unexpected(cpu, settings.heap_count),
        Sharing::Pairs => cpu.index() / 2,
        Sharing::Evenly | Sharing::ByNode => scale(cpu, settings.heap_count, settings.cpus),
    };
    ArenaId::new(arena).stripe(cpu.index())
}

/// Whether a live small block came from `stripe`.
pub(crate) fn is_from(stripe: Stripe, block: Block) -> bool {
    BinId::decode(Span::bin_id_of(block.address())).is_some_and(|bin_id| bin_id.stripe == stripe)
}

#[inline]
fn scale(cpu: CpuId, arenas: usize, cpus: usize) -> usize {
    (u64::from(cpu.0) * arenas as u64 / (cpus as u64).max(1)) as usize
}

/// The arena for a CPU id beyond the CPU count. A container may report fewer CPUs than the ids that
/// it runs on, so such ids are scaled by the highest id seen so far.
#[cold]
fn unexpected(cpu: CpuId, arenas: usize) -> usize {
    /// One more than the highest id seen. A hint.
    static SEEN: Relaxed<usize> = Relaxed::zero();
    let cpus = cpu.index().saturating_add(1);
    if SEEN.get() < cpus {
        SEEN.raise_to(cpus);
    }
    scale(cpu, arenas, SEEN.get().max(cpus))
}

/// Identifies a bin. Each span's record holds one, which is how a freed small block finds its way
/// back to its bin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BinId {
    pub(super) stripe: Stripe,
    pub(super) class: SizeClass,
}

impl BinId {
    /// Packs the id into a word that is never zero.
    #[inline]
    pub(super) fn encode(self) -> u32 {
        u32::from_le_bytes([self.class.index() as u8 + 1, self.stripe.index() as u8, 0, 0])
    }

    #[inline]
    pub(super) fn decode(word: u32) -> Option<Self> {
        let [class, stripe, ..] = word.to_le_bytes().map(usize::from);
        Some(Self {
            class: SizeClass::from_index(class.wrapping_sub(1))?,
            stripe: Stripe::new(stripe),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arenas_of<const N: usize>(
        ids: [u32; N],
        cpus: usize,
        arenas: usize,
        sharing: Sharing,
    ) -> [usize; N] {
        let settings = Settings { cpus, heap_count: arenas, sharing, ..Settings::ONE_HEAP };
        ids.map(|id| stripe_of(CpuId(id), &settings).arena().index())
    }

    #[test]
    fn cpus_are_dealt_out_in_pairs_or_evenly() {
        assert_eq!(arenas_of([0, 1, 2, 15], 16, 8, Sharing::Pairs), [0, 0, 1, 7]);
        assert_eq!(arenas_of([254, 256, 511], 512, 128, Sharing::Pairs), [127, 0, 127]);
        assert_eq!(arenas_of([0, 5, 6, 15], 16, 3, Sharing::Evenly), [0, 0, 1, 2]);
        assert_eq!(arenas_of([24, 16, 8, 0, 4095], 2, 4, Sharing::Evenly), [3, 2, 1, 0, 3]);
    }
}
