//! Large blocks: allocating, freeing and resizing their runs.

use core::alloc::Layout;

use super::stripe::Use;
use super::supply::{NewBlock, Supply};
use crate::pages::{LEDGER, LargeBlock, OwnedRun, backing, dirty};
use crate::policy::{self, Budget, Density};
use crate::segments::is_plausible;
use crate::size_class::SizeClass;
use crate::sys::memory;
use crate::units::{Block, Extent, PAGE, SEGMENT, align_down, align_up, colour};

/// The bytes that a block of this layout has.
pub(crate) fn usable_size(layout: Layout) -> usize {
    SizeClass::of(layout).map_or(align_up(layout.size().max(1), PAGE), SizeClass::size)
}

/// The length of a run with `room` bytes behind any [`colour`] that is a multiple of `align`.
fn run_len(room: usize, align: usize) -> usize {
    align_up(room + align_down(PAGE / 2 - 1, align), SEGMENT)
}

impl Supply<'_> {
    #[inline]
    pub(crate) fn allocate_large(&self, layout: Layout) -> Option<NewBlock> {
        self.allocate_with_room(layout, usable_size(layout), Density::Unknown)
    }

    /// Allocates a block that can grow to `room` bytes in its run.
    #[inline]
    fn allocate_with_room(
        &self,
        layout: Layout,
        room: usize,
        density: Density,
    ) -> Option<NewBlock> {
        let (stripe, len, align) =
            (self.own_stripe()?, run_len(room, layout.align()), layout.align().max(SEGMENT));
        let run = self
            .take_dirty_run(stripe, Use::Large, len, align)
            .or_else(|| self.take_new_run(len, align))?;
        let start = run.range().start + align_down(colour(run.range().start), layout.align());
        let bytes = Extent::new(start, usable_size(layout));
        let Some(zero_from) = self.commit(bytes, run.range().end, density) else {
            self.put_run(self.stripe, Use::Large, run, |_| {});
            return None;
        };
        stripe.runs.lock().large_bytes += bytes.len();
        Some(NewBlock {
            block: LargeBlock::open(run, bytes, self.stripe)?,
            dirty_len: zero_from - start,
        })
    }

    /// Makes `bytes` usable, in a run of the caller's up to `run_end`. Returns the address from which
    /// they hold zeroes, or `None` if the hard limit refuses them.
    #[inline]
    fn commit(&self, bytes: Extent, run_end: usize, density: Density) -> Option<usize> {
        let clean_from = dirty::end_of(bytes.outer(SEGMENT));
        if dirty::commit(bytes, self.hard_limit)? != 0 {
            self.offer_huge_pages(Extent { start: clean_from, ..bytes }, run_end, density);
        }
        Some(clean_from.clamp(bytes.start, bytes.end))
    }

    /// # Safety
    /// The block is the caller's, and nobody uses it any more.
    pub(crate) unsafe fn free_large(&self, block: LargeBlock) {
        // SAFETY: the caller's promise.
        self.put_run(block.owner, Use::Large, unsafe { block.close() }, |runs| {
            runs.large_bytes -= block.bytes.len();
            runs.came_home =
                runs.came_home.wrapping_add((block.owner.arena() != self.arena()).into());
        });
    }

    /// Resizes a large block that holds `old_size` bytes to fit `layout`, which has no class. On
    /// `None` the block is unchanged.
    ///
    /// # Safety
    /// The block is the caller's, and is aligned for `layout`.
    pub(crate) unsafe fn resize_large(
        &self,
        block: Block,
        old_size: usize,
        layout: Layout,
    ) -> Option<Block> {
        let (live, len) = (LargeBlock::at(block), usable_size(layout));
        let (contents, owners) =
            (Extent::new(block.address(), old_size), self.seen_from(live.owner));
        // SAFETY: the caller's promise. Each way that fails leaves the block as it was.
        unsafe {
            if len <= live.bytes.len() {
                owners.shrink(live, len);
                return Some(block);
            }
            let density = Density::of_grown_buffer(old_size, len, || backing::is_filled(contents));
            let rooms = [policy::with_headroom(live.bytes.len(), len), len];
            if self.may_discard && live.bytes.len() >= policy::MOVED_BY_THE_SYSTEM {
                // Only pages that are in memory are worth more than staying one mapping, which can
                // move without the addresses for both sizes.
                if (Supply { may_grow: false, ..owners }).extend(live, len, density).is_some() {
                    return Some(block);
                }
                for room in rooms {
                    if let moved @ Some(_) =
                        owners.remap(LargeBlock::at(block), layout, room, density)
                    {
                        return moved;
                    }
                }
            }
            if owners.extend(LargeBlock::at(block), len, density).is_some() {
                return Some(block);
            }
            let new = rooms
                .into_iter()
                .find_map(|room| self.allocate_with_room(layout, room, density))?;
            backing::copy(contents, new.block.address(), new.block.address() + new.dirty_len);
            self.free_large(LargeBlock::at(block));
            Some(new.block)
        }
    }

    /// # Safety
    /// The block is the caller's and this stripe's, and at least `len` long.
    unsafe fn shrink(&self, mut live: LargeBlock, len: usize) {
        let cut = live.bytes.len() - len;
        if cut == 0 {
            return;
        }
        // SAFETY: the caller's promise.
        let mut tail = unsafe {
            live.set_end(live.bytes.start + len);
            live.trim()
        };
        if self.may_discard && policy::is_tail_returned(tail.range().len()) {
            let all = tail.split_off(tail.range().start);
            self.arenas.segments.release(self.node(), all, &mut Budget::step(0));
        }
        self.put_run(live.owner, Use::Large, tail, |runs| runs.large_bytes -= cut);
    }

    /// Lengthens a block to `len` where it lies.
    ///
    /// # Safety
    /// The block is the caller's and this stripe's, and shorter than that.
    unsafe fn extend(&self, mut live: LargeBlock, len: usize, density: Density) -> Option<()> {
        let added = Extent { start: live.bytes.end, end: live.bytes.start.checked_add(len)? };
        // SAFETY: the caller's promise, and the pages are committed before the end moves.
        unsafe {
            if added.end > live.run.end {
                live.append(
                    self.take_run_behind(
                        live.run.end,
                        align_up(added.end - live.run.end, SEGMENT),
                    )?,
                );
            }
            if self.commit(added, live.run.end, density).is_none() {
                self.put_run(live.owner, Use::Large, live.trim(), |_| {});
                return None;
            }
            live.set_end(added.end);
        }
        self.arenas.stripe(live.owner).runs.lock().large_bytes += added.len();
        Some(())
    }

    /// Has the system move a block to a run with `room` bytes for it.
    ///
    /// # Safety
    /// As for [`Self::extend`].
    unsafe fn remap(
        &self,
        live: LargeBlock,
        layout: Layout,
        room: usize,
        density: Density,
    ) -> Option<Block> {
        let (offset, len) = (live.bytes.start - live.run.start, usable_size(layout));
        let run_len = align_up(offset + room, SEGMENT);
        (run_len > live.run.len() && is_plausible(run_len - live.run.len())).then_some(())?;
        // The dirty pages keep their count while they move, and the new ones are counted first,
        // since afterwards it is too late to fail.
        dirty::commit(live.run, self.hard_limit)?;
        let dirty_len = align_up(offset + len, memory::page_size()).max(live.run.len());
        let added = LEDGER.reserve(dirty_len - live.run.len(), self.hard_limit)?;
        // SAFETY: the caller's promise.
        let grown = self.arenas.segments.grow(
            unsafe { live.close() },
            run_len,
            layout.align().max(SEGMENT),
        );
        let reopen = |run: OwnedRun, dirty_len, len| {
            let start = run.range().start;
            dirty::set_bits(Extent::new(start, dirty_len), true);
            LargeBlock::open(run, Extent::new(start + offset, len), live.owner)
        };
        let run = match grown {
            Ok(run) => run,
            Err(run) => {
                reopen(run, live.run.len(), live.bytes.len());
                return None;
            }
        };
        added.confirm();
        let range = run.range();
        let block = reopen(run, dirty_len, len);
        self.offer_huge_pages(
            Extent { start: range.start + live.run.len(), end: range.start + dirty_len },
            range.end,
            density,
        );
        self.arenas.stripe(live.owner).runs.lock().large_bytes += len - live.bytes.len();
        block
    }
}
