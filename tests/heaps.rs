//! Heaps of one's own: what they count, what they refuse, and how they end.
#![cfg(all(feature = "heaps", not(feature = "tiny")))]
#![allow(clippy::vec_box, reason = "each box is a block to count")]

mod stats_support;

use std::alloc::Layout;
use std::hint::black_box;
use std::panic::catch_unwind;
use std::pin::pin;
use std::sync::Barrier;
use std::task::{Context, Poll, Waker};
use std::thread;

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec as VecIn;
use coreheap::{CoreHeap, Heap, Scoped, committed, purge, stats};
use stats_support::in_child;

#[global_allocator]
static ALLOC: Scoped = Scoped::new(CoreHeap);

const MIB: usize = 1 << 20;

/// Blocks of 64 bytes, in a list that is itself no part of the heap.
fn boxes(heap: &Heap, count: usize) -> Vec<Box<[u8; 64]>> {
    let mut all = Vec::with_capacity(count);
    heap.scope(|| all.extend((0..count).map(|number| Box::new([number as u8; 64]))));
    all
}

fn are_intact(boxes: &[Box<[u8; 64]>]) -> bool {
    boxes.iter().enumerate().all(|(number, block)| **block == [number as u8; 64])
}

#[test]
fn blocks_are_credited_wherever_they_are_freed() {
    let (heap, other) = (Heap::new(), Heap::new());
    let mut all = boxes(&heap, 30_000);
    assert!(all.iter().all(|it| heap.contains(&it[63]) && !other.contains(&it[63])));
    assert!(coreheap::heap_of(all[0].as_ptr()).is_some_and(|it| it < coreheap::heap_count()));
    assert_eq!(heap.allocated(), 30_000 * 64);
    other.scope(|| all.truncate(20_000));
    thread::scope(|threads| _ = threads.spawn(|| all.truncate(10_000)));
    assert_eq!((heap.allocated(), other.allocated()), (10_000 * 64, 0));
    heap.scope(|| all.clear());
    assert_eq!((heap.allocated(), heap.peak()), (0, 30_000 * 64));
    assert!(!heap.contains(all.as_ptr()) && !heap.contains(std::ptr::null::<u8>()));
}

#[test]
fn the_count_is_exact_while_threads_wait_inside_scopes() {
    let (heap, barrier) = (Heap::new(), Barrier::new(4));
    let hold = || {
        let mut kept = boxes(&heap, 1000);
        heap.scope(|| {
            kept.truncate(901);
            kept.push(Box::new([0; 64]));
            barrier.wait();
            barrier.wait();
        });
    };
    let seen = thread::scope(|threads| {
        (0..3).for_each(|_| _ = threads.spawn(hold));
        barrier.wait();
        heap.set_budget(Some(3 * 902 * 64));
        let seen = (heap.allocated(), heap.is_over_budget());
        barrier.wait();
        seen
    });
    assert_eq!((seen, heap.allocated()), ((3 * 902 * 64, false), 0));
}

#[test]
fn the_peak_sees_blocks_that_never_left_a_scope() {
    let heap = Heap::new();
    heap.scope(|| drop(black_box([(); 5].map(|()| Box::new([0u8; 32])))));
    assert_eq!((heap.allocated(), heap.peak()), (0, 5 * 32));
}

#[test]
fn scopes_nest_and_survive_a_panic() {
    let (outer, inner) = (Heap::new(), Heap::new());
    outer.scope(|| {
        let first = inner.scope(|| (Box::new(1), outer.scope(|| Box::new(2))));
        assert!(inner.contains(&*first.0) && outer.contains(&*first.1));
        assert!(catch_unwind(|| inner.scope(|| std::panic::resume_unwind(Box::new(7)))).is_err());
        assert!(outer.contains(&*outer.scope(|| Box::new(3))) && outer.contains(&*Box::new(4)));
    });
    let plain = Box::new(5);
    assert!(!outer.contains(&*plain) && !inner.contains(&*plain));
    assert_eq!((outer.allocated(), inner.allocated()), (0, 0));
}

#[test]
fn a_block_stays_in_its_heap_at_every_size() {
    let (heap, other) = (Heap::new(), Heap::new());
    let (mut own, mut plain) = (heap.scope(|| vec![1u8]), vec![1u8]);
    let sizes = [9, 100, 5000, 100_000, MIB, 20 * MIB, 50 * MIB, 2 * MIB, 1000, 3];
    for (step, len) in sizes.into_iter().enumerate() {
        let mut resize = || {
            for buffer in [&mut own, &mut plain] {
                buffer.resize(len, 1);
                buffer.shrink_to_fit();
            }
        };
        match step % 3 {
            0 => resize(),
            1 => heap.scope(resize),
            _ => other.scope(resize),
        }
        assert!(own == plain && heap.contains(&own[len - 1]) && !heap.contains(&plain[0]));
        assert!((len..=len + len / 4 + 64).contains(&heap.allocated()) && other.allocated() == 0);
    }
}

#[test]
fn a_wrapped_future_is_in_its_heap_on_every_thread_and_only_while_it_runs() {
    let (heap, mut is_first) = (Heap::new(), true);
    let pause = std::future::poll_fn(move |_| {
        if std::mem::take(&mut is_first) { Poll::Pending } else { Poll::Ready(()) }
    });
    let mut task = pin!(heap.wrap(async {
        let early = black_box(Box::new([0u8; 64]));
        pause.await;
        [early, Box::new([0u8; 64])]
    }));
    let mut poll = || task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    assert!(poll().is_pending() && !heap.contains(&*Box::new(0)) && heap.allocated() == 64);
    let done = thread::scope(|threads| threads.spawn(poll).join().unwrap());
    assert!(done.is_ready() && heap.allocated() == 128);
}

#[test]
fn a_budget_refuses_an_allocator_and_only_flags_a_scope() {
    let heap = Heap::new();
    heap.set_budget(Some(MIB));
    let block = || allocator_api2::boxed::Box::try_new_in([0u8; 512], &heap).ok();
    let mut all = Vec::from_iter(std::iter::from_fn(block));
    assert_eq!((all.len(), heap.allocated(), heap.is_over_budget()), (MIB / 512, MIB, false));
    let extra = boxes(&heap, 1);
    assert!(heap.is_over_budget());
    drop(extra);
    assert!(!heap.is_over_budget());

    all.clear();
    let mut rows = VecIn::new_in(heap.clone());
    rows.resize(MIB / 2, 7u8);
    assert!(rows.try_reserve_exact(MIB / 2).is_ok() && rows.try_reserve_exact(MIB).is_err());
    heap.set_budget(Some(0));
    rows.truncate(100);
    rows.shrink_to_fit();
    assert!(rows.iter().all(|&byte| byte == 7) && heap.allocated() == 112);
}

#[test]
fn threads_together_never_pass_a_budget() {
    let heap = Heap::new();
    heap.set_budget(Some(8 * MIB));
    let take = |len| {
        let fill = || {
            let mut block = VecIn::<u8, _>::new_in(&heap);
            block.try_reserve_exact(len).ok().map(|()| block)
        };
        (0..200).for_each(|_| drop(Vec::from_iter(std::iter::from_fn(fill))));
    };
    thread::scope(|threads| [9000, 300_000, MIB].map(|len| _ = threads.spawn(move || take(len))));
    assert!((7 * MIB..=8 * MIB).contains(&heap.peak()) && heap.allocated() == 0);
}

fn keeps_the_contract(allocator: impl Allocator) {
    let sizes = [0, 1, 24, 4000, 70_000, 600_000];
    let layouts = [1, 64, 4096, 1 << 18]
        .map(|align| sizes.map(|size| Layout::from_size_align(size, align).unwrap()));
    let layouts = layouts.as_flattened();
    for (&old, &new) in layouts.iter().flat_map(|old| layouts.iter().map(move |new| (old, new))) {
        // SAFETY: each block is used within its layout, and handed back once.
        unsafe {
            let mut block = allocator.allocate_zeroed(old).unwrap();
            assert!(block.as_ref().iter().all(|&byte| byte == 0), "{old:?}");
            block.as_mut().fill(9);
            let mut block = if new.size() >= old.size() {
                allocator.grow_zeroed(block.cast(), old, new).unwrap()
            } else {
                allocator.shrink(block.cast(), old, new).unwrap()
            };
            let (kept, added) = block.as_ref().split_at(old.size().min(new.size()));
            assert!(kept.iter().all(|&byte| byte == 9) && added.iter().all(|&byte| byte == 0));
            assert_eq!(block.addr().get() % new.align(), 0, "{old:?} to {new:?}");
            block.as_mut().fill(9);
            allocator.deallocate(block.cast(), new);
        }
    }
    assert!(allocator.allocate(Layout::array::<u8>(isize::MAX as usize).unwrap()).is_err());
}

#[test]
fn the_allocators_keep_their_contract_and_serve_hashbrown() {
    let heap = Heap::new();
    keeps_the_contract(&heap);
    heap.scope(|| keeps_the_contract(CoreHeap));
    assert_eq!(heap.allocated(), 0);
    let (mut plain, mut own) =
        (hashbrown::HashMap::new_in(CoreHeap), hashbrown::HashMap::new_in(&heap));
    heap.scope(|| plain.insert(1, 2));
    own.insert(1, 2);
    assert!(heap.contains(&own[&1]) && !heap.contains(&plain[&1]));
}

/// Runs `work` twice, and checks that the second time leaves the process's heap as it found it.
fn leaves_nothing(work: impl Fn()) {
    let after_work = || {
        work();
        purge();
        stats().allocated
    };
    assert_eq!(after_work(), after_work());
    assert!(committed() < MIB, "{}", stats());
}

#[test]
fn blocks_outlive_the_last_handle_and_the_heap_ends_with_them() {
    in_child(&[], || {
        leaves_nothing(|| {
            let heap = Heap::new();
            let (id, all, mut text) = (heap.id(), boxes(&heap, 99_999), heap.scope(|| vec![1; 9]));
            drop(heap);
            let next = Heap::new();
            text.resize(MIB, 1);
            assert!(next.id() != id && boxes(&next, 1000).len() == 1000 && are_intact(&all));
            thread::spawn(|| drop((all, text))).join().unwrap();
            assert_eq!(Heap::new().id(), id);
        });
    });
}

#[test]
fn destroy_frees_every_block_and_no_other() {
    in_child(&[], || {
        leaves_nothing(|| {
            let (heap, other) = (Heap::new(), Heap::new());
            let (kept, before) = (boxes(&other, 5000), stats().allocated);
            heap.scope(|| {
                let sizes = (1..400_000).step_by(997).chain([8; 20_000]);
                sizes.for_each(|len| std::mem::forget(black_box(vec![1u8; len])));
                assert_eq!(stats().allocated - before, heap.allocated());
                // SAFETY: the blocks have been forgotten, and no other thread knows the heap.
                unsafe { heap.clone().destroy() };
                assert_eq!((heap.allocated(), stats().allocated), (0, before));
                assert!(are_intact(&boxes(&heap, 5000)) && are_intact(&kept));
            });
        });
    });
}

#[test]
fn a_purge_empties_a_heap_whose_thread_has_gone_quiet() {
    in_child(&[], || {
        let (heap, barrier) = (Heap::new(), Barrier::new(2));
        let block = |len| VecIn::<u8, _>::with_capacity_in(len, &heap);
        let figures = thread::scope(|threads| {
            threads.spawn(|| {
                drop(Vec::from_iter((0..20_000).map(|number| block(1 + number % 5000))));
                barrier.wait();
                barrier.wait();
                assert_eq!((block(64).capacity(), heap.allocated()), (64, 64));
            });
            barrier.wait();
            purge();
            let figures = (heap.allocated(), stats().cached, committed() / MIB);
            barrier.wait();
            figures
        });
        assert_eq!(figures, (0, 0, 0));
    });
}

#[test]
fn under_a_bypass_only_the_blocks_of_heaps_are_ours() {
    in_child(&[("COREHEAP_BYPASS", "on")], || {
        let (heap, mut plain) = (Heap::new(), vec![1u8; 100]);
        let own = boxes(&heap, 1000);
        heap.scope(|| plain.resize(MIB, 1));
        assert!(coreheap::heap_of(plain.as_ptr()).is_none() && heap.allocated() == 64_000);
        heap.scope(|| drop((plain, own)));
        assert_eq!(heap.allocated(), 0);
    });
}

#[test]
#[cfg(all(feature = "profile-core", target_os = "linux"))]
fn a_profile_sees_a_heaps_blocks_until_it_is_destroyed() {
    in_child(&[], || {
        coreheap::profile::start().unwrap();
        let live = || coreheap::profile::snapshot().sites().iter().map(|it| it.live_bytes).max();
        let heap = Heap::new();
        heap.scope(|| (0..100).for_each(|_| std::mem::forget(black_box(vec![0u8; MIB]))));
        coreheap::profile::stop();
        assert!(live().is_some_and(|bytes| bytes as usize > 70 * MIB));
        // SAFETY: the blocks have been forgotten.
        unsafe { heap.destroy() };
        assert!(live().is_some_and(|bytes| (bytes as usize) < 10 * MIB));
    });
}

#[test]
fn the_hard_limit_holds_for_heaps_and_nothing_is_lost() {
    in_child(&[("COREHEAP_HARD_LIMIT", "32M")], || {
        leaves_nothing(|| {
            for len in [48, 20_000, MIB] {
                let (heap, mut all) = (Heap::new(), Vec::with_capacity(MIB / 2));
                heap.scope(|| {
                    let mut block = Vec::<u8>::new();
                    while block.try_reserve_exact(len).is_ok() {
                        all.push(std::mem::take(&mut block));
                    }
                });
                assert!(committed() <= 32 * MIB && heap.allocated() > 16 * MIB, "{}", stats());
                all[0].shrink_to(8);
            }
        });
    });
}

#[test]
#[cfg(unix)]
fn the_pages_between_live_blocks_decay_in_thousands_of_heaps() {
    in_child(&[("COREHEAP_DECAY", "40ms"), ("COREHEAP_BACKGROUND", "on")], || {
        // SAFETY: no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let thinned = |heap| boxes(&heap, 1000).swap_remove(0);
        let survivors: Vec<_> = (0..3000).map(|_| thinned(Heap::new())).collect();
        let (began, limit) = (std::time::Instant::now(), survivors.len() * page + 4 * MIB);
        while committed() > limit {
            assert!(began.elapsed().as_secs() < 60, "{}", stats());
            thread::sleep(std::time::Duration::from_millis(20));
        }
        assert!(survivors.iter().all(|block| **block == [0; 64]));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn heaps_survive_fork_while_threads_use_them() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    in_child(&[], || {
        let (heap, is_over) = (Heap::new(), AtomicBool::new(false));
        let mut inherited = boxes(&heap, 1000);
        let work = || are_intact(&boxes(&heap, 500)) && are_intact(&boxes(&Heap::new(), 5));
        // SAFETY: the child uses only the allocator, and ends without unwinding.
        let fork = |_| unsafe {
            let (child, mut status) = (libc::fork(), 0);
            if child == 0 {
                libc::alarm(60);
                let (before, is_sound) = (heap.allocated(), are_intact(&inherited) && work());
                inherited.clear();
                purge();
                libc::_exit((!is_sound || heap.allocated() != before - 64_000).into());
            }
            libc::waitpid(child, &mut status, 0) == child && status == 0
        };
        assert!(thread::scope(|threads| {
            (0..3).for_each(|_| {
                _ = threads.spawn(|| {
                    while !is_over.load(Relaxed) {
                        assert!(work())
                    }
                })
            });
            let all_passed = (0..200).all(fork);
            is_over.store(true, Relaxed);
            all_passed
        }));
    });
}
