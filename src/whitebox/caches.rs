//! The heap checker's part for the caches. Relaxed throughout: the heap is at rest.

use core::sync::atomic::Ordering::Relaxed;
use std::vec::Vec;

use crate::cache::slab::Slab;
use crate::cache::stacks::{Stacks, end_of, most_blocks};
use crate::heap::Heap;
use crate::size_class::SizeClass;
use crate::sync::Zeroed;

/// Returns every cached block, and the address space that the slabs take.
pub(super) fn check(heap: &Heap) -> (Vec<(usize, SizeClass)>, usize) {
    let (mut blocks, mut all_room) = (Vec::new(), 0);
    for Slab { state, hints, stacks } in heap.cache.table.iter().map(|entry| entry.slab) {
        let capacities = &state.lock().capacities;
        let room = SizeClass::all().map(|class| capacities.of(class) * class.size()).sum();
        assert_eq!([capacities.bytes(), hints.room.get()], [room; 2], "a slab's sum of capacities");
        assert!(room <= heap.settings.at_start().cache, "a slab has room for {room} bytes");
        all_room += room;
        for class in SizeClass::all() {
            blocks.extend(stack(stacks, class, capacities.of(class)).iter().map(|&at| (at, class)));
        }
    }
    assert_eq!(heap.cache.room(), all_room, "the sum of the slabs' room");
    (blocks, heap.cache.table.iter().count() * Slab::mapped_size())
}

/// Checks the rules that the fast path relies on, and returns the blocks in a stack.
fn stack(stacks: &Stacks, class: SizeClass, capacity: usize) -> &[usize] {
    let [top, floor] = [stacks.top(class), stacks.floor(class)].map(|it| it.load(Relaxed) as usize);
    let end = if capacity == 0 { 0 } else { end_of(class, capacity) };
    assert!(capacity <= most_blocks(class), "{class:?} has too much room");
    assert!(floor == end - capacity || floor == end, "the floor of {class:?} is wrong");
    assert!((end - capacity..=end).contains(&top), "the top of {class:?} is outside its stack");
    // SAFETY: these are slots, and no other thread is using the heap.
    let slots = unsafe { core::slice::from_raw_parts(stacks.slot(top), end - top + 1) };
    let [blocks @ .., 0] = slots else { panic!("the stack of {class:?} has lost its end") };
    blocks
}
