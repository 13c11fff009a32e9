//! The interface through which a cache uses the arenas.

use crate::arena::{self, Arenas, Caller, Fullness, stripe_of};
use crate::free_block::Batch;
use crate::policy::Pressure;
use crate::settings::Settings;
use crate::size_class::SizeClass;
use crate::sys::CpuId;
use crate::units::{ArenaId, Block};

/// Where a cache gets blocks and sends them back to. No method makes a system call, except to wait
/// for a lock, so a cache may hold its own lock meanwhile.
#[derive(Clone, Copy)]
pub(crate) struct Supply<'a> {
    pub(crate) arenas: &'a Arenas,
    pub(crate) settings: &'a Settings,
    /// The CPU that the thread was on when this call began.
    pub(crate) cpu: CpuId,
    pub(crate) caller: Caller<'a>,
    pub(crate) pressure: Pressure,
}

impl Supply<'_> {
    /// The same supply, for a caller that uses `arena`.
    pub(super) fn seen_from(self, arena: ArenaId) -> Self {
        Self { caller: Caller { stripe: arena.stripe(0), ..self.caller }, ..self }
    }

    /// The arena that the blocks come from.
    #[inline]
    pub(super) fn arena(self) -> ArenaId {
        self.caller.stripe.arena()
    }

    /// Whether [`Self::arena`] is the arena of the thread's CPU. It is, unless the scheduler keeps
    /// moving the thread.
    pub(super) fn is_of_this_cpu(self) -> bool {
        stripe_of(self.cpu, self.settings).arena() == self.arena()
    }

    /// Puts blocks of a small class at the start of `out`. There are none if the arena has to grow.
    #[inline]
    pub(super) fn fill(self, class: SizeClass, out: &mut [usize]) -> Batch<'_> {
        self.arenas.fill(class, out, &self.caller)
    }

    /// Sends each block back to the arena that it came from.
    #[inline]
    pub(super) fn take_back(self, blocks: Batch<'_>) -> Fullness {
        self.arenas.take_back(blocks, &self.caller)
    }

    /// Whether a small block came from the bins that this CPU fills from.
    pub(super) fn is_local(self, block: Block) -> bool {
        arena::is_from(self.caller.stripe, block)
    }
}
