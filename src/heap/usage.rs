//! Computes the statistics by adding up the counters of each layer.
//!
//! The layers are read one lock at a time, so under load two figures may come from different
//! moments. Each is therefore clamped against related ones, so that the inequalities which `Stats`
//! documents always hold. In an idle heap the clamping changes nothing.

use super::Heap;
use crate::arena::stripe_of;
use crate::cache::Access;
use crate::settings::Settings;
use crate::size_class::SizeClass;
use crate::stats::{Detail, FastPath, Stats};
use crate::sys::CpuId;
use crate::units::{ArenaId, SPAN};

const _: () = assert!(ArenaId::LIMIT <= Detail::MOST_ARENAS);
const _: () = assert!(SizeClass::COUNT <= Detail::MOST_CLASSES);

impl Heap {
    pub(crate) fn stats(&self, settings: &Settings) -> Stats {
        /// An inconsistent reading is rare, so the last attempt hardly ever has to be accepted as
        /// it is.
        const ATTEMPTS: usize = 16;
        let (ledger, mut stats) = (&self.arenas.ledger, Stats::EMPTY);
        for _ in 0..ATTEMPTS {
            stats = Stats::EMPTY;
            self.measure(&mut stats, settings);
            // A total above the peak means that pages moved during the reading and were counted
            // twice.
            if stats.committed <= ledger.peak(0) {
                break;
            }
        }
        stats.peak_committed = ledger.peak(stats.committed);
        stats
    }

    fn measure(&self, stats: &mut Stats, settings: &Settings) {
        stats.detail.arena_count = settings.heap_count;
        stats.detail.class_count = SizeClass::COUNT;
        (0..settings.cpus).for_each(|cpu| add_cpu(stats, CpuId(cpu as u32), settings));
        (0..settings.heap_count).for_each(|arena| self.add_arena(stats, ArenaId::new(arena)));
        self.add_caches(stats, settings);

        // So far the cached blocks have been counted as live too.
        for (class, row) in SizeClass::all().zip(&mut stats.detail.classes) {
            (row.size, row.footprint) = (class.size() as u32, class.footprint() as u32);
            row.cached = row.cached.min(row.live);
            row.live -= row.cached;
            stats.cached += row.cached * class.footprint();
        }
        stats.allocated -= stats.cached;

        stats.reclaimable = stats.reclaimable.saturating_add(stats.cached);
        stats.returned = self.arenas.ledger.returned();
        stats.metadata = self.arenas.metadata() + self.cache.metadata();
        stats.fast_path = match self.access() {
            Some(Access::Rseq) => FastPath::Rseq,
            Some(Access::Portable) => FastPath::Portable,
            None => FastPath::Locked,
        };
    }

    fn add_arena(&self, stats: &mut Stats, arena: ArenaId) {
        let Some(pages) = self.arenas.page_usage(arena) else { return };
        let Detail { arenas, classes, .. } = &mut stats.detail;
        let row = &mut arenas[arena.index()];
        (row.came_home, row.lock_waits) = (pages.blocks.came_home, pages.lock_waits as usize);

        let (mut slots, mut spans, mut swept, mut idle) = (0, 0, 0, 0);
        for bin in self.arenas.bin_usage(arena) {
            let class = &mut classes[bin.class.index()];
            class.live += bin.used;
            class.free += bin.spans * bin.class.geometry().slots() - bin.used;
            slots += bin.used * bin.class.size();
            spans += bin.spans * SPAN;
            (swept, idle) = (swept + bin.swept, idle + bin.idle);
            row.came_home = row.came_home.wrapping_add(bin.came_home);
            row.lock_waits = row.lock_waits.wrapping_add(bin.lock_waits as usize);
        }
        for (class, blocks) in
            classes.iter_mut().skip(SizeClass::SMALL_COUNT).zip(pages.blocks.medium)
        {
            class.live += blocks;
        }

        let blocks = pages.blocks.bytes;
        let active = spans.saturating_sub(swept).max(slots) + blocks;
        row.used = slots + blocks;
        row.committed = (pages.in_use.saturating_sub(swept) + pages.dirty).max(active);
        // These saturate because on a 32-bit target, memory that is counted twice could overflow.
        stats.allocated = stats.allocated.saturating_add(row.used);
        stats.active = stats.active.saturating_add(active);
        stats.committed = stats.committed.saturating_add(row.committed);
        stats.mapped = stats.mapped.saturating_add(pages.owned.max(row.committed));
        let reclaimable = (pages.dirty + idle).min(row.committed - row.used);
        stats.reclaimable = stats.reclaimable.saturating_add(reclaimable);
    }

    fn add_caches(&self, stats: &mut Stats, settings: &Settings) {
        for slab in self.cache.usage() {
            let row = &stats.detail.arenas[stripe_of(slab.cpu, settings).arena().index()];
            let is_counted = (row.first_cpu.into()..row.end_cpu.into()).contains(&slab.cpu.0);
            if slab.cpu.index() >= settings.cpus && !is_counted {
                add_cpu(stats, slab.cpu, settings);
            }
            stats.cache_waits = stats.cache_waits.wrapping_add(slab.lock_waits as usize);
            for (class, blocks) in stats.detail.classes.iter_mut().zip(slab.blocks) {
                class.cached += usize::from(blocks);
            }
        }
    }
}

fn add_cpu(stats: &mut Stats, cpu: CpuId, settings: &Settings) {
    let row = &mut stats.detail.arenas[stripe_of(cpu, settings).arena().index()];
    let id = u16::try_from(cpu.0).unwrap_or(u16::MAX);
    row.first_cpu = if row.cpus == 0 { id } else { row.first_cpu.min(id) };
    (row.cpus, row.end_cpu) = (row.cpus.saturating_add(1), row.end_cpu.max(id.saturating_add(1)));
}
