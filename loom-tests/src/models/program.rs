//! A program that uses a real heap, and checks every block that it gets.

use std::alloc::Layout;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::cache::{self, Access};
use crate::heap::Heap;
use crate::settings::{Config, Settings, Sharing};
use crate::size_class::SizeClass;
use crate::sync::race;
use crate::sys::{CpuId, rseq, thread};
use crate::units::{ArenaId, Block};

/// Two pages, eight to a span. A stack of these holds two at first, and then four.
pub(super) const SMALL: usize = 8 << 10;
/// A run of pages that has no class.
pub(super) const LARGE: usize = 260 << 10;

/// CPUs 0 and 1 share arena 0, and CPUs 2 and 3 arena 1.
pub(super) struct Program {
    pub(super) heap: Heap,
    /// The live blocks' sizes, by address. loom does not see this, so it orders nothing.
    live: RefCell<BTreeMap<usize, usize>>,
}

fn layout(size: usize) -> Layout {
    Layout::from_size_align(size, 1).unwrap()
}

/// Writes the first word of a block, and returns what it held.
fn replace_stamp(block: Block, stamp: usize) -> usize {
    race::write(block.as_ptr(), 1);
    // SAFETY: the block is mapped and aligned, and only one of loom's threads runs at a time.
    unsafe { block.as_ptr().cast::<usize>().replace(stamp) }
}

impl Program {
    pub(super) fn before_set_up() -> Rc<Self> {
        Rc::new(Self { heap: Heap::new(), live: RefCell::default() })
    }

    pub(super) fn new(access: Option<Access>) -> Rc<Self> {
        let program = Self::before_set_up();
        program.set_up(access);
        program
    }

    pub(super) fn set_up(&self, access: Option<Access>) {
        let settings = Settings {
            cpus: CpuId::LIMIT,
            heap_count: ArenaId::LIMIT,
            sharing: Sharing::Pairs,
            cache: if access.is_some() { 1 << 20 } else { 0 },
            decay: Some(std::time::Duration::from_secs(1)),
            ..Settings::ONE_HEAP
        };
        rseq::set_in_use(access == Some(Access::Rseq));
        self.heap.settings.start(Config::new(), settings);
        self.heap.access.try_set(|| access);
    }

    /// Takes a new block into use.
    fn receive(&self, block: Block, size: usize) -> usize {
        let (start, mut live) = (block.address(), self.live.borrow_mut());
        let before = live.range(..start + size).next_back();
        assert!(before.is_none_or(|(other, len)| other + len <= start), "handed out twice");
        live.insert(start, size);
        replace_stamp(block, start)
    }

    /// The cache first and then the slow path, as in `global`.
    pub(super) fn allocate(&self, size: usize) -> Block {
        let hit = SizeClass::of(layout(size)).and_then(cache::pop_any);
        let block = hit.or_else(|| self.heap.allocate(layout(size))).expect("out of memory");
        self.receive(block, size);
        block
    }

    pub(super) fn allocate_zeroed(&self, size: usize) -> Block {
        let block = self.heap.allocate_zeroed(layout(size)).expect("out of memory");
        assert_eq!(self.receive(block, size), 0, "a zeroed block is not zero");
        block
    }

    pub(super) fn free(&self, block: Block) {
        let size = self.live.borrow_mut().remove(&block.address()).expect("not live");
        assert_eq!(replace_stamp(block, usize::MAX), block.address(), "a live block was changed");
        let class = SizeClass::of(layout(size));
        // SAFETY: the block was live, is of this class, and is not used again.
        unsafe {
            if !class.is_some_and(|class| cache::push_any(class, block)) {
                self.heap.free(block, class);
            }
        }
    }

    /// Frees what is still live, and checks that no block and no page has been lost.
    pub(super) fn finish(&self) {
        thread::run_on(&[0]);
        let live: Vec<_> = self.live.borrow().keys().copied().filter_map(Block::at).collect();
        live.into_iter().for_each(|block| self.free(block));
        self.heap.purge();
        if self.heap.access.get() == Some(&Some(Access::Portable)) {
            // A thread that woke late may have set the other's flag, which that one's next call clears.
            thread::inherit_id(2);
            self.heap.purge();
        }
        let stats = self.heap.stats(self.heap.settings.at_start());
        assert_eq!((stats.allocated, stats.cached, stats.committed), (0, 0, 0), "memory was lost");
    }
}
