//! The portable path: a thread leases a slab, and then uses it with plain loads and stores.
//!
//! The thread that holds a lease is its *tenant*. A thread finds its lease by hashing its thread
//! pointer. Nothing is kept in thread-local storage, so nothing has to run when a thread exits.
//! Instead, any other thread can end the lease, using Dekker's protocol:
//!
//! ```text
//!     the tenant, for each hit          another thread, under the slab's lock
//!     is_in_use = true                  key = 0
//!     fence                             fence
//!     if key == me {                    if !is_in_use {
//!         pop or push                       the slab is free
//!         is_in_use = false             }
//!     }
//! ```
//!
//! At least one of the two threads sees the other's store. The lease's [`Terms`] say which of them
//! bears the cost of the fence.
//!
//! A thread that finds its key gone leaves `is_in_use` set. It may have been preempted for so long
//! that the lease has a new tenant, whose flag it must not clear. A flag that is wrongly left set
//! only keeps the slab with its tenant until that thread's next call.

use core::ptr;

use super::stacks::Stacks;
use crate::dimensions::{LEASE_CHOICES, MOST_LEASES};
use crate::free_block::FreeBlock;
use crate::size_class::SizeClass;
use crate::sync::Relaxed;
use crate::sync::atomic::{self, AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use crate::sys::{fence, thread_pointer};
use crate::units::Block;

/// On [`Terms::Fenced`], one call in this many is forced to miss, so that the slow path can
/// consider making the lease unfenced.
const REVIEW_EVERY: u32 = 1024;

pub(crate) static LEASES: [Lease; MOST_LEASES] = [const { Lease::new() }; MOST_LEASES];

/// A thread, identified by its thread pointer. It may have exited. A new thread that gets the same
/// pointer inherits the lease, which is safe because the system orders the exit of the old thread
/// before the start of the new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Thread(usize);

impl Thread {
    #[inline(always)]
    pub(super) fn current() -> Self {
        Self(thread_pointer::get())
    }

    /// The value that identifies this thread in a lease. It is never zero.
    #[inline(always)]
    pub(super) fn key(self) -> usize {
        self.0
    }

    /// A number below [`MOST_LEASES`], which few other threads have.
    #[inline(always)]
    pub(super) fn hash(self) -> usize {
        thread_pointer::hash::<MOST_LEASES>(self.0)
    }

    #[inline(always)]
    fn first_choice(self) -> &'static Lease {
        &LEASES[self.hash()]
    }

    #[inline]
    fn choices(self) -> impl Iterator<Item = &'static Lease> {
        (0..LEASE_CHOICES).map(move |step| &LEASES[(self.hash() + step) % MOST_LEASES])
    }
}

/// Which side of the protocol bears the cost of the fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Terms {
    /// The tenant runs a full fence in each hit, so ending the lease is cheap.
    Fenced,
    /// A hit has no fence, and ending the lease takes a [`fence::heavy`].
    Unfenced,
}

/// A thread's right to use one slab. Each lease has a cache line to itself, since its tenant writes
/// to it in every hit.
#[repr(align(64))]
pub(crate) struct Lease {
    /// The tenant's key, or 0. A thread only ever stores its own. It is cleared under the slab's
    /// lock.
    tenant: AtomicUsize,
    /// For each of the [`Terms`], the tenant if it may use the slab on those terms, or else 0. Only
    /// the tenant sets one. They are written under the slab's lock.
    keys: [AtomicUsize; 2],
    /// Set by any thread that once saw its own key here, and cleared only by the tenant.
    is_in_use: AtomicBool,
    /// The slab's stacks. The tenant writes it, together with its key.
    stacks: AtomicPtr<Stacks>,
    /// The hits on [`Terms::Fenced`] since this lease last cost a heavy fence.
    pub(super) fenced_hits: Relaxed<u32>,
    /// Which slab the tenant has. This is a hint, to be confirmed under that slab's lock.
    pub(super) slab: Relaxed<u16>,
}

/// The stacks of this thread's slab, for the length of one hit.
struct InUse {
    lease: &'static Lease,
    stacks: &'static Stacks,
}

impl Drop for InUse {
    #[inline(always)]
    fn drop(&mut self) {
        // Release: whoever finds it clear sees the stacks and the blocks as this hit left them.
        self.lease.is_in_use.store(false, Ordering::Release);
    }
}

/// Pops from this thread's slab, if it has an unfenced lease in the first place that it looks.
#[inline(always)]
pub(super) fn pop(class: SizeClass) -> Option<Block> {
    enter_first_choice()?.pop(class)
}

/// The push that goes with [`pop`].
#[inline(always)]
pub(super) fn push(block: FreeBlock) -> Result<(), FreeBlock> {
    let Some(in_use) = enter_first_choice() else { return Err(block) };
    in_use.push(block)
}

/// Pops from this thread's slab, whatever its lease.
#[inline]
pub(super) fn pop_any(class: SizeClass) -> Option<Block> {
    enter_any()?.pop(class)
}

/// The push that goes with [`pop_any`].
#[inline]
pub(super) fn push_any(block: FreeBlock) -> Result<(), FreeBlock> {
    let Some(in_use) = enter_any() else { return Err(block) };
    in_use.push(block)
}

#[inline(always)]
fn enter_first_choice() -> Option<InUse> {
    let me = Thread::current();
    me.first_choice().enter(me, Terms::Unfenced)
}

#[inline]
fn enter_any() -> Option<InUse> {
    let me = Thread::current();
    let lease = Lease::of(me)?;
    lease.enter(me, Terms::Unfenced).or_else(|| {
        let hits = lease.fenced_hits.get().wrapping_add(1);
        lease.fenced_hits.set(hits);
        (hits % REVIEW_EVERY != 0).then(|| lease.enter(me, Terms::Fenced))?
    })
}

impl InUse {
    #[inline(always)]
    fn pop(self, class: SizeClass) -> Option<Block> {
        // SAFETY: the lease keeps other threads out, and a thread in a hit is in no slow path.
        unsafe { self.stacks.pop(class) }
    }

    #[inline(always)]
    fn push(self, block: FreeBlock) -> Result<(), FreeBlock> {
        // SAFETY: as in `pop`.
        unsafe { self.stacks.push(block) }
    }
}

impl Lease {
    const fn new() -> Self {
        Self {
            tenant: AtomicUsize::new(0),
            keys: [const { AtomicUsize::new(0) }; 2],
            is_in_use: AtomicBool::new(false),
            stacks: AtomicPtr::new(ptr::null_mut()),
            fenced_hits: Relaxed::zero(),
            slab: Relaxed::zero(),
        }
    }

    /// The tenant's half of the protocol.
    #[inline(always)]
    fn enter(&'static self, me: Thread, terms: Terms) -> Option<InUse> {
        // Relaxed throughout: if the key is this thread's, then this thread stored both it and the
        // `stacks` pointer. The fence orders the store of the flag before the second load of the
        // key.
        let has_key = || self.keys[terms as usize].load(Ordering::Relaxed) == me.0;
        if !has_key() {
            return None;
        }
        self.is_in_use.store(true, Ordering::Relaxed);
        match terms {
            Terms::Fenced => atomic::fence(Ordering::SeqCst),
            Terms::Unfenced => fence::light(),
        }
        // SAFETY: `grant` stored a `&'static Stacks` together with the key.
        let stacks = || unsafe { &*self.stacks.load(Ordering::Relaxed) };
        has_key().then(|| InUse { lease: self, stacks: stacks() })
    }

    /// The lease that a thread holds. Without the slab's lock the answer may be stale.
    #[inline]
    pub(super) fn of(thread: Thread) -> Option<&'static Self> {
        thread.choices().find(|lease| lease.is_held_by(thread))
    }

    /// The answer stays valid for as long as the caller holds the lock of the lease's slab.
    #[inline]
    pub(super) fn is_held_by(&self, thread: Thread) -> bool {
        // Relaxed: the slab's lock orders it.
        self.tenant.load(Ordering::Relaxed) == thread.0
    }

    /// Whether [`Self::claim`] would have succeeded a moment ago.
    pub(super) fn can_claim(me: Thread) -> bool {
        me.choices().any(|lease| lease.is_held_by(Thread(0)))
    }

    /// Makes this thread the tenant of a lease that has none.
    pub(super) fn claim(me: Thread) -> Option<&'static Self> {
        // Acquire: pairs with `end`, so that all the last tenant did comes before.
        let claim = |lease: &&Self| {
            lease.tenant.compare_exchange(0, me.0, Ordering::Acquire, Ordering::Relaxed).is_ok()
        };
        me.choices().find(claim)
    }

    /// Lets this thread's hits use `stacks`.
    ///
    /// # Safety
    /// This thread is the tenant, and holds the lock of the slab with these stacks. Nothing else
    /// uses them until [`Self::end`] has succeeded, but for this thread's own slow paths.
    #[inline]
    pub(super) unsafe fn grant(&self, me: Thread, stacks: &'static Stacks, terms: Terms) {
        // Relaxed throughout: other threads read these only under the slab's lock.
        self.stacks.store(ptr::from_ref(stacks).cast_mut(), Ordering::Relaxed);
        self.is_in_use.store(false, Ordering::Relaxed);
        for each in [Terms::Fenced, Terms::Unfenced] {
            self.keys[each as usize].store(if each == terms { me.0 } else { 0 }, Ordering::Relaxed);
        }
    }

    /// Stops new hits. One may still be under way. On [`Terms::Unfenced`] a new one may even begin,
    /// until a heavy fence has run.
    pub(super) fn recall(&self) {
        // Relaxed: the fence orders these stores before the caller's load of `is_in_use`.
        self.keys.iter().for_each(|key| key.store(0, Ordering::Relaxed));
        atomic::fence(Ordering::SeqCst);
    }

    /// Whether the tenant seems to be in the middle of a hit.
    pub(super) fn is_in_use(&self) -> bool {
        // Acquire: pairs with the end of the last hit.
        self.is_in_use.load(Ordering::Acquire)
    }

    /// Frees the lease for any thread to claim.
    ///
    /// # Safety
    /// The caller holds the slab's lock. The lease is recalled, and no hit is under way or can
    /// begin.
    pub(super) unsafe fn end(&self) {
        // Release: see `claim`.
        self.tenant.store(0, Ordering::Release);
    }
}
