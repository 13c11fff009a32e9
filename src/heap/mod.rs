//! The whole heap: the layers put together, and every path that the fast path falls back on.
//!
//! Lock order: a slab's lock may be held while one lock of the arenas is taken. No other locks
//! nest, except for `Reclaim::turn`, which is held during a pass over the heap. An allocation waits
//! for that one only when memory has run out.

#[cfg(whitebox)]
pub(crate) mod check;
mod reclaim;
mod usage;

use core::alloc::Layout;

use reclaim::Reclaim;

use crate::arena::{Arenas, Caller, Effects, Migrations};
use crate::cache::{Access, Cache, Supply};
use crate::free_block::FreeBlock;
use crate::pages::NewBlock;
use crate::policy::Sparseness;
use crate::settings::InForce;
use crate::size_class::SizeClass;
use crate::sync::{ForkStep, HasLocks, Once};
use crate::sys::cpu;
use crate::units::{Block, PAGE};

pub(crate) struct Heap {
    pub(crate) settings: InForce,
    /// The last thing that set-up chooses: how the caches are reached, or `None` if they are off.
    pub(crate) access: Once<Option<Access>>,
    reclaim: Reclaim,
    arenas: Arenas,
    migrations: Migrations,
    cache: Cache,
}

impl Heap {
    pub(crate) const fn new() -> Self {
        Self {
            settings: InForce::new(),
            access: Once::new(),
            reclaim: Reclaim::new(),
            arenas: Arenas::new(),
            migrations: Migrations::new(),
            cache: Cache::new(),
        }
    }

    #[inline]
    fn access(&self) -> Option<Access> {
        *self.access.get()?
    }

    /// Gathers the context of one slow path: the arenas, this thread's stripe, and the limits.
    #[inline]
    fn supply<'a>(&'a self, effects: &'a Effects) -> Supply<'a> {
        let (settings, cpu) = (self.settings.at_start(), cpu::current());
        let caller = Caller {
            stripe: self.migrations.stripe_for(cpu, settings, &self.arenas.ledger),
            now: self.reclaim.now(),
            huge_pages: Sparseness::huge_pages(settings.huge_pages, self.is_sparse()),
            hard_limit: self.settings.hard_limit(),
            has_background_thread: self.reclaim.has_background_thread(),
            effects,
        };
        Supply { arenas: &self.arenas, settings, cpu, caller, pressure: self.reclaim.pressure() }
    }

    /// Allocates after a miss in the cache, or for a layout that has no class.
    pub(crate) fn allocate(&self, layout: Layout) -> Option<Block> {
        self.serve(layout, |supply| match SizeClass::of(layout).zip(self.access()) {
            Some((class, access)) if class.is_small() => {
                let from_arena = || Some(self.arenas.allocate_slot(class, &supply.caller)?.block);
                self.cache.refill(class, access, supply).or_else(from_arena)
            }
            _ => Some(self.allocate_one(layout, supply)?.block),
        })
    }

    /// [`Self::allocate`], with every byte zero.
    pub(crate) fn allocate_zeroed(&self, layout: Layout) -> Option<Block> {
        // Refilling the cache would lose track of which blocks are already zero. That matters for
        // blocks of a page or more, so those come straight from the arena.
        let new = if layout.size() < PAGE {
            NewBlock { block: self.allocate(layout)?, dirty_len: layout.size() }
        } else {
            self.serve(layout, |supply| self.allocate_one(layout, supply))?
        };
        // SAFETY: the block is new, and fits the layout.
        Some(unsafe { new.zero(layout.size()) })
    }

    /// One block straight from this CPU's arena.
    #[inline]
    fn allocate_one(&self, layout: Layout, supply: Supply<'_>) -> Option<NewBlock> {
        let class = SizeClass::of(layout);
        if let Some((class, access)) = class.zip(self.access()) {
            self.cache.note_miss(class, access, supply);
        }
        match class.filter(|class| class.is_small()) {
            Some(class) => self.arenas.allocate_slot(class, &supply.caller),
            None => self.arenas.allocate_block(layout, &supply.caller),
        }
    }

    /// Runs `attempt`, retries it if memory has run out, and then does any reclaiming that is due.
    #[inline]
    fn serve<T>(&self, layout: Layout, attempt: impl Fn(Supply<'_>) -> Option<T>) -> Option<T> {
        let effects = Effects::default();
        let supply = self.supply(&effects);
        let mut result = if self.is_within_hard_limit() { attempt(supply) } else { None };
        if result.is_none() && layout.size() < IMPOSSIBLE_SIZE {
            result = self.retry(supply, &attempt);
        }
        self.review(&effects);
        // Decay runs after the allocation, so that memory which was about to decay is reused
        // instead.
        self.advance_decay();
        result
    }

    /// The arenas check the hard limit before they take new pages, but not before they reuse swept
    /// pages inside a span. This check covers that case.
    #[inline]
    fn is_within_hard_limit(&self) -> bool {
        let limit = self.settings.hard_limit();
        limit == usize::MAX || self.arenas.ledger.committed() <= limit
    }

    /// Retries after running out of memory. It first tries the other arenas, whose free pages may
    /// lie between live blocks, in segments that can neither change owner nor be unmapped. Then it
    /// gives back all free memory and tries every arena again.
    #[cold]
    #[inline(never)]
    fn retry<T>(&self, here: Supply<'_>, attempt: &dyn Fn(Supply<'_>) -> Option<T>) -> Option<T> {
        let anywhere = || {
            let stripes = [here.caller.stripe].into_iter().chain(self.arenas.stripes());
            stripes.filter(|_| self.is_within_hard_limit()).find_map(|stripe| {
                attempt(Supply { caller: Caller { stripe, ..here.caller }, ..here })
            })
        };
        anywhere().or_else(|| {
            self.make_room();
            anywhere()
        })
    }

    /// Frees after a miss in the cache, or a block that has no class.
    ///
    /// # Safety
    /// The block is live and of this class, and nobody uses it any more.
    pub(crate) unsafe fn free(&self, block: Block, class: Option<SizeClass>) {
        // Advance the epoch first, so that the block counts as freed now and not in the last epoch.
        self.advance_decay();
        let effects = Effects::default();
        let (supply, access) = (self.supply(&effects), self.access());
        // SAFETY: the caller's promise.
        unsafe {
            match class {
                Some(class) => self.cache.free(FreeBlock::new(block, class), access, supply),
                None => self.arenas.free_block(block, &supply.caller),
            }
        }
        self.review(&effects);
    }

    /// Resizes a block of `old_size` bytes to fit `layout`. Neither size is in a small class. On
    /// `None` the block is unchanged, and the caller may copy it to a block from a cache.
    ///
    /// # Safety
    /// The block is the caller's, and is aligned for `layout`.
    pub(crate) unsafe fn resize(
        &self,
        block: Block,
        old_size: usize,
        layout: Layout,
    ) -> Option<Block> {
        // SAFETY: the caller's promise.
        let attempt = |supply: Supply<'_>| unsafe {
            self.arenas.resize(block, old_size, layout, &supply.caller)
        };
        let effects = Effects::default();
        let supply = self.supply(&effects);
        let is_out_of_memory = SizeClass::of(layout).is_none() && layout.size() < IMPOSSIBLE_SIZE;
        let resized =
            attempt(supply).or_else(|| is_out_of_memory.then(|| self.retry(supply, &attempt))?);
        self.review(&effects);
        self.advance_decay();
        resized
    }

    /// In the child of a `fork`, resets the state that other threads were in the middle of
    /// changing.
    ///
    /// # Safety
    /// No other thread is alive.
    pub(crate) unsafe fn outlive_other_threads(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            self.reclaim.outlive_other_threads();
            self.settings.outlive_other_threads();
            self.access.forget_claim();
            self.cache.break_claims();
        }
        self.arenas.ledger.forget_promises();
    }
}

/// No system has this much address space to spare, so a request of this size is not retried.
const IMPOSSIBLE_SIZE: usize = if usize::BITS > 32 { 1 << (usize::BITS - 7) } else { usize::MAX };

impl HasLocks for Heap {
    unsafe fn around_fork(&self, step: ForkStep) {
        // SAFETY: the caller's promise. `reclaim` is released last, so that a second thread which
        // forks waits there until the first has quite finished.
        unsafe {
            if step == ForkStep::Hold {
                self.reclaim.raw_lock().around_fork(step);
            }
            self.cache.around_fork(step);
            self.arenas.around_fork(step);
            if step == ForkStep::Release {
                self.reclaim.raw_lock().around_fork(step);
            }
        }
    }
}
