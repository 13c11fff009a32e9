//! Giving back the free memory of private arenas: their stashes, and the pages between live blocks.

use super::record::{Group, Locked, Private};
use super::table::Privates;
use crate::arena::bin::{Bin, Emptied};
use crate::arena::supply::Supply;
use crate::policy::Budget;
use crate::size_class::SizeClass;
use crate::sync::BitSet;
use crate::sys::fence;

impl Privates {
    /// The arenas in one of each group's sets.
    fn members<'a>(
        &'a self,
        set: impl Fn(&'a Group) -> &'a BitSet<1>,
    ) -> impl Iterator<Item = Private<'a>> {
        self.groups.iter().flat_map(move |(number, group)| {
            let find = move |index| self.find((number * Group::LEN + index + 1) as u32);
            set(group).starting_at(0).filter_map(find)
        })
    }

    /// Whether any of their bins has a span to sweep.
    pub(in crate::arena) fn has_unswept(&self) -> bool {
        SizeClass::all().any(|class| self.members(|it| &it.unswept[class.index()]).next().is_some())
    }
}

impl Supply<'_> {
    /// Empties the fronts that are not in use at this moment, and gives back the pages of the
    /// stashes that nobody holds. Only one thread at a time may call it.
    pub(crate) fn drain_stashes(&self) {
        let privates = &self.arenas.privates;
        let arenas = || privates.fronts.iter().filter_map(|number| privates.find(number.get()));
        let recall = |arena: Private<'_>| self.with_private(arena, |_, _| arena.front().recall());
        if arenas().fold(false, |has_any, arena| recall(arena) | has_any) && fence::heavy() {
            for arena in arenas() {
                // SAFETY: every recall came before the fence, and this copy is the only one.
                unsafe {
                    let front = self.with_private(arena, |_, _| arena.front().take_if_recalled());
                    front.inspect(|&stash| self.return_stash(arena, stash));
                }
            }
        }
        privates.stashes.iter().for_each(|(_, stash)| stash.release_pages());
    }

    /// Sweeps the bins of one class that are due, which may be known to be among the half empty.
    pub(in crate::arena) fn sweep_privates(
        &self,
        class: SizeClass,
        are_half_empty: bool,
        is_due: impl Fn(&Bin) -> bool,
        budget: &mut Budget,
    ) {
        let arenas = self.arenas.privates.members(|group| {
            &(if are_half_empty { &group.half_empty } else { &group.unswept })[class.index()]
        });
        arenas.for_each(|arena| self.sweep_private(arena, class, &is_due, budget));
    }

    /// Sweeps the spans of one bin for as long as it `is_due`. A bin that is not due costs none of
    /// the budget, or a pass over thousands of them would never get to its end.
    fn sweep_private(
        &self,
        arena: Private<'_>,
        class: SizeClass,
        is_due: impl Fn(&Bin) -> bool,
        budget: &mut Budget,
    ) {
        // No more spans than the bin has at first, so that the loop ends under any load.
        let mut left = usize::MAX;
        while left != 0 && budget.room() != 0 {
            let start = |locked: &mut Locked<'_>, emptied: &mut Emptied| {
                left = left.min(locked.bin(class).spans).saturating_sub(1);
                locked.change(class, |bin| is_due(bin).then(|| bin.start_sweep(self.now, emptied)))
            };
            let Some(started) = self.with_private(arena, start) else { return };
            budget.spend(Budget::VISIT);
            if let Some(swept) = started.map(|sweep| sweep.discard(budget)) {
                budget.note_returned(self.with_private(arena, |locked, emptied| {
                    locked.change(class, |bin| bin.finish_sweep(swept, self.now, emptied))
                }));
            }
        }
    }
}
