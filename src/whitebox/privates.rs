//! The checker's part for private arenas: their lists and accounts, against the address map.

use std::collections::BTreeMap;
use std::vec::Vec;

use crate::arena::private::Privates;
use crate::pages::members::{self, PrivateId};
use crate::pages::{LargeBlock, Span};
use crate::size_class::SizeClass;
use crate::sync::Zeroed;
use crate::units::{Extent, SEGMENT};

/// The spans and large blocks that the address map gives to each private arena, in rising order.
#[derive(Default)]
pub(super) struct Members(BTreeMap<u32, (Vec<Span>, Vec<LargeBlock>)>);

/// The arena that has all of a run, if any has a part of it.
pub(super) fn arena_of(run: Extent) -> Option<PrivateId> {
    let arena = members::arena_of(run.start);
    assert!(run.each(SEGMENT).all(|at| members::arena_of(at) == arena), "{run:x?} is split");
    assert!(arena.is_none() || members::may_be_private(run.start), "the filter hides {run:x?}");
    arena
}

impl Members {
    pub(super) fn of(&mut self, arena: PrivateId) -> &mut (Vec<Span>, Vec<LargeBlock>) {
        self.0.entry(arena.0.get()).or_default()
    }

    /// Has `check_bin` compare each bin with its spans. Returns the stashed blocks.
    pub(super) fn check(
        mut self,
        privates: &Privates,
        check_bin: fn(&crate::arena::bin::Bin, &[Span]),
    ) -> Vec<(usize, SizeClass)> {
        let mut stashed = Vec::new();
        for arena in privates.all() {
            let (spans, large_blocks) = self.0.remove(&arena.id.0.get()).unwrap_or_default();
            let mut locked = arena.lock();
            expect_list(&locked.state.spans, spans.iter().map(|span| span.range()));
            expect_list(&locked.state.large_blocks, large_blocks.iter().map(|it| it.run));
            let slots = spans.iter().map(|span| span.used() * span.class().size());
            let out: usize = slots.chain(large_blocks.iter().map(|it| it.bytes.len())).sum();
            assert_eq!(locked.state.out, out, "a private arena's bytes");

            let before = stashed.len();
            for class in SizeClass::all() {
                let own = Vec::from_iter(spans.iter().copied().filter(|it| it.class() == class));
                assert_eq!(locked.classes().any(|it| it == class), !own.is_empty(), "its classes");
                check_bin(locked.bin(class), &own);
                // SAFETY: no other thread is inside the allocator.
                let blocks =
                    unsafe { locked.state.stashes.seize() }.flat_map(|it| it.blocks(class));
                stashed.extend(blocks.map(|address| (address, class)));
            }
            drop(locked);
            let own = &stashed[before..];
            assert!(own.iter().all(|&(at, _)| members::arena_of(at) == Some(arena.id)));
            let spare: usize = own.iter().map(|(_, class)| class.size()).sum();
            assert_eq!(arena.allocated(), out - spare, "a private arena's live bytes");
            assert!(arena.peak() >= out - spare, "a private arena's peak");
        }
        assert!(self.0.is_empty(), "a private arena does not exist");
        stashed
    }
}

fn expect_list(list: &members::Members, runs: impl Iterator<Item = Extent>) {
    let mut listed = Vec::from_iter(list.starts());
    listed.sort_unstable();
    assert!(runs.map(|run| run.start).eq(listed), "a private arena's members");
}

/// The address space that the records take.
pub(super) fn mapped_size(privates: &Privates) -> usize {
    fn size<T: Zeroed>(_: (usize, &T)) -> usize {
        T::mapped_size()
    }
    privates.groups.iter().map(size).chain(privates.stashes.iter().map(size)).sum()
}
