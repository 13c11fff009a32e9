//! A slab: the stacks of one cache, and who may use them.
//!
//! A slab is held by a CPU (with rseq), by a thread (on the portable path) or by nobody. Only the
//! holder's fast path can reach it. A slow path takes the slab's lock and then takes one stack away
//! from the fast path. From there on it is ordinary code, which may be preempted or moved to
//! another CPU.

use super::capacity::Capacities;
use super::directory::{Access, Directory, SlabId};
use super::lease::{Lease, Terms, Thread};
use super::stacks::{Stack, Stacks};
use crate::arena::Supply;
use crate::dimensions::hits_worth_a_heavy_fence;
use crate::size_class::SizeClass;
use crate::sync::atomic::Ordering;
use crate::sync::{ForkStep, Guard, HasLocks, Lock, Relaxed, Zeroed};
use crate::sys::{CpuId, clock, fence, memory, rseq, thread_pointer};
use crate::units::{ArenaId, Extent};

/// A slab counts as idle once it has seen no slow path for this long. A busy slab that only has
/// hits looks idle too, so this also bounds how often such a slab is taken from its holder.
const IDLE_AFTER_MS: i32 = 8;

#[repr(C)]
pub(crate) struct Slab {
    /// Taken before any lock of the layers below.
    pub(crate) state: Lock<State>,
    pub(crate) hints: Hints,
    pub(crate) stacks: Stacks,
}

/// Facts about a slab that can be read without its lock. They may be stale.
pub(crate) struct Hints {
    /// The total capacity of its stacks, in bytes.
    pub(crate) room: Relaxed<usize>,
    /// The key of the thread that last took a slow path here, or 0 if nobody holds the slab.
    last_user: Relaxed<usize>,
    /// When that slow path began.
    last_used_ms: Relaxed<u32>,
    /// Whether its holder is a thread that has made enough hits to keep it.
    pub(super) has_busy_tenant: Relaxed<bool>,
    /// Whether a decay time has ended since it was last recalled and emptied.
    pub(super) is_due: Relaxed<bool>,
}

pub(crate) struct State {
    holder: Holder,
    /// The CPU that its holder was on when it took the slab.
    pub(super) cpu: CpuId,
    /// The arena that the cached blocks are taken to come from. It follows the slab's user, except
    /// while that thread is using an arena other than its CPU's.
    arena: ArenaId,
    /// The serial number of the last thread that took the slab or changed its `arena`.
    thread_serial: u32,
    pub(crate) capacities: Capacities,
    /// For each class, how many frees have been checked for a foreign block since the slab was last
    /// emptied.
    pub(super) checked_frees: [u8; SizeClass::COUNT],
    /// The key of a thread that has recalled the slab in order to empty it, or 0. If the holder
    /// takes a slow path before that happens, the holder empties it instead.
    recalled_by: usize,
    /// Whether the slots may have been written since their pages last went back.
    is_touched: bool,
}

#[derive(Clone, Copy)]
#[repr(u8)]
enum Holder {
    Nobody = 0,
    /// The CPU in [`State::cpu`]. While `is_started` is false, new rseq sequences there miss.
    Cpu {
        is_started: bool,
    },
    /// A thread. `terms` says which fence is needed to end the lease, and stays set after a recall.
    Thread {
        lease: &'static Lease,
        terms: Terms,
    },
    /// A thread that is giving back the pages of the slots, without the lock.
    Discarder,
}

// SAFETY: zero is an open lock, `Holder::Nobody`, closed stacks, `Trend::Freeing`, and false.
unsafe impl Zeroed for Slab {}

impl HasLocks for Slab {
    unsafe fn around_fork(&self, step: ForkStep) {
        // SAFETY: the caller's promise.
        unsafe { self.state.raw().around_fork(step) };
    }
}

impl Hints {
    pub(super) fn is_free(&self) -> bool {
        self.last_user.get() == 0
    }

    pub(super) fn was_last_used_by(&self, thread: Thread) -> bool {
        self.last_user.get() == thread.key()
    }

    /// The time since its last slow path. Another thread may have read the clock later than this one.
    pub(super) fn quiet_ms(&self, now_ms: u32) -> i32 {
        now_ms.wrapping_sub(self.last_used_ms.get()).cast_signed()
    }

    pub(super) fn is_idle(&self, now_ms: u32) -> bool {
        self.quiet_ms(now_ms) >= IDLE_AFTER_MS
    }
}

/// A slab under its lock.
pub(crate) struct Locked<'a> {
    directory: &'a Directory,
    id: SlabId,
    slab: &'static Slab,
    pub(super) state: Guard<'a, State>,
    me: Thread,
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        let (before, now) = (self.slab.hints.room.get(), self.state.capacities.bytes());
        if before != now {
            self.slab.hints.room.set(now);
            self.directory.room.add(now.wrapping_sub(before));
        }
    }
}

/// A slab, with its place in the directory.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(super) directory: &'a Directory,
    pub(super) id: SlabId,
    pub(crate) slab: &'static Slab,
}

impl<'a> Entry<'a> {
    #[inline]
    fn with(self, state: Guard<'a, State>) -> Locked<'a> {
        Locked {
            directory: self.directory,
            id: self.id,
            slab: self.slab,
            state,
            me: Thread::current(),
        }
    }

    #[inline]
    pub(crate) fn lock(self) -> Locked<'a> {
        self.with(self.slab.state.lock())
    }

    pub(super) fn try_lock(self) -> Option<Locked<'a>> {
        self.slab.state.try_lock().map(|state| self.with(state))
    }

    pub(super) fn hints(self) -> &'a Hints {
        &self.slab.hints
    }

    pub(super) fn lock_waits(self) -> u32 {
        self.slab.state.raw().waits()
    }

    /// Gives back the memory of the slots, if the slab is empty and nobody holds it.
    pub(super) fn release_slots(self) {
        let mut locked = self.lock();
        let state = &mut *locked.state;
        let is_unused = matches!(state.holder, Holder::Nobody) && state.capacities.bytes() == 0;
        if !(is_unused && state.is_touched) {
            return;
        }
        state.holder = Holder::Discarder;
        // Another library may have wrapped `madvise`, and may allocate in there.
        drop(locked);
        let (start, len) = self.slab.stacks.slot_memory();
        let pages = Extent::mapped_at(start, len).inner(memory::page_size());
        // SAFETY: the stacks are empty, and nobody can take the slab from a `Discarder`. Each page
        // stays or becomes zeroes, so their ends still hold zero.
        let is_gone = pages.is_empty() || unsafe { memory::reset(pages.pointer(), pages.len()) };
        let mut locked = self.lock();
        (locked.state.holder, locked.state.is_touched) = (Holder::Nobody, !is_gone);
    }
}

impl<'a> Locked<'a> {
    /// Takes a stack away from the fast path. `None` if this thread cannot: the slab is another
    /// thread's, or belongs to a CPU that this thread is not on.
    #[inline]
    pub(super) fn open(&mut self, class: SizeClass) -> Option<Stack<'a>> {
        let top = self.slab.stacks.top(class);
        // Relaxed: the last hit was this thread's own, or `evict` has ordered it.
        let top = match self.state.holder {
            Holder::Cpu { .. } => rseq::close(self.state.cpu, top)?,
            Holder::Nobody => top.load(Ordering::Relaxed),
            Holder::Thread { lease, .. } if lease.is_held_by(self.me) => {
                top.load(Ordering::Relaxed)
            }
            Holder::Thread { .. } | Holder::Discarder => return None,
        };
        // SAFETY: no hit can reach the stack, and the lock keeps out other slow paths.
        let mut stack =
            unsafe { self.slab.stacks.open(class, top, self.state.capacities.of(class)) };
        stack.admits_pushes = !self.is_checking_frees(class);
        Some(stack)
    }

    /// How many blocks of a class it had a moment ago.
    pub(super) fn len(&self, class: SizeClass) -> usize {
        self.slab.stacks.len(class, self.state.capacities.of(class))
    }

    /// Gives a slab that nobody holds to this thread, or to `cpu`. Returns whether it could.
    pub(super) fn take(&mut self, access: Access, cpu: CpuId, arena: ArenaId) -> bool {
        if !matches!(self.state.holder, Holder::Nobody) {
            return false;
        }
        self.state.holder = match access {
            Access::Rseq if self.directory.reserve(cpu, self.id) => {
                Holder::Cpu { is_started: false }
            }
            Access::Rseq => return false,
            Access::Portable => {
                let Some(lease) = Lease::claim(self.me) else { return false };
                self.id.store(&lease.slab);
                // The cached blocks stay, as they do when a lease is inherited. See `change_arena`.
                self.state.arena = arena;
                Holder::Thread { lease, terms: Terms::Fenced }
            }
        };
        (self.state.cpu, self.state.thread_serial) = (cpu, thread_pointer::serial());
        true
    }

    /// Begins a slow path on this slab, and enables the holder's fast path. Returns false if the
    /// slab is not held by this thread or, with rseq, by `rseq_cpu`.
    #[inline]
    pub(super) fn resume(&mut self, rseq_cpu: Option<CpuId>, supply: &Supply<'_>) -> bool {
        let Slab { hints, stacks, .. } = self.slab;
        self.state.holder = match self.state.holder {
            Holder::Cpu { is_started } if rseq_cpu == Some(self.state.cpu) => {
                if !is_started {
                    // SAFETY: `Stacks` keeps the rules of `StackHeads`, and a slab is never
                    // unmapped. No other holder gets the slab before `evict` has stopped this CPU.
                    unsafe { rseq::start(self.state.cpu, stacks.as_heads()) };
                }
                Holder::Cpu { is_started: true }
            }
            Holder::Thread { lease, .. } if lease.is_held_by(self.me) => {
                let is_busy =
                    lease.fenced_hits.get() >= hits_worth_a_heavy_fence(supply.settings.cpus);
                hints.has_busy_tenant.set(is_busy);
                let is_unfenced = is_busy && fence::is_available();
                let terms = if is_unfenced { Terms::Unfenced } else { Terms::Fenced };
                // SAFETY: this thread is the tenant and has the lock. `open` lets in no other
                // thread while the lease is the slab's holder.
                unsafe { lease.grant(self.me, stacks, terms) };
                Holder::Thread { lease, terms }
            }
            _ => return false,
        };
        self.state.is_touched = true;
        hints.last_user.set(self.me.key());
        hints.last_used_ms.set(clock::now_ms());
        if core::mem::take(&mut self.state.recalled_by) != 0 {
            hints.is_due.set(false);
            self.empty(supply);
        }
        if self.state.arena != supply.arena() && supply.is_of_this_cpu() {
            self.change_arena(supply);
        }
        true
    }

    /// Moves the slab to the caller's arena. A CPU's blocks should come from its own arena, so the
    /// cached ones are sent back. A thread that has inherited its lease keeps them, because
    /// otherwise each of many short-lived threads would empty and refill a slab.
    #[cold]
    fn change_arena(&mut self, supply: &Supply<'_>) {
        let (state, me) = (&mut *self.state, thread_pointer::serial());
        let left = core::mem::replace(&mut state.arena, supply.arena());
        let is_new_thread = core::mem::replace(&mut state.thread_serial, me) != me;
        if !(is_new_thread && matches!(state.holder, Holder::Thread { .. })) {
            self.flush_all(&supply.seen_from(left.stripe(0)));
        }
    }

    /// Takes the slab from its holder, with its blocks. Returns whether nobody holds it now.
    pub(crate) fn evict(&mut self) -> bool {
        match self.state.holder {
            Holder::Nobody => return true,
            Holder::Discarder => return false,
            Holder::Cpu { .. } => {
                self.state.holder = Holder::Cpu { is_started: false };
                if !rseq::stop(self.state.cpu) {
                    return false;
                }
                self.directory.unreserve(self.state.cpu);
            }
            Holder::Thread { lease, terms } => {
                let is_mine = lease.is_held_by(self.me);
                // If the tenant is in the middle of a hit, eviction would probably fail, so do not
                // pay for a fence.
                if !is_mine && lease.is_in_use() {
                    return false;
                }
                lease.recall();
                if !is_mine {
                    if terms == Terms::Unfenced {
                        if !fence::heavy() {
                            return false;
                        }
                        self.note_heavy_fence();
                    }
                    if lease.is_in_use() {
                        return false;
                    }
                }
                // SAFETY: either this thread is the tenant, or `is_in_use` was clear after the
                // fences, so no hit is under way and none can begin.
                unsafe { lease.end() };
            }
        }
        self.forget_holder();
        true
    }

    fn forget_holder(&mut self) {
        self.state.holder = Holder::Nobody;
        self.slab.hints.last_user.set(0);
        self.slab.hints.has_busy_tenant.set(false);
    }

    /// Records that a heavy fence has followed the recall, so ending the lease needs no other.
    fn note_heavy_fence(&mut self) {
        if let Holder::Thread { lease, terms: terms @ Terms::Unfenced } = &mut self.state.holder {
            *terms = Terms::Fenced;
            lease.fenced_hits.set(0);
        }
    }

    /// The first step in emptying the slab. Returns whether [`Self::drain`] needs a heavy fence
    /// first. The steps are separate so that one fence can serve many slabs.
    pub(super) fn recall(&mut self) -> bool {
        self.state.recalled_by = self.me.key();
        let Holder::Thread { lease, terms } = self.state.holder else { return false };
        lease.recall();
        terms == Terms::Unfenced && !lease.is_held_by(self.me)
    }

    /// The second step: takes the slab from its holder and empties it. If the holder cannot be made
    /// to leave, it does the emptying itself in its next slow path.
    ///
    /// # Safety
    /// If `is_fenced`, a heavy fence has come after this thread's last [`Self::recall`] of the
    /// slab.
    pub(super) unsafe fn drain(&mut self, is_fenced: bool, supply: &Supply<'_>) {
        if self.state.recalled_by != self.me.key() {
            return;
        }
        self.slab.hints.is_due.set(false);
        if is_fenced {
            self.note_heavy_fence();
        }
        if self.evict() {
            self.state.recalled_by = 0;
        }
        // Count the blocks as freed on the slab's arena, not on that of the draining thread.
        self.empty(&supply.seen_from(self.state.arena.stripe(0)));
    }

    /// Releases the slab of a thread that no longer exists. A hit stores the top last, so the
    /// stacks are consistent wherever that thread stopped.
    ///
    /// # Safety
    /// No other thread is alive, as in the child of a `fork`.
    pub(super) unsafe fn outlive_other_threads(&mut self) {
        match self.state.holder {
            Holder::Thread { lease, .. } if !lease.is_held_by(self.me) => {
                lease.recall();
                // SAFETY: its tenant is gone.
                unsafe { lease.end() };
                self.forget_holder();
            }
            Holder::Discarder => self.forget_holder(),
            _ => {}
        }
    }
}
