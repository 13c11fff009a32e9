//! Computes the statistics by adding up the counters of each layer.
//!
//! The layers are read one lock at a time, so under load two figures may come from different
//! moments. Each is therefore clamped against related ones, so that the inequalities which `Stats`
//! documents always hold. In an idle heap the clamping changes nothing.

use super::state::Heap;
use crate::arena::stripe::Stripe;
use crate::arena::{Usage, stripe_of};
use crate::cache::Access;
use crate::pages::{LEDGER, map};
use crate::settings::Settings;
use crate::size_class::SizeClass;
use crate::stats::{Detail, FastPath, Stats};
use crate::sync::Zeroed;
use crate::sys::CpuId;
use crate::units::{ArenaId, StripeId};

const _: () = assert!(ArenaId::LIMIT <= Detail::MOST_ARENAS);
const _: () = assert!(SizeClass::COUNT <= Detail::MOST_CLASSES);

impl Heap {
    #[inline]
    pub(crate) fn stats(&self, settings: &Settings) -> Stats {
        let mut stats = Stats::EMPTY;
        self.measure(&mut stats, settings);
        stats
    }

    /// Fills a snapshot that is [`Stats::EMPTY`], wherever the caller has room for one.
    pub(crate) fn measure(&self, stats: &mut Stats, settings: &Settings) {
        stats.detail.arena_count = settings.heap_count;
        stats.detail.class_count = SizeClass::COUNT;
        (0..settings.cpus).for_each(|cpu| add_cpu(stats, CpuId(cpu as u32), settings));
        let spare: usize = self.arenas.stripe_ids().map(|id| self.add_stripe(stats, id)).sum();
        self.add_caches(stats, settings);
        #[cfg(feature = "heaps")]
        self.add_privates(stats);

        // So far the cached blocks have been counted as live too.
        for (class, row) in SizeClass::all().zip(&mut stats.detail.classes) {
            row.size = class.size() as u32;
            let cached = row.live.min(row.cached as usize);
            (row.live, row.cached) = (row.live - cached, cached as u32);
            stats.cached += cached * class.size();
        }
        stats.allocated -= stats.cached;

        // Memory that moves between two stripes during the reading may be counted twice, so only
        // the ledger's own figure may raise its peak.
        let committed = self.committed();
        stats.committed = committed.max(stats.active);
        stats.mapped = self.arenas.segments.mapped().max(stats.committed);
        stats.peak_committed = LEDGER.peak.raise_to(committed).max(stats.committed);
        let in_runs = (self.arenas.segments.free() + spare).min(stats.committed - stats.active);
        stats.reclaimable =
            (stats.reclaimable + in_runs + stats.cached).min(stats.committed - stats.allocated);
        stats.refused = self.refused();
        stats.returned = LEDGER.returned.get();
        let in_spans =
            stats.detail.classes.iter().map(|row| (row.live + row.free) * row.size as usize).sum();
        stats.metadata += map::memory_use(in_spans)
            + self.arenas.stripe_ids().count() * Stripe::mapped_size()
            + self.cache.metadata();
        stats.fast_path = match self.access() {
            Some(Access::Rseq) => FastPath::Rseq,
            Some(Access::Portable) => FastPath::Portable,
            None => FastPath::Locked,
        };
    }

    /// Returns the bytes of its spare runs.
    fn add_stripe(&self, stats: &mut Stats, id: StripeId) -> usize {
        let (stripe, arena) = (self.arenas.stripe(id), id.arena());
        SizeClass::all().for_each(|it| add_usage(stats, arena, Some(it), stripe.bin_usage(it)));
        let runs = stripe.run_usage();
        add_usage(stats, arena, None, runs);
        runs.free
    }

    /// Their large blocks have been counted with the stripes that they came from. Their spans count
    /// as the first arena's.
    #[cfg(feature = "heaps")]
    fn add_privates(&self, stats: &mut Stats) {
        stats.metadata += self.arenas.privates.memory_use();
        for arena in self.arenas.privates.all() {
            let mut locked = arena.lock();
            for class in locked.classes() {
                let stashed: usize = locked.state.stashes.iter().map(|it| it.len(class)).sum();
                stats.detail.classes[class.index()].cached += stashed as u32;
                add_usage(stats, ArenaId::new(0), Some(class), locked.bin(class).usage(class));
            }
        }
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
                class.cached += u32::from(blocks);
            }
        }
    }
}

/// Adds a bin of some class, or a stripe's large blocks.
fn add_usage(stats: &mut Stats, arena: ArenaId, class: Option<SizeClass>, usage: Usage) {
    if let Some(class) = class {
        let row = &mut stats.detail.classes[class.index()];
        row.live += usage.used / class.size();
        row.free += usage.free / class.size();
    }
    let row = &mut stats.detail.arenas[arena.index()];
    (row.used, row.committed) = (row.used + usage.used, row.committed + usage.active);
    row.came_home = row.came_home.wrapping_add(usage.came_home);
    row.lock_waits = row.lock_waits.wrapping_add(usage.lock_waits as usize);
    // These saturate because on a 32-bit target, memory that is counted twice could overflow.
    stats.allocated = stats.allocated.saturating_add(usage.used);
    stats.active = stats.active.saturating_add(usage.active);
    stats.reclaimable += usage.idle;
}

fn add_cpu(stats: &mut Stats, cpu: CpuId, settings: &Settings) {
    let row = &mut stats.detail.arenas[stripe_of(cpu, settings).arena().index()];
    let id = u16::try_from(cpu.0).unwrap_or(u16::MAX);
    row.first_cpu = if row.cpus == 0 { id } else { row.first_cpu.min(id) };
    (row.cpus, row.end_cpu) = (row.cpus.saturating_add(1), row.end_cpu.max(id.saturating_add(1)));
}
