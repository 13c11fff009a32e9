//! Which arena a thread uses while the scheduler keeps moving it.
//!
//! A container with a quota of two CPUs may run on any of its host's 256. If its threads used the
//! arena of each CPU that they visit, they would leave half-used pages in all of them. So a thread
//! that is moved keeps its arena until it has stayed on another arena's CPUs for a while. It
//! changes at once if it is pinned, if it has left the NUMA node, or if the heap is too small for
//! this to matter.
//!
//! All of this is a hint. Any thread may use any arena, so it does no harm that two threads can
//! have the same record.

use super::nodes::{NODES, stripe_of};
use crate::dimensions::THREAD_RECORDS;
use crate::pages::LEDGER;
use crate::settings::Settings;
use crate::sync::Relaxed;
use crate::sys::{CpuId, clock, cpu, thread_pointer};
use crate::units::StripeId;

/// In a heap smaller than this, a thread strands little memory by changing its arena.
const SMALL_HEAP: usize = 4 << 20;
/// About one period of a CPU quota, at whose end a throttled thread is likely to be moved.
const STAY_MS: u32 = 100;

/// A hash table of the arena that each thread uses. Every slow path reads it, and it is written
/// only when a thread moves.
#[repr(align(128))]
pub(crate) struct Migrations {
    records: [Record; THREAD_RECORDS],
    /// The number of purges so far. A record from before the last one is ignored.
    purges: Relaxed<u32>,
}

struct Record {
    /// The thread's [serial number](thread_pointer::serial), or 0.
    thread: Relaxed<u32>,
    purges: Relaxed<u32>,
    /// The stripe that it uses, and the arena of the CPU where it was last seen.
    stripe: Relaxed<u8>,
    visiting: Relaxed<u8>,
    /// When it arrived at the arena in `visiting`.
    since_ms: Relaxed<u32>,
}

impl Migrations {
    pub(crate) const fn new() -> Self {
        Self { records: [const { Record::new() }; THREAD_RECORDS], purges: Relaxed::zero() }
    }

    /// Where this thread, which is on `cpu`, gets its blocks.
    #[inline]
    pub(crate) fn stripe_for(&self, cpu: CpuId, settings: &Settings) -> StripeId {
        let here = stripe_of(cpu, settings);
        if settings.heap_count == 1 {
            return here;
        }
        let record = &self.records[thread_pointer::hash::<THREAD_RECORDS>(thread_pointer::get())];
        if record.stripe().arena() == here.arena() && record.thread.get() != 0 {
            record.visiting.set_if_changed(here.arena().index() as u8);
        } else if record.keeps_stripe(cpu, here, self.purges.get()) {
            return record.stripe();
        } else {
            record.stripe.set(here.index() as u8);
        }
        here
    }

    /// Invalidates every record. After a purge, no arena has free memory that is worth staying for.
    pub(crate) fn forget(&self) {
        self.purges.set(self.purges.get().wrapping_add(1));
    }
}

impl Record {
    const fn new() -> Self {
        Self {
            thread: Relaxed::zero(),
            purges: Relaxed::zero(),
            stripe: Relaxed::zero(),
            visiting: Relaxed::zero(),
            since_ms: Relaxed::zero(),
        }
    }

    #[inline]
    fn stripe(&self) -> StripeId {
        StripeId::new(self.stripe.get().into())
    }

    /// Whether this thread, which is now on a CPU of another arena, should keep its old stripe.
    #[inline(never)]
    fn keeps_stripe(&self, cpu: CpuId, here: StripeId, purges: u32) -> bool {
        let (me, arena) = (thread_pointer::serial(), here.arena().index() as u8);
        let has_arrived = self.visiting.get() != arena;
        self.visiting.set_if_changed(arena);
        if self.thread.get() != me || self.purges.get() != purges {
            self.thread.set(me);
            self.purges.set(purges);
            return false;
        }
        let now_ms = clock::now_ms();
        if !has_arrived {
            return now_ms.wrapping_sub(self.since_ms.get()) < STAY_MS;
        }
        self.since_ms.set(now_ms);
        LEDGER.committed.get() >= SMALL_HEAP
            && NODES.of(self.stripe().arena()) == NODES.of(here.arena())
            && !cpu::is_pinned_to(cpu)
    }
}
