//! The heap checker: it checks each layer, and that together they account for every block.

use core::alloc::Layout;
use std::vec::Vec;

use super::Heap;
use crate::pages::check::{Field, Findings, Out};
use crate::size_class::SizeClass;

/// What a sound heap was found to hold, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Census {
    /// In blocks that the caches hold.
    pub cached: usize,
    /// In pages that have not gone back to the system.
    pub committed: usize,
    /// All that is mapped, records included.
    pub address_space: usize,
}

impl Heap {
    pub(crate) fn check(&self, live: impl Iterator<Item = (usize, Layout)>) -> Census {
        let settings = self.settings.at_start();
        let mut found = Findings::default();
        self.arenas.check(&mut found);
        let cached = self.cache.check(settings.cache, &mut found);
        let cached_bytes = cached.iter().map(|(_, class)| class.footprint()).sum();

        let cached =
            cached.into_iter().map(|(at, class)| (at, class.size(), Some(class), "cached"));
        let live = live.map(|(at, layout)| (at, layout.size(), SizeClass::of(layout), "live"));
        let mut held: Vec<_> = cached.chain(live).collect();
        held.sort_unstable_by_key(|&(address, ..)| address);
        for pair in held.windows(2) {
            let ((one, .., first), (other, .., second)) = (pair[0], pair[1]);
            assert_ne!(one, other, "a block is held twice: {first} and {second}");
        }
        found.out.sort_by_key(|block| block.address);
        let mut out = found.out.iter();
        for (address, size, class, holder) in held {
            let block = out.next().filter(|block| block.address <= address);
            let Some(block) = block else { panic!("{address:#x} is both {holder} and free") };
            assert_eq!(block.address, address, "{block:x?} is lost");
            assert!(block.class == class && block.len >= size, "{block:x?} is not of its size");
        }
        assert!(out.as_slice().is_empty(), "{:x?} is lost", out.next());

        let (stats, out) = (self.stats(settings), found.out.iter().map(|Out { len, .. }| len));
        assert_eq!(
            [stats.allocated, stats.cached, stats.committed, stats.mapped],
            [out.sum::<usize>() - cached_bytes, cached_bytes, found.committed, found.mapped],
            "the statistics: allocated, cached, committed, mapped"
        );
        Census {
            cached: cached_bytes,
            committed: found.committed,
            address_space: found.mapped + found.records,
        }
    }

    pub(crate) fn fields(&self, address: usize) -> Vec<Field> {
        let class = crate::pages::class_of(address).expect("the block is small");
        [self.arenas.fields(address), self.cache.fields(class)].concat()
    }

    pub(crate) fn slab_count(&self) -> usize {
        self.cache.slab_count()
    }

    pub(crate) fn ledger_addresses(&self) -> core::ops::Range<usize> {
        let ledger = &raw const self.arenas.ledger;
        ledger.addr()..ledger.wrapping_add(1).addr()
    }

    /// Unmaps all but the address map.
    ///
    /// # Safety
    /// No block is live, and nothing uses this value again.
    pub(crate) unsafe fn dismantle(&self) {
        self.make_room();
        assert_eq!(self.stats(self.settings.at_start()).mapped, 0, "an empty heap keeps segments");
        // SAFETY: the caller's promise.
        unsafe {
            self.cache.dismantle();
            self.arenas.dismantle();
        }
    }
}
