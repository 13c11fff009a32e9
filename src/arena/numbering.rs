//! `heaps[cpu / 2]`: the stripe that follows from a CPU's number.

use crate::settings::{Settings, Sharing};
use crate::sync::Relaxed;
use crate::sys::CpuId;
use crate::units::{ArenaId, StripeId};

/// The stripe that follows from a CPU's number alone.
#[inline]
pub(super) fn stripe_by_number(cpu: CpuId, settings: &Settings) -> StripeId {
    let arena = match settings.sharing {
        _ if cpu.index() >= settings.cpus => unexpected(cpu, settings.heap_count),
        Sharing::Pairs => cpu.index() / 2,
        Sharing::Evenly | Sharing::ByNode => scale(cpu, settings.heap_count, settings.cpus),
    };
    ArenaId::new(arena).stripe(cpu.index())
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
        ids.map(|id| stripe_by_number(CpuId(id), &settings).arena().index())
    }

    #[test]
    fn cpus_are_dealt_out_in_pairs_or_evenly() {
        assert_eq!(arenas_of([0, 1, 2, 15], 16, 8, Sharing::Pairs), [0, 0, 1, 7]);
        assert_eq!(arenas_of([254, 256, 511], 512, 128, Sharing::Pairs), [127, 0, 127]);
        assert_eq!(arenas_of([0, 5, 6, 15], 16, 3, Sharing::Evenly), [0, 0, 1, 2]);
        assert_eq!(arenas_of([24, 16, 8, 0, 4095], 2, 4, Sharing::Evenly), [3, 2, 1, 0, 3]);
    }
}
