//! All the private arenas and stashes. Both are made on first use, and used again afterwards.

use core::num::NonZeroU32;

use super::record::{Group, Private};
use super::stash::{HeldStash, Stash};
use crate::dimensions::{MOST_FRONTS, MOST_PRIVATE_ARENAS, MOST_STASHES};
use crate::pages::members::PrivateId;
use crate::sync::{ForkStep, HasLocks, Lock, Registry, Relaxed};
use crate::sys::fence;
use crate::sys::message::{Misuse, fatal};
use crate::units::PAGE;

pub(crate) struct Privates {
    pub(crate) groups: Registry<Group, { MOST_PRIVATE_ARENAS / Group::LEN }>,
    pub(crate) stashes: Registry<Stash, MOST_STASHES>,
    records: Lock<Records>,
    /// Only the first few stashes serve as fronts. This is the arena that each did so for last.
    pub(super) fronts: [Relaxed<u32>; MOST_FRONTS],
    has_asked_for_fence: Relaxed<bool>,
}

struct Records {
    /// The highest number that an arena has had.
    made: u32,
    /// The number of the record whose arena ended last, or 0.
    first_unused: u32,
}

impl Privates {
    pub(crate) const fn new() -> Self {
        let records = Lock::new(Records { made: 0, first_unused: 0 });
        Self {
            groups: Registry::new(),
            stashes: Registry::new(),
            records,
            fronts: [const { Relaxed::zero() }; MOST_FRONTS],
            has_asked_for_fence: Relaxed::zero(),
        }
    }

    /// The record with this number, if its group exists.
    #[inline]
    pub(super) fn find(&self, number: u32) -> Option<Private<'_>> {
        let id = PrivateId(NonZeroU32::new(number)?);
        Some(Private { group: self.groups.get((number as usize - 1) / Group::LEN)?, id })
    }

    #[inline]
    pub(crate) fn get(&self, id: PrivateId) -> Private<'_> {
        self.find(id.0.get()).unwrap_or_else(|| fatal(Misuse::BrokenRecords, id.0.get() as usize))
    }

    /// Every record that has been used.
    pub(crate) fn all(&self) -> impl Iterator<Item = Private<'_>> {
        let made = if self.groups.get(0).is_some() { self.records.lock().made } else { 0 };
        (1..=made).filter_map(|number| self.find(number))
    }

    /// A new arena, with one handle. `None` if there is no memory or no number for it.
    pub(crate) fn open(&self) -> Option<Private<'_>> {
        let arena = loop {
            let mut records = self.records.lock();
            if let Some(arena) = self.find(records.first_unused) {
                records.first_unused = arena.next_unused().get();
                break arena;
            }
            let made = records.made;
            if let Some(arena) = self.find(made + 1) {
                records.made += 1;
                break arena;
            }
            drop(records);
            self.groups.get_or_make(made as usize / Group::LEN)?;
        };
        arena.open();
        Some(arena)
    }

    /// Takes back the record of an arena that has just ended.
    pub(super) fn recycle(&self, arena: Private<'_>) {
        let mut records = self.records.lock();
        arena.next_unused().set(records.first_unused);
        records.first_unused = arena.id.0.get();
    }

    /// Takes for `arena` the first of these stashes that is free, and returns its number too.
    pub(crate) fn take_stash<'a>(
        &'a self,
        arena: Private<'a>,
        numbers: impl Iterator<Item = usize>,
    ) -> Option<(usize, HeldStash<'a>)> {
        for number in numbers {
            if let Some(stash) = self.stashes.get_or_make(number)?.try_hold() {
                arena.lock().state.stashes.add(stash);
                return Some((number, stash));
            }
        }
        None
    }

    /// Notes a call through a handle that found no front, and after many gives this thread one.
    #[inline]
    pub(crate) fn consider_front(&self, arena: Private<'_>) {
        if arena.front().is_due() {
            self.open_front(arena);
        }
    }

    #[cold]
    fn open_front(&self, arena: Private<'_>) {
        if !fence::is_available() && !self.has_asked_for_fence.replace(true) {
            fence::enable();
        }
        let claim = || {
            let _locked = arena.lock();
            arena.front().claim()
        };
        if fence::is_available()
            && claim()
            && let Some((number, stash)) = self.take_stash(arena, 0..MOST_FRONTS)
        {
            let _locked = arena.lock();
            arena.front().set(stash.address());
            self.fronts[number % MOST_FRONTS].set(arena.id.0.get());
        }
    }

    /// About how much memory the records take, apart from the bins.
    pub(crate) fn memory_use(&self) -> usize {
        (3 * self.groups.iter().count() + self.stashes.iter().count()) * PAGE
    }
}

impl HasLocks for Privates {
    unsafe fn around_fork(&self, step: ForkStep) {
        // SAFETY: the caller's promise.
        unsafe {
            self.records.raw().around_fork(step);
            self.groups.around_fork(step);
            self.stashes.around_fork(step);
        }
    }
}
