//! All the slabs, and which of them a thread gets.
//!
//! A slab that is no longer in use passes, with its blocks, to whoever needs one next. So the
//! number of slabs follows the number of threads that run at once. It does not depend on how many
//! threads exist, or on how many CPUs they have visited.

use core::ops::Range;

use crossbeam_utils::CachePadded;

use super::directory::{Access, Directory, SlabId};
use super::lease::{Lease, Thread};
use super::slab::{Entry, Locked, Slab};
use crate::arena::Supply;
use crate::dimensions::{MOST_LEASES, plenty_of_slabs};
use crate::sync::{Registry, Relaxed};
use crate::sys::{CpuId, clock, rseq};

/// The most slabs that one call locks.
pub(super) const FEW: usize = 8;

pub(crate) struct Table {
    pub(super) slabs: Registry<Slab, { SlabId::LIMIT }>,
    /// How many have been made.
    count: Relaxed<usize>,
    pub(super) directory: Directory,
    /// On the portable path, a hint: the slab that was last leased on each CPU.
    last_of_cpu: [Relaxed<u16>; CpuId::LIMIT],
    /// A hint: the slab that each thread last used, by the thread's hash.
    last_of_thread: [Relaxed<u16>; MOST_LEASES],
    /// Where the next call of [`Self::next`] begins.
    cursor: CachePadded<Relaxed<usize>>,
    /// How many slabs the present round has yet to visit.
    left_in_round: CachePadded<Relaxed<usize>>,
}

impl Table {
    pub(super) const fn new() -> Self {
        Self {
            slabs: Registry::new(),
            count: Relaxed::zero(),
            directory: Directory::new(),
            last_of_cpu: [const { Relaxed::zero() }; CpuId::LIMIT],
            last_of_thread: [const { Relaxed::zero() }; MOST_LEASES],
            cursor: CachePadded::new(Relaxed::zero()),
            left_in_round: CachePadded::new(Relaxed::zero()),
        }
    }

    #[inline]
    fn entry(&self, id: SlabId, slab: &Slab) -> Entry<'_> {
        // SAFETY: a registry never unmaps what it has made.
        Entry { directory: &self.directory, id, slab: unsafe { &*core::ptr::from_ref(slab) } }
    }

    #[inline]
    fn get(&self, id: SlabId) -> Option<Entry<'_>> {
        Some(self.entry(id, self.slabs.get(id.0.into())?))
    }

    #[inline]
    fn named_by(&self, word: u16) -> Option<Entry<'_>> {
        self.get(SlabId::decode(word)?)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Entry<'_>> + Clone {
        self.range(0..self.count.get())
    }

    fn range(&self, indices: Range<usize>) -> impl Iterator<Item = Entry<'_>> + Clone {
        indices.filter_map(|index| self.get(SlabId(index as u16)))
    }

    /// Begins a round of all slabs, unless one is under way.
    pub(super) fn start_round(&self) {
        if !self.is_in_round() {
            self.left_in_round.set(self.count.get());
        }
    }

    #[inline]
    pub(super) fn is_in_round(&self) -> bool {
        self.left_in_round.get() != 0
    }

    /// The next slabs of the round, up to `most` of them.
    pub(super) fn continue_round(&self, most: usize) -> impl Iterator<Item = Entry<'_>> + Clone {
        let end = self.left_in_round.get();
        let start = end.saturating_sub(most);
        self.left_in_round.set_if_changed(start);
        self.range(start..end)
    }

    /// A few slabs. Successive calls go round them all.
    pub(super) fn next(&self, most: usize) -> impl Iterator<Item = Entry<'_>> {
        let count = self.count.get();
        // When one call covers all the slabs, still begin with a different one each time.
        let first = self.cursor.add(if count > most { most } else { 1 });
        let id = move |step: usize| SlabId((first.wrapping_add(step) % count) as u16);
        (0..count.min(most)).filter_map(move |step| self.get(id(step)))
    }

    /// The slab that this thread's hits went to a moment ago.
    #[inline]
    pub(super) fn current(&self, rseq_cpu: Option<CpuId>) -> Option<Entry<'_>> {
        match rseq_cpu {
            Some(cpu) => self.get(self.directory.held_by(cpu)?),
            None => self.named_by(Lease::of(Thread::current())?.slab.get()),
        }
    }

    /// Locks this thread's slab for a slow path, and first finds it one if need be. `None` if
    /// another thread got in the way, or there is no memory.
    #[inline]
    pub(super) fn lock_mine(&self, access: Access, supply: &Supply<'_>) -> Option<Locked<'_>> {
        let rseq_cpu = if access == Access::Rseq { Some(rseq::current_cpu()?) } else { None };
        let (id, mut slab) = match self.current(rseq_cpu) {
            Some(entry) => (entry.id, entry.lock()),
            None => self.find(access, rseq_cpu.unwrap_or(supply.cpu), supply)?,
        };
        id.store(&self.last_of_thread[Thread::current().hash()]);
        slab.resume(rseq_cpu, supply).then_some(slab)
    }

    /// Takes a slab for this thread, or with rseq for the CPU that it is on.
    #[cold]
    fn find(
        &self,
        access: Access,
        cpu: CpuId,
        supply: &Supply<'_>,
    ) -> Option<(SlabId, Locked<'_>)> {
        let (me, now_ms) = (Thread::current(), clock::now_ms());
        if access == Access::Portable && !Lease::can_claim(me) {
            return None;
        }
        let last_here = &self.last_of_cpu[cpu.index() % CpuId::LIMIT];
        // If there are plenty, take any slab rather than make another.
        let are_plenty = self.count.get() >= plenty_of_slabs(supply.settings.cpus);

        // First try the slab that this thread last used, on another CPU or before a drain.
        let own = self.named_by(self.last_of_thread[me.hash()].get());
        let own = own.filter(|slab| slab.hints().is_free() || slab.hints().was_last_used_by(me));
        // Then try the slab of the thread that last ran on this CPU. That is how threads which
        // allocate little come to share one.
        let local = self.named_by(last_here.get());
        let local = local.filter(|slab| are_plenty || !slab.hints().has_busy_tenant.get());
        // Then try any slab that is not in use.
        let is_spare =
            |slab: &Entry<'_>| are_plenty || slab.hints().is_free() || slab.hints().is_idle(now_ms);
        let others = core::iter::once_with(|| self.next(FEW).filter(is_spare)).flatten();

        let vacated = own.into_iter().chain(local).chain(others).find_map(|entry| {
            let mut slab = entry.try_lock()?;
            slab.evict().then_some((entry.id, slab))
        });
        let (id, mut slab) = vacated.or_else(|| self.make().map(|new| (new.id, new.lock())))?;
        if access == Access::Portable {
            id.store(last_here);
        }
        slab.take(access, cpu, supply.arena()).then_some((id, slab))
    }

    /// Makes a new slab. Two threads may get the same one. The second then finds it held, and tries
    /// again.
    fn make(&self) -> Option<Entry<'_>> {
        let index = self.count.get();
        let slab = self.slabs.get_or_make(index)?;
        self.count.raise_to(index + 1);
        Some(self.entry(SlabId(index as u16), slab))
    }
}
