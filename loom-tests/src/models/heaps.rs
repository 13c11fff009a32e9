//! Private arenas: each ends once, after its last handle and its last block, and loses nothing.

use std::alloc::Layout;
use std::rc::Rc;

use super::program::{LARGE, Program, SMALL};
use super::together;
use crate::arena::private::Private;
use crate::arena::private::stash::HeldStash;
use crate::free_block::FreeBlock;
use crate::heap::Terms;
use crate::pages::members::{PrivateId, arena_of};
use crate::shadow::hints;
use crate::size_class::SizeClass;
use crate::units::Block;

struct Tenant {
    program: Rc<Program>,
    id: PrivateId,
    /// Blocks of the arena, with their sizes.
    blocks: Vec<(Block, usize)>,
}

fn layout(size: usize) -> Layout {
    Layout::from_size_align(size, 1).unwrap()
}

impl Tenant {
    fn with(sizes: &[usize]) -> Rc<Self> {
        hints::never_stale();
        let program = Program::new(None);
        let (heap, arena) = (&program.heap, program.heap.arenas.privates.open().unwrap());
        let allocate =
            |&size| (heap.allocate_in(arena, layout(size), Terms::Unbudgeted).unwrap().block, size);
        Rc::new(Self { id: arena.id, blocks: sizes.iter().map(allocate).collect(), program })
    }

    fn arena(&self) -> Private<'_> {
        self.program.heap.arenas.privates.get(self.id)
    }

    fn drop_handle(&self) {
        // SAFETY: each model calls this once for each handle.
        unsafe { self.program.heap.drop_handle(self.arena()) };
    }

    /// As a thread that has no handle does it.
    fn free(&self, index: usize) {
        let (block, size) = self.blocks[index];
        assert_eq!(arena_of(block.address()), Some(self.id));
        // SAFETY: each model frees each block once.
        unsafe {
            self.program.heap.free_in(self.arena(), block, SizeClass::of(layout(size)), None)
        };
    }

    /// The arena has ended exactly once, so its record serves the next arena and no other.
    fn finish(&self) {
        let privates = &self.program.heap.arenas.privates;
        let [first, second] = [(); 2].map(|()| privates.open().unwrap());
        assert!(first.id == self.id && second.id != self.id, "the arena did not end once");
        assert_eq!((first.allocated(), first.peak()), (0, 0));
        self.program.finish();
    }
}

/// The last handle is dropped while two other threads free the last blocks.
pub(super) fn last_handle() {
    let tenant = Tenant::with(&[SMALL, LARGE]);
    together(&tenant, &[Tenant::drop_handle, |it| it.free(0), |it| it.free(1)]);
    tenant.finish();
}

/// An arena that is made meanwhile never shares the record with a block of the one that is ending.
pub(super) fn record_reused() {
    let tenant = Tenant::with(&[SMALL]);
    let drop_and_open = |tenant: &Tenant| {
        tenant.drop_handle();
        let privates = &tenant.program.heap.arenas.privates;
        let next = privates.open().unwrap();
        assert_eq!((next.allocated(), next.peak()), (0, 0), "a new arena has an old block");
    };
    together(&tenant, &[drop_and_open, |it| it.free(0)]);
    tenant.program.finish();
}

/// A thread leaves its scope, whose handle is the last, while another frees a block of that span.
pub(super) fn last_scope() {
    let tenant = Tenant::with(&[SMALL]);
    let use_scope = |tenant: &Tenant| {
        let (heap, arena) = (&tenant.program.heap, tenant.arena());
        let (_, stash) = heap.arenas.privates.take_stash(arena, 0..1).unwrap();
        let class = SizeClass::of(layout(SMALL)).unwrap();
        let block = heap.refill_stash(arena, stash, class, Terms::Unbudgeted).unwrap();
        // SAFETY: the block is new, and the stash is not used afterwards.
        unsafe {
            assert!(stash.push(FreeBlock::new(block, class)).is_ok());
            heap.return_stash(arena, stash);
        }
        tenant.drop_handle();
    };
    together(&tenant, &[use_scope, |it| it.free(0)]);
    tenant.finish();
}

/// An arena is destroyed while the free pages of its span are on their way back to the system.
pub(super) fn destroy_and_purge() {
    let tenant = Tenant::with(&[SMALL, SMALL, SMALL]);
    (1..3).for_each(|index| tenant.free(index));
    let destroy = |tenant: &Tenant| {
        // SAFETY: this thread has the handle, and the block is not used again.
        unsafe { tenant.program.heap.empty(tenant.arena()) };
        tenant.drop_handle();
    };
    together(&tenant, &[|it| it.program.heap.purge(), destroy]);
    tenant.finish();
}

/// A purge takes the front away while its keeper allocates from it and frees to it.
pub(super) fn front_recalled() {
    let tenant = Tenant::with(&[SMALL]);
    (0..2).for_each(|_| tenant.program.heap.arenas.privates.consider_front(tenant.arena()));
    let keep = |tenant: &Tenant| {
        let (block, class) = (tenant.blocks[0].0, SizeClass::of(layout(SMALL)).unwrap());
        // SAFETY: the block is live, and is freed in one of the two ways.
        let push =
            |stash: HeldStash<'_>| stash.push(unsafe { FreeBlock::new(block, class) }).is_ok();
        if tenant.arena().with_front(push) != Some(true)
            || tenant.arena().with_front(|stash| stash.pop(class)).flatten().is_some()
        {
            tenant.free(0);
        }
        tenant.drop_handle();
    };
    together(&tenant, &[keep, |it| it.program.heap.purge()]);
    tenant.finish();
}
