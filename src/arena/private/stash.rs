//! A stash: stacks of a private arena's free blocks, which one thread uses without a lock.
//!
//! A thread holds one until its scope ends, or as an arena's [front](super::front). The arena lists
//! it meanwhile, and so can tell exactly how much the program holds.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ptr;

use crate::dimensions::MOST_STASHED;
use crate::free_block::{Batch, FreeBlock};
use crate::size_class::SizeClass;
use crate::sync::atomic::{AtomicU32, Ordering};
use crate::sync::{ForkStep, Guarded, HasLocks, Relaxed, Zeroed, race};
use crate::sys::memory;
use crate::units::{Block, Extent};

/// How many blocks each stack holds: up to 32 KiB of them, if that is at least two.
const CAPACITIES: &[u8; SizeClass::COUNT] = &{
    let (mut all, mut index) = ([0; SizeClass::COUNT], 0);
    while let Some(class) = SizeClass::from_index(index) {
        all[index] = match (32 << 10) / class.size() {
            ..2 => 0,
            MOST_STASHED.. => MOST_STASHED as u8,
            fitting => fitting as u8,
        };
        index += 1;
    }
    all
};

/// Only its holder writes a stash's counts. Any thread may read those that are `Relaxed`.
#[repr(C)]
pub(crate) struct Stash {
    /// The bytes of all its blocks, and the least that they have been since blocks last came from
    /// the arena or went there.
    bytes: Relaxed<usize>,
    least_bytes: Relaxed<usize>,
    lens: [Relaxed<u8>; SizeClass::COUNT],
    /// How many blocks each stack's last refill asked for.
    batches: [Guarded<u8>; SizeClass::COUNT],
    /// The address of the next in its arena's list, or 0. The arena's lock guards it.
    next: Guarded<usize>,
    status: AtomicU32,
    stacks: UnsafeCell<[[usize; MOST_STASHED]; SizeClass::COUNT]>,
}

/// A stash that nobody holds is `USED` until the pages of its stacks have gone back.
const CLEAN: u32 = 0;
const USED: u32 = 1;
const HELD: u32 = 2;

// SAFETY: only the stash's holder reaches its stacks.
unsafe impl Sync for Stash {}
// SAFETY: it is made of integers.
unsafe impl Zeroed for Stash {}

impl HasLocks for Stash {
    /// In the child, the stashes of the other threads stay held, as their scopes stay open.
    unsafe fn around_fork(&self, _step: ForkStep) {}
}

impl Stash {
    pub(super) fn bytes(&self) -> usize {
        self.bytes.get()
    }

    #[inline]
    pub(super) fn least_bytes(&self) -> usize {
        self.least_bytes.get()
    }

    pub(crate) fn len(&self, class: SizeClass) -> usize {
        self.lens[class.index()].get().into()
    }

    pub(crate) fn is_for(class: SizeClass) -> bool {
        CAPACITIES[class.index()] != 0
    }

    pub(super) fn try_hold(&self) -> Option<HeldStash<'_>> {
        // Relaxed: only a hint, which spares the line of a stash that is in use. Acquire: pairs
        // with the stores that let it go.
        let is_ours = self.status.load(Ordering::Relaxed) != HELD
            && self.status.swap(HELD, Ordering::Acquire) != HELD;
        is_ours.then_some(HeldStash(self, PhantomData))
    }

    /// Gives back the pages of its stacks, unless it is in use.
    pub(super) fn release_pages(&self) {
        // Relaxed: only a hint.
        if self.status.load(Ordering::Relaxed) == USED && self.try_hold().is_some() {
            let start = self.stacks.get().expose_provenance();
            let pages = Extent { start, end: ptr::from_ref(self).addr() + Self::mapped_size() };
            let pages = pages.inner(memory::page_size());
            // SAFETY: they are part of the stash's mapping, and its stacks are ours and empty.
            _ = pages.is_empty() || unsafe { memory::discard(pages.pointer(), pages.len()) };
            // Release: the next holder's writes come after the pages have gone.
            self.status.store(CLEAN, Ordering::Release);
        }
    }
}

/// The right to use a stash. It stays on its thread, and no copy is used after [`Self::let_go`].
#[derive(Clone, Copy)]
pub(crate) struct HeldStash<'a>(&'a Stash, PhantomData<*mut ()>);

impl<'a> HeldStash<'a> {
    pub(super) fn address(self) -> usize {
        ptr::from_ref(self.0).expose_provenance()
    }

    /// # Safety
    /// It is 0, or the address of a held stash that no other thread uses meanwhile.
    #[inline(always)]
    pub(super) unsafe fn at(address: usize) -> Option<Self> {
        stash_at(address).map(|stash| Self(stash, PhantomData))
    }

    #[inline(always)]
    fn stack(self, class: SizeClass) -> *mut usize {
        self.0.stacks.get().cast::<usize>().wrapping_add(class.index() * MOST_STASHED)
    }

    #[inline(always)]
    pub(crate) fn pop(self, class: SizeClass) -> Option<Block> {
        let (stash, top) = (self.0, self.0.lens[class.index()].get().checked_sub(1)?);
        let bytes = stash.bytes.get().wrapping_sub(class.size());
        race::write(self.stack(class), 1);
        stash.lens[class.index()].set(top);
        stash.bytes.set(bytes);
        stash.least_bytes.set(stash.least_bytes.get().min(bytes));
        // SAFETY: the stack is ours, and has a block at `top`.
        Some(unsafe { Block::at(self.stack(class).add(top.into()).read()).unwrap_unchecked() })
    }

    /// The block is one of the arena that lists this stash. It comes back if the stack is full.
    #[inline(always)]
    pub(crate) fn push(self, block: FreeBlock) -> Result<(), FreeBlock> {
        let (stash, class) = (self.0, block.class());
        let len = stash.lens[class.index()].get();
        if len >= CAPACITIES[class.index()] {
            return Err(block);
        }
        race::write(self.stack(class), 1);
        // SAFETY: the stack is ours, and has room.
        unsafe { self.stack(class).add(len.into()).write(block.block().address()) };
        stash.lens[class.index()].set(len + 1);
        stash.bytes.set(stash.bytes.get() + class.size());
        Ok(())
    }

    /// Lends out a whole stack with its length, and takes the new length. The caller holds the
    /// arena's lock, so that nobody sees a block in both places or in neither.
    #[inline]
    fn exchange(self, class: SizeClass, work: impl FnOnce(&mut [usize], usize) -> usize) {
        let (stash, before) = (self.0, self.0.len(class));
        race::write(self.stack(class), 1);
        // SAFETY: the stack is ours, and nothing that `work` calls uses a stash.
        let stack = unsafe { core::slice::from_raw_parts_mut(self.stack(class), MOST_STASHED) };
        let len = work(stack, before);
        stash.lens[class.index()].set(len as u8);
        stash
            .bytes
            .set((stash.bytes.get() + len * class.size()).saturating_sub(before * class.size()));
        stash.least_bytes.set(stash.bytes.get());
    }

    /// Has `fill` put blocks in an empty stack. Batches start small, since many scopes are short.
    #[inline]
    pub(super) fn refill(self, class: SizeClass, fill: impl FnOnce(&mut [usize]) -> usize) {
        let (last, most) = (&self.0.batches[class.index()], CAPACITIES[class.index()]);
        // What is left of the stack takes the frees that follow.
        let most = most - most.div_ceil(4);
        let wanted = last.get().saturating_mul(4).max(most / 32).min(most).max(1);
        self.exchange(class, |stack, len| {
            let batch = stack.get_mut(len..len + usize::from(wanted)).unwrap_or_default();
            let count = fill(batch);
            // The lowest address goes out first.
            batch.get_mut(..count).unwrap_or_default().reverse();
            last.set(if count == 0 { last.get() } else { wanted });
            len + count
        });
    }

    /// Hands all of a stack's blocks but the newest `kept` to `take_back`.
    #[inline]
    pub(super) fn flush(self, class: SizeClass, kept: usize, take_back: impl FnOnce(Batch<'_>)) {
        self.exchange(class, |stack, len| {
            let (len, count) = (len.min(MOST_STASHED), len.min(MOST_STASHED).saturating_sub(kept));
            // SAFETY: these are free blocks of this class, and they leave the stack here.
            take_back(unsafe { Batch::new(&mut stack[..count], class) });
            stack.copy_within(count..len, 0);
            len - count
        });
    }

    /// The blocks of a class.
    pub(crate) fn blocks(self, class: SizeClass) -> impl Iterator<Item = usize> + 'a {
        // SAFETY: the stack is ours, and the index is below its length.
        (0..self.0.len(class)).map(move |index| unsafe { self.stack(class).add(index).read() })
    }

    pub(super) fn len(self, class: SizeClass) -> usize {
        self.0.len(class)
    }

    /// # Safety
    /// It is empty and in no list, and no copy of this value is used again.
    pub(super) unsafe fn let_go(self) {
        self.0.batches.iter().for_each(|batch| batch.set(0));
        // A holder that vanished in a `fork` may have been between two stores.
        [&self.0.bytes, &self.0.least_bytes].iter().for_each(|count| count.set(0));
        // Release: pairs with `try_hold`.
        self.0.status.store(USED, Ordering::Release);
    }
}

#[inline(always)]
fn stash_at(address: usize) -> Option<&'static Stash> {
    // SAFETY: this file passes only 0 or the address of a stash, which is never unmapped.
    unsafe { ptr::with_exposed_provenance::<Stash>(address).as_ref() }
}

/// The stashes of one arena. When zeroed, the list is empty.
pub(crate) struct Stashes {
    first: usize,
}

impl Stashes {
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static Stash> + use<> {
        core::iter::successors(stash_at(self.first), |stash| stash_at(stash.next.get()))
    }

    /// # Safety
    /// Their holders do not use them while the values are in use, and what those last did with
    /// them happened before this call.
    pub(crate) unsafe fn seize(&self) -> impl Iterator<Item = HeldStash<'static>> + use<> {
        self.iter().map(|stash| HeldStash(stash, PhantomData))
    }

    pub(super) fn add(&mut self, stash: HeldStash<'_>) {
        stash.0.next.set(self.first);
        self.first = stash.address();
    }

    pub(super) fn remove(&mut self, stash: HeldStash<'_>) {
        let (address, next) = (stash.address(), stash.0.next.get());
        match self.iter().find(|other| other.next.get() == address) {
            Some(previous) => previous.next.set(next),
            None => self.first = next,
        }
    }
}
