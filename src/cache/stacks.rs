//! A slab's stacks of free blocks, one for each size class.
//!
//! A stack grows downwards from a slot that always holds zero:
//!
//! ```text
//!         floor             top                end
//!           | unused slots   | blocks ...       | 0 |
//! ```
//!
//! A hit is the same few loads and stores on both paths. The rseq sequences have them in assembly,
//! and the portable path has them here.

use core::cell::UnsafeCell;
use core::slice;

use crate::arena::Supply;
use crate::dimensions::{MOST_STACKED, STACK_GAP, STARTER};
use crate::free_block::{Batch, FreeBlock};
use crate::size_class::SizeClass;
use crate::sync::atomic::{AtomicU32, Ordering, compiler_fence};
use crate::sync::race;
use crate::sys::StackHeads;
use crate::sys::message::{Misuse, fatal};
use crate::units::Block;

/// The most blocks of a class that one CPU may hold.
pub(crate) const fn most_blocks(class: SizeClass) -> usize {
    let by_bytes = (512usize << 10).div_ceil(class.size());
    if by_bytes < MOST_STACKED { by_bytes } else { MOST_STACKED }
}

/// The end of a class's starter area. These areas follow slot 0, which is the end of every closed
/// stack.
const fn starter_end(class: usize) -> usize {
    (class + 1) * (STARTER + 1)
}

/// The end of each class's full-sized stack.
const ENDS: &[u32; SizeClass::COUNT] = &{
    let mut ends = [0; SizeClass::COUNT];
    let (mut index, mut end) = (0, starter_end(SizeClass::COUNT - 1));
    while let Some(class) = SizeClass::from_index(index) {
        end += most_blocks(class) + STACK_GAP;
        ends[index] = end as u32;
        index += 1;
    }
    ends
};
const SLOTS: usize = ENDS[SizeClass::COUNT - 1] as usize + 1;
const _: () = assert!(SizeClass::COUNT <= StackHeads::COUNT);

pub(crate) fn end_of(class: SizeClass, capacity: usize) -> usize {
    if capacity <= STARTER { starter_end(class.index()) } else { ENDS[class.index()] as usize }
}

/// All the stacks of one slab, laid out as [`StackHeads`] requires. When zeroed, every stack is
/// *closed*: its top is 0, so the fast path finds it both empty and full.
#[repr(C, align(64))]
pub(crate) struct Stacks {
    heads: StackHeads,
    slots: UnsafeCell<[usize; SLOTS]>,
}

// SAFETY: a class's slots are used only by the thread that owns its top, as `StackHeads` requires.
unsafe impl Sync for Stacks {}

impl Stacks {
    /// The pointer for the rseq sequences. It covers all of `Stacks`, since they reach the slots
    /// through it too.
    pub(super) fn as_heads(&self) -> *const StackHeads {
        core::ptr::from_ref(self).cast()
    }

    #[inline(always)]
    pub(crate) fn top(&self, class: SizeClass) -> &AtomicU32 {
        &self.heads.tops[class.index()]
    }

    #[inline]
    pub(crate) fn floor(&self, class: SizeClass) -> &AtomicU32 {
        &self.heads.floors[class.index()]
    }

    /// A slot to read.
    #[inline]
    pub(crate) fn slot(&self, index: usize) -> *const usize {
        let slot = self.slots.get().cast::<usize>().wrapping_add(index);
        race::read(slot, 1);
        slot
    }

    /// The first of `count` slots to read or write.
    #[inline]
    fn slots_mut(&self, index: usize, count: usize) -> *mut usize {
        let first = self.slots.get().cast::<usize>().wrapping_add(index);
        race::write(first, count);
        first
    }

    /// The portable path's pop. `None` if the stack is empty.
    ///
    /// # Safety
    /// This thread has all the stacks to itself, and no [`Stack`] is open.
    #[inline(always)]
    pub(super) unsafe fn pop(&self, class: SizeClass) -> Option<Block> {
        // Relaxed, here and in `push`: the lease or lock that gave this thread the stacks provides
        // the ordering.
        let top = self.top(class).load(Ordering::Relaxed);
        // SAFETY: the caller's promise, and a top always names a slot.
        let block = Block::at(unsafe { self.slot(top as usize).read() })?;
        self.top(class).store(top + 1, Ordering::Relaxed);
        Some(block)
    }

    /// The portable path's push. It hands the block back if the stack is full, or has it on top.
    ///
    /// # Safety
    /// As for [`Self::pop`].
    #[inline(always)]
    pub(super) unsafe fn push(&self, block: FreeBlock) -> Result<(), FreeBlock> {
        let class = block.class();
        let top = self.top(class).load(Ordering::Relaxed);
        // SAFETY: the caller's promise, and a top always names a slot.
        let is_on_top = || unsafe { self.slot(top as usize).read() } == block.block().address();
        if top <= self.floor(class).load(Ordering::Relaxed) || is_on_top() {
            return Err(block);
        }
        // SAFETY: the caller's promise, and the slots from the floor up are this stack's.
        unsafe { self.slots_mut(top as usize - 1, 1).write(block.block().address()) };
        // The top changes last, so that a `fork` at any moment copies a consistent stack.
        compiler_fence(Ordering::Release);
        self.top(class).store(top - 1, Ordering::Relaxed);
        Ok(())
    }

    /// How many blocks a stack of this capacity had a moment ago.
    pub(super) fn len(&self, class: SizeClass, capacity: usize) -> usize {
        // Relaxed: only a count.
        let top = self.top(class).load(Ordering::Relaxed);
        if top == 0 { 0 } else { end_of(class, capacity).saturating_sub(top as usize) }
    }

    /// The address and length of the slots' memory.
    pub(super) fn slot_memory(&self) -> (core::ptr::NonNull<u8>, usize) {
        (core::ptr::NonNull::from(&self.slots).cast(), size_of::<[usize; SLOTS]>())
    }

    /// # Safety
    /// This thread has exclusive use of the stack, `top` was its top when the thread took it, and
    /// `capacity` is the capacity that it was last given.
    #[inline]
    pub(super) unsafe fn open(&self, class: SizeClass, top: u32, capacity: usize) -> Stack<'_> {
        let len = if top == 0 { 0 } else { end_of(class, capacity) - top as usize };
        Stack { stacks: self, class, capacity, len, admits_pushes: true }
    }
}

/// A stack that this thread has to itself. Dropping it hands it back to the fast path.
///
/// Invariant: `len <= capacity <= most_blocks(class)`.
pub(super) struct Stack<'a> {
    stacks: &'a Stacks,
    class: SizeClass,
    capacity: usize,
    len: usize,
    /// If false, the fast path finds the stack full however much room it has.
    pub(super) admits_pushes: bool,
}

impl Stack<'_> {
    pub(super) fn class(&self) -> SizeClass {
        self.class
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    /// The last `count` slots before the end, as far as the capacity goes.
    #[inline]
    fn last_slots(&mut self, count: usize) -> &mut [usize] {
        let count = count.min(self.capacity);
        // SAFETY: `capacity` slots before the end are this stack's, and the stack is this thread's.
        unsafe {
            slice::from_raw_parts_mut(
                self.stacks.slots_mut(end_of(self.class, self.capacity) - count, count),
                count,
            )
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Block> {
        let block = Block::at(*self.last_slots(self.len).first()?);
        self.len -= 1;
        block
    }

    #[inline]
    pub(super) fn push(&mut self, block: FreeBlock) -> Result<(), FreeBlock> {
        if self.last_slots(self.len).first() == Some(&block.block().address()) {
            fatal(Misuse::DoubleFree, block.block().address());
        }
        let has_room = self.len < self.capacity && block.class() == self.class;
        if has_room && let Some(slot) = self.last_slots(self.len + 1).first_mut() {
            *slot = block.block().address();
            self.len += 1;
        }
        if has_room { Ok(()) } else { Err(block) }
    }

    /// Puts up to `count` blocks into the stack, which is empty.
    #[inline]
    pub(super) fn refill(&mut self, count: usize, supply: &Supply<'_>) {
        let (class, slots) = (self.class, self.last_slots(count));
        let filled = supply.fill(class, slots).into_addresses().len().min(slots.len());
        if filled < slots.len() {
            slots.copy_within(..filled, slots.len() - filled);
        }
        self.len = filled;
    }

    /// Hands all but the newest `keep` blocks to `take`.
    #[inline]
    pub(super) fn flush<T>(&mut self, keep: usize, take: impl FnOnce(Batch<'_>) -> T) -> T {
        let (class, blocks) = (self.class, self.last_slots(self.len));
        let keep = keep.min(blocks.len());
        // SAFETY: the blocks in a stack are free and of its class, and these leave it.
        let result = take(unsafe { Batch::new(&mut blocks[keep..], class) });
        blocks.copy_within(..keep, blocks.len() - keep);
        self.len = keep;
        result
    }

    /// Changes the capacity, as far as the invariant allows.
    pub(super) fn set_capacity(&mut self, capacity: usize) {
        let capacity = capacity.min(most_blocks(self.class)).max(self.len);
        let (from, to) = (end_of(self.class, self.capacity), end_of(self.class, capacity));
        if from != to {
            // SAFETY: both areas belong to this stack, and each has room for `len` blocks.
            unsafe {
                self.stacks.slots_mut(from - self.len, self.len).copy_to_nonoverlapping(
                    self.stacks.slots_mut(to - self.len, self.len),
                    self.len,
                )
            };
        }
        self.capacity = capacity;
    }
}

impl Drop for Stack<'_> {
    #[inline]
    fn drop(&mut self) {
        // A stack with no capacity stays closed, so that the fast path does not touch its pages.
        let end = if self.capacity == 0 { 0 } else { end_of(self.class, self.capacity) };
        let floor = if self.admits_pushes { end - self.capacity } else { end };
        // Relaxed: the store of the top orders it.
        self.stacks.floor(self.class).store(floor as u32, Ordering::Relaxed);
        // Release: a sequence that finds this top, on whichever CPU, sees the floor and the slots.
        self.stacks.top(self.class).store((end - self.len) as u32, Ordering::Release);
    }
}
