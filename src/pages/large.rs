//! Large blocks: those that have no size class, and so have a run to themselves.

use super::map::{self, Segment, Tag};
use super::run::OwnedRun;
use crate::sys::message::{Misuse, fatal};
use crate::units::{Block, Extent, SEGMENT, StripeId, align_down};

/// A live large block, as the address map has it.
#[derive(Clone, Copy)]
pub(crate) struct LargeBlock {
    pub(crate) run: Extent,
    /// What the program may use. It begins in the run's first page.
    pub(crate) bytes: Extent,
    pub(crate) owner: StripeId,
}

impl LargeBlock {
    /// Looks up a block. It ends the process if no live large block starts at `block`.
    #[inline]
    pub(crate) fn at(block: Block) -> Self {
        let (start, segment) = (block.address(), Segment::of(block.address()));
        let record = segment.record();
        match segment.tag() {
            Tag::Large(owner) if record.block.get() == start => Self {
                run: Extent::new(align_down(start, SEGMENT), record.len.get()),
                bytes: Extent { start, end: record.block_end.get() },
                owner,
            },
            Tag::Large(_) | Tag::Span { .. } => fatal(Misuse::NotABlock, start),
            Tag::Free => fatal(Misuse::DoubleFree, start),
            Tag::Unmapped => fatal(Misuse::Unmapped, start),
        }
    }

    /// Makes `bytes`, which begin in the first page of `run`, a live block.
    #[inline]
    pub(crate) fn open(run: OwnedRun, bytes: Extent, owner: StripeId) -> Option<Block> {
        map::set_tags(&run, Tag::Large(owner));
        Self { run: run.range(), bytes, owner }.store();
        Block::at(bytes.start)
    }

    #[inline]
    fn store(self) {
        let record = Segment::of(self.run.start).record();
        record.len.set(self.run.len());
        record.block_end.set(self.bytes.end);
        record.block.set(self.bytes.start);
    }

    /// Adds the run that follows the block's own.
    ///
    /// # Safety
    /// The block is the caller's.
    pub(crate) unsafe fn append(&mut self, behind: OwnedRun) {
        debug_assert!(behind.range().start == self.run.end);
        map::set_tags(&behind, Tag::Large(self.owner));
        self.run.end = behind.range().end;
        self.store();
    }

    /// Moves the block's end within its run.
    ///
    /// # Safety
    /// The block is the caller's, and the pages up to `end` are dirty.
    pub(crate) unsafe fn set_end(&mut self, end: usize) {
        self.bytes.end = end;
        self.store();
    }

    /// Gives up the segments that the block does not reach into.
    ///
    /// # Safety
    /// The block is the caller's.
    pub(crate) unsafe fn trim(&mut self) -> OwnedRun {
        let start = self.bytes.outer(SEGMENT).end;
        // SAFETY: the caller's promise, and the block gives them up here.
        let tail = unsafe { OwnedRun::new(Extent { start, ..self.run }) };
        self.run.end = start;
        self.store();
        map::set_tags(&tail, Tag::Free);
        tail
    }

    /// Turns the block back into a run.
    ///
    /// # Safety
    /// The block is the caller's.
    #[inline]
    pub(crate) unsafe fn close(self) -> OwnedRun {
        // Of two threads that free it at once, only one gets past this.
        if Segment::of(self.run.start).record().block.replace(0) != self.bytes.start {
            fatal(Misuse::DoubleFree, self.bytes.start);
        }
        // SAFETY: the caller's promise, and the map has just confirmed the block.
        let run = unsafe { OwnedRun::new(self.run) };
        map::set_tags(&run, Tag::Free);
        run
    }
}
