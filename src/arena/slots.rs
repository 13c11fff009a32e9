//! Blocks that have a size class: handing out the slots of spans, and taking them back.

use super::bin::{Bin, Emptied, Filled};
use super::stripe::{Stripe, Use};
use super::supply::{NewBlock, Supply};
use crate::free_block::Batch;
use crate::pages::{OwnedRun, Span, dirty};
use crate::policy::{self, Density};
use crate::size_class::SizeClass;
use crate::sys::message::{Misuse, fatal};
use crate::units::{Block, Extent, SEGMENT, StripeId};

/// How full a bin was after blocks were returned to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fullness {
    Ordinary,
    /// Most of its slots are free, so each remaining block may be all that keeps a span in memory.
    Sparse,
}

impl Supply<'_> {
    /// Puts blocks at the start of `out`, as many as need no system call. So a cache may hold its
    /// own lock meanwhile.
    #[inline]
    pub(crate) fn fill<'a>(&self, class: SizeClass, out: &'a mut [usize]) -> Batch<'a> {
        let stripe = self.arenas.stripes.get(self.stripe.index());
        let filled = stripe.and_then(|stripe| self.find_slots(stripe, class, out));
        let blocks = out.get_mut(..filled.map_or(0, |filled| filled.count)).unwrap_or_default();
        // SAFETY: a bin of this class has just handed them out.
        unsafe { Batch::new(blocks, class) }
    }

    /// One block, for which the heap grows if it must.
    pub(crate) fn allocate_slot(&self, class: SizeClass) -> Option<NewBlock> {
        let (stripe, mut block) = (self.own_stripe()?, [0]);
        let filled = self
            .find_slots(stripe, class, &mut block)
            .or_else(|| self.grow_bin(stripe, class, &mut block))?;
        let dirty_len = if filled.are_zero { 0 } else { class.size() };
        Some(NewBlock { block: Block::at(block[0])?, dirty_len })
    }

    /// Tries the bin's own spans, a new span of dirty pages, and the surplus of another stripe's bin.
    #[inline]
    fn find_slots(&self, stripe: &Stripe, class: SizeClass, out: &mut [usize]) -> Option<Filled> {
        if let Some(filled) = self.fill_from(&mut stripe.bin(class).lock(), out) {
            return Some(filled);
        }
        match self.take_dirty_run(stripe, Use::Span, class.geometry().span_len(), SEGMENT) {
            Some(run) => self.fill_from_new_span(stripe, run, false, class, out),
            None => self.borrow(class, out),
        }
    }

    #[cold]
    fn grow_bin(&self, stripe: &Stripe, class: SizeClass, out: &mut [usize]) -> Option<Filled> {
        let spans = stripe.bin(class).lock().spans;
        let (run, is_zero) = self.take_new_span_run(class, spans)?;
        self.fill_from_new_span(stripe, run, is_zero, class, out)
    }

    /// The run for a bin that already has `spans`, and whether it is known to hold zeroes.
    pub(super) fn take_new_span_run(
        &self,
        class: SizeClass,
        spans: usize,
    ) -> Option<(OwnedRun, bool)> {
        let run = self.take_new_run(class.geometry().span_len(), SEGMENT)?;
        let mut untouched = run.range();
        untouched.start = dirty::end_of(untouched);
        let density = Density::of_span(class.size(), spans);
        self.offer_huge_pages(untouched, untouched.end, density);
        let is_zero = untouched == run.range();
        Some((run, is_zero))
    }

    fn fill_from_new_span(
        &self,
        stripe: &Stripe,
        run: OwnedRun,
        is_zero: bool,
        class: SizeClass,
        out: &mut [usize],
    ) -> Option<Filled> {
        let span = Span::format(run, is_zero, self.stripe, class);
        let mut bin = stripe.bin(class).lock();
        bin.add_span(span, self.now);
        self.fill_from(&mut bin, out)
    }

    #[inline]
    pub(super) fn fill_from(&self, bin: &mut Bin, out: &mut [usize]) -> Option<Filled> {
        Some(bin.fill(out, self.now, self.hard_limit)).filter(|filled| filled.count != 0)
    }

    /// Fills from a bin nearby that has a surplus, and that nobody else is using at this moment.
    /// Without this, a program that moves to another CPU would leave its half-empty spans behind.
    #[cold]
    fn borrow(&self, class: SizeClass, out: &mut [usize]) -> Option<Filled> {
        let lenders = self.neighbours_in(&self.arenas.hints.has_slots[class.index()]);
        lenders.filter(|&id| id != self.stripe).find_map(|id| {
            let lender = self.arenas.stripe(id);
            let is_admitted = lender.borrowers[class.index()].admit(id, self.stripe, self.now);
            let mut bin = is_admitted.then(|| lender.bin(class).try_lock())??;
            self.renew_hint(&bin, id, class).then(|| self.fill_from(&mut bin, out))?
        })
    }

    /// Records and returns whether a locked bin has a surplus.
    pub(super) fn renew_hint(&self, bin: &Bin, owner: StripeId, class: SizeClass) -> bool {
        let (free, used) = bin.free_and_used(class.geometry());
        let has_surplus = policy::has_surplus(free, used, class.geometry().span_len());
        self.arenas.hints.has_slots[class.index()].set(owner.index(), has_surplus);
        has_surplus
    }

    /// Runs `work` on a locked bin, and then frees the spans that it has emptied.
    #[inline]
    pub(super) fn with_bin<T>(
        &self,
        owner: StripeId,
        class: SizeClass,
        work: impl FnOnce(&mut Bin, &mut Emptied) -> T,
    ) -> T {
        let mut emptied = Emptied::new();
        let result = work(&mut self.arenas.stripe(owner).bin(class).lock(), &mut emptied);
        while let Some(run) = emptied.pop() {
            self.put_run(owner, Use::Span, run, |_| {});
        }
        result
    }

    /// Sends each block back to the bin that it came from. It makes no system call.
    #[inline]
    pub(crate) fn take_back(&self, blocks: Batch<'_>) -> Fullness {
        /// Each bin's blocks are picked out in a pass of their own, so the passes are kept short.
        const PASS: usize = 256;
        let (class, hints, mut fullness) = (blocks.class(), &self.arenas.hints, Fullness::Ordinary);
        for mut rest in blocks.chunks(PASS) {
            while let Some(&first) = rest.addresses().first() {
                let span = Span::around(first).filter(|span| span.class() == class);
                let Some(owner) = span.map(Span::owner) else { fatal(Misuse::NotABlock, first) };
                rest = self.with_bin(owner, class, |bin, emptied| {
                    let used_before = bin.used;
                    let rest = bin.take_back(rest, owner, self.now, emptied);
                    if owner.arena() != self.arena() {
                        bin.came_home = bin.came_home.wrapping_add(used_before - bin.used);
                    }
                    if bin.has_taken_back() {
                        hints.have_bins_taken_back.set_if_changed(true);
                    }
                    let (free, used) = bin.free_and_used(class.geometry());
                    if policy::has_surplus(free, used, class.geometry().span_len()) {
                        hints.has_slots[class.index()].set(owner.index(), true);
                    }
                    fullness = if policy::is_nearly_empty(free, used, class.geometry().span_len()) {
                        Fullness::Sparse
                    } else {
                        Fullness::Ordinary
                    };
                    rest
                });
            }
        }
        fullness
    }

    /// Whether the slot at `block` is free in its span, or there is no span any more.
    pub(crate) fn is_free(&self, block: Block) -> bool {
        let Some(span) = Span::around(block.address()) else { return true };
        let _bin = self.arenas.stripe(span.owner()).bin(span.class()).lock();
        span.is_free(Extent::new(block.address(), 1))
    }
}
