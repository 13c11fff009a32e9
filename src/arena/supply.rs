//! All the arenas, and the view that one slow path has of them.

use super::nodes::{NODES, stripe_of};
#[cfg(feature = "heaps")]
use super::private::Privates;
use super::stripe::Stripe;
use crate::pages;
use crate::policy::Epoch;
use crate::segments::{Node, Segments};
use crate::settings::Settings;
use crate::size_class::SizeClass;
use crate::sync::{BitSet, ForkStep, HasLocks, Registry, Relaxed};
use crate::sys::CpuId;
use crate::sys::message::{Misuse, fatal};
use crate::units::{ArenaId, Block, StripeId};

type StripeSet = BitSet<{ StripeId::LIMIT.div_ceil(usize::BITS as usize) }>;

/// Hints about where free memory is, so that a search need not lock every stripe. A member is added
/// at once, but removed only when a search finds nothing there, so the sets are seldom written.
#[repr(align(128))]
pub(crate) struct Hints {
    /// The stripes that have spare runs.
    pub(crate) has_spare: StripeSet,
    /// For each class, the stripes whose bin has a surplus of free slots.
    pub(super) has_slots: [StripeSet; SizeClass::COUNT],
    /// Whether a bin has taken back a span's worth of blocks since the last purge.
    pub(crate) have_bins_taken_back: Relaxed<bool>,
}

pub(crate) struct Arenas {
    pub(crate) hints: Hints,
    pub(crate) stripes: Registry<Stripe, { StripeId::LIMIT }>,
    #[cfg(feature = "heaps")]
    pub(crate) privates: Privates,
    pub(crate) segments: Segments,
}

impl Arenas {
    pub(crate) const fn new() -> Self {
        let hints = Hints {
            has_spare: BitSet::new(),
            has_slots: [const { BitSet::new() }; SizeClass::COUNT],
            have_bins_taken_back: Relaxed::zero(),
        };
        Self {
            hints,
            stripes: Registry::new(),
            #[cfg(feature = "heaps")]
            privates: Privates::new(),
            segments: Segments::new(),
        }
    }

    /// The stripes that have been used.
    pub(crate) fn stripe_ids(&self) -> impl Iterator<Item = StripeId> {
        self.stripes.iter().map(|(index, _)| StripeId::new(index))
    }

    /// A stripe that is known to have been used.
    #[inline]
    pub(crate) fn stripe(&self, id: StripeId) -> &Stripe {
        self.stripes.get(id.index()).unwrap_or_else(|| fatal(Misuse::BrokenRecords, id.index()))
    }
}

impl HasLocks for Arenas {
    unsafe fn around_fork(&self, step: ForkStep) {
        // SAFETY: the caller's promise.
        unsafe {
            self.stripes.around_fork(step);
            #[cfg(feature = "heaps")]
            self.privates.around_fork(step);
            self.segments.around_fork(step);
        }
    }
}

/// A block that has just been allocated.
#[derive(Clone, Copy)]
pub(crate) struct NewBlock {
    pub(crate) block: Block,
    /// Past this many bytes it is known to hold zeroes.
    pub(crate) dirty_len: usize,
}

/// Where one slow path gets blocks and sends them back to, and on which terms. It is only read.
#[derive(Clone, Copy)]
pub(crate) struct Supply<'a> {
    pub(crate) arenas: &'a Arenas,
    pub(crate) settings: &'a Settings,
    /// The CPU that the thread was on when the call began, and the stripe that it allocates from.
    pub(crate) cpu: CpuId,
    pub(crate) stripe: StripeId,
    pub(crate) now: Epoch,
    pub(crate) hard_limit: usize,
    /// Whether clean pages may be taken for a new run.
    pub(crate) may_grow: bool,
    /// Whether pages may be given back, moved or replaced.
    pub(crate) may_discard: bool,
    pub(crate) has_background_thread: bool,
}

impl<'a> Supply<'a> {
    /// How many other stripes a search asks. Asking all would take more locks on a larger machine.
    const NEIGHBOURS: usize = 4;

    /// The same supply, for a thread that uses `stripe`.
    #[inline]
    pub(crate) fn seen_from(&self, stripe: StripeId) -> Self {
        Self { stripe, ..*self }
    }

    #[inline]
    pub(crate) fn arena(&self) -> ArenaId {
        self.stripe.arena()
    }

    /// Whether [`Self::arena`] is the arena of the thread's CPU. It is, unless the scheduler keeps
    /// moving the thread.
    pub(crate) fn is_of_this_cpu(&self) -> bool {
        stripe_of(self.cpu, self.settings).arena() == self.arena()
    }

    /// A program that keeps every page may have touched a reserve, so as to take no more page faults.
    /// The records that its later calls need are then brought into memory too.
    pub(crate) fn prefaults(&self) -> bool {
        !self.may_discard && self.settings.cache != 0
    }

    /// Whether a live block came from this stripe.
    pub(crate) fn is_local(&self, block: Block) -> bool {
        pages::owner_of(block.address()) == Some(self.stripe)
    }

    /// `None` if the stripe is new, and there is no memory for it.
    #[inline]
    pub(super) fn own_stripe(&self) -> Option<&'a Stripe> {
        self.arenas.stripes.get_or_make(self.stripe.index())
    }

    #[inline]
    pub(super) fn node(&self) -> Node {
        NODES.of(self.arena())
    }

    /// A few members of a set that are on this stripe's node, beginning with its own arena's.
    pub(super) fn neighbours_in(&self, set: &'a StripeSet) -> impl Iterator<Item = StripeId> {
        let (node, members) = (self.node(), set.starting_at(self.arena().stripe(0).index()));
        members
            .map(StripeId::new)
            .filter(move |id| NODES.of(id.arena()) == node)
            .take(Self::NEIGHBOURS)
    }
}
