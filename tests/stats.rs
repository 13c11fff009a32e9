//! The statistics are exact at rest, ordered under load, and tell arenas and size classes apart.
//!
//! The heap is not the global allocator here, so it holds only what a test puts in it.
#![cfg(all(target_os = "linux", not(feature = "tiny")))]

mod stats_support;

use std::alloc::{GlobalAlloc, Layout};
use std::sync::Mutex;
use std::{mem, thread};

use coreheap::{CoreHeap, Stats, stats};
use stats_support::in_child;

const MODES: [&[(&str, &str)]; 4] = [
    &[],
    &[("HEAP_COUNT", "128"), ("COREHEAP_DECAY", "20ms")],
    &[("COREHEAP_RSEQ", "off"), ("HEAP_COUNT", "2")],
    &[("COREHEAP_CACHE", "0"), ("COREHEAP_DECAY", "0")],
];

struct Block(*mut u8, Layout);

// SAFETY: any thread may free a block.
unsafe impl Send for Block {}

impl Block {
    fn new(size: usize) -> Self {
        let layout = Layout::from_size_align(size, 8).unwrap();
        // SAFETY: no test asks for zero bytes.
        let pointer = unsafe { CoreHeap.alloc(layout) };
        assert!(!pointer.is_null());
        Self(pointer, layout)
    }

    /// Small, medium or large.
    fn random(random: &mut fastrand::Rng) -> Self {
        let most = 1 << if random.u8(..) < 16 { random.u32(14..21) } else { random.u32(4..14) };
        Self::new(random.usize(1..=most))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it came from `alloc` with this layout.
        unsafe { CoreHeap.dealloc(self.0, self.1) };
    }
}

fn assert_consistent(now: &Stats) {
    assert!(now.allocated + now.cached <= now.active, "{now}");
    assert!(now.active <= now.committed && now.committed <= now.mapped, "{now}");
    assert!(now.committed <= now.peak_committed, "{now}");
    assert!(now.arenas().all(|arena| arena.used <= arena.committed), "{now}");
    assert_eq!(now.arenas().map(|arena| arena.used).sum::<usize>(), now.allocated + now.cached);
    assert!(now.arenas().map(|arena| arena.committed).sum::<usize>() <= now.committed, "{now}");
}

/// The CPUs that this thread may use.
fn allowed_cpus() -> Vec<usize> {
    // SAFETY: zeroes are an empty set, and the size is the set's.
    unsafe {
        let mut set = mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

fn move_to(cpu: usize) {
    // SAFETY: as in `allowed_cpus`.
    unsafe {
        let mut set = mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

#[test]
fn allocated_is_exact_at_rest_whichever_threads_freed() {
    for mode in MODES {
        // The purging thread is not at rest while it drains a cache.
        in_child(&[mode, &[("COREHEAP_BACKGROUND", "off")]].concat(), || {
            let mut random = fastrand::Rng::with_seed(1);
            let mut blocks: Vec<_> = (0..20_000).map(|_| Block::random(&mut random)).collect();
            blocks.push(Block::new(40 << 20));
            random.shuffle(&mut blocks);
            let classes: Vec<_> = stats().size_classes().map(|class| class.size).collect();
            // From 1 KiB up, a class of a round size serves only blocks that are strictly aligned.
            let serves =
                |class: usize, size| class >= size && (class < 1024 || !class.is_multiple_of(128));
            for keep in [blocks.len(), 9000, 100, 0] {
                let mut doomed = blocks.split_off(keep);
                thread::scope(|scope| {
                    for share in [4, 3, 2, 1] {
                        let share = doomed.split_off(doomed.len() - doomed.len() / share);
                        scope.spawn(|| drop(share));
                    }
                });
                let (mut live, mut bytes) = (vec![0; classes.len() + 1], 0);
                for size in blocks.iter().map(|block| block.1.size()) {
                    let class = classes.iter().position(|&class| serves(class, size));
                    live[class.unwrap_or(classes.len())] += 1;
                    bytes += class.map_or(size.next_multiple_of(4096), |class| classes[class]);
                }
                let now = stats();
                assert_consistent(&now);
                assert_eq!(now.allocated, bytes, "{now}");
                assert!(
                    now.size_classes().zip(live).all(|(class, n)| class.live_blocks == n),
                    "{now}"
                );
            }
            coreheap::purge();
            let now = stats();
            assert_eq!((now.cached, now.active, now.committed), (0, 0, 0), "{now}");
            assert!(now.peak_committed > 40 << 20 && now.metadata > 0, "{now}");
        });
    }
}

#[test]
fn every_snapshot_under_load_keeps_the_orderings() {
    for mode in MODES {
        in_child(mode, || {
            let shelf = &Mutex::new(Vec::new());
            for seed in 0..4 {
                let work = move || {
                    let mut random = fastrand::Rng::with_seed(seed);
                    for round in 0..40 {
                        let mut blocks = (0..1000).map(|_| Block::random(&mut random)).collect();
                        mem::swap(&mut *shelf.lock().unwrap(), &mut blocks);
                        drop::<Vec<_>>(blocks);
                        if round % 32 == seed {
                            drop(Block::new(33 << 20));
                            coreheap::purge();
                        }
                    }
                };
                thread::scope(|scope| {
                    let others = [scope.spawn(work), scope.spawn(work)];
                    let mut before = stats();
                    while !others.iter().all(|other| other.is_finished()) {
                        let now = stats();
                        assert_consistent(&now);
                        assert!(now.peak_committed >= before.peak_committed);
                        for (now, before) in now.arenas().zip(before.arenas()) {
                            assert!(now.came_home >= before.came_home);
                            assert!(now.lock_waits >= before.lock_waits);
                        }
                        before = now;
                    }
                });
            }
        });
    }
}

#[test]
fn looking_does_not_raise_the_peak() {
    // With decay, the block may really be mapped anew while the last is on its way back.
    in_child(&[("COREHEAP_DECAY", "never")], || {
        let churn = thread::spawn(|| (0..200_000).for_each(|_| drop(Block::new(64 << 20))));
        while !churn.is_finished() {
            assert_consistent(&stats());
        }
        // A large block commits a page more than its size, unless it happens to begin on one.
        // SAFETY: no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        assert!([0, page].contains(&(stats().peak_committed - (64 << 20))), "{}", stats());
    });
}

#[test]
fn each_cpu_is_served_by_the_arena_that_says_so() {
    for count in ["", "1", "2", "128"] {
        in_child(&[("HEAP_COUNT", count), ("COREHEAP_CACHE", "0")], || {
            assert_eq!(stats().arenas().len(), coreheap::heap_count());
            let cpus = allowed_cpus();
            assert!(stats().arenas().map(|arena| arena.cpus).sum::<usize>() >= cpus.len());
            for cpu in cpus {
                move_to(cpu);
                let block = Block::new(1 << 20);
                let arena = stats().arenas().nth(coreheap::heap_of(block.0).unwrap()).unwrap();
                assert!(arena.cpu_ids.contains(&cpu), "{cpu}: {arena:?}");
                assert_eq!(arena.used, 1 << 20);
            }
        });
    }
}

#[test]
fn blocks_freed_on_a_cpu_of_another_arena_are_counted() {
    for (count, rseq) in [("1", ""), ("128", ""), ("128", "off")] {
        in_child(&[("HEAP_COUNT", count), ("COREHEAP_RSEQ", rseq)], || {
            let cpus = allowed_cpus();
            move_to(cpus[0]);
            let sizes = [48; 1000].into_iter().chain([20 << 10, 1 << 20, 40 << 20]);
            let blocks: Vec<_> = sizes.map(Block::new).collect();
            let home = coreheap::heap_of(blocks[0].0).unwrap();
            move_to(cpus[cpus.len() - 1]);
            drop(blocks);
            coreheap::purge();
            let is_abroad = cpus.len() > 1 && coreheap::heap_count() > 1;
            for arena in stats().arenas() {
                assert_eq!(
                    arena.came_home,
                    if is_abroad && arena.index == home { 1003 } else { 0 }
                );
            }
        });
    }
}

#[test]
fn threads_that_share_an_arena_are_seen_to_wait() {
    in_child(&[("HEAP_COUNT", "1"), ("COREHEAP_CACHE", "0")], || {
        let waits = || stats().arenas().next().unwrap().lock_waits;
        let churn = || (0..100_000).for_each(|_| drop(Block::new(64)));
        churn();
        assert_eq!(waits(), 0);
        assert!((0..1000).any(|_| {
            thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(churn)));
            waits() > 0
        }));
    });
}

#[test]
fn the_table_shows_the_rows_that_hold_something() {
    in_child(&[("HEAP_COUNT", "1"), ("COREHEAP_CACHE", "0")], || {
        // Each CPU has spans of its own.
        move_to(allowed_cpus()[0]);
        let _blocks = [500, 512, 3 << 20].map(Block::new);
        let table = stats().to_string();
        let lines: Vec<Vec<_>> =
            table.lines().map(|line| line.split_whitespace().collect()).collect();
        assert_eq!(lines[0][..3], ["allocated", "3.0", "MiB"]);
        assert!(lines.contains(&vec!["fast", "path", "locked"]), "{table}");
        let [heading, class, larger] = lines.last_chunk().unwrap();
        assert_eq!(heading[..2], ["size", "class"]);
        assert_eq!(class[..], ["512", "1.0", "KiB", "2", "0", "126"]);
        assert_eq!(larger[..], ["larger", "3.0", "MiB"]);
        assert!(table.lines().all(|line| line.len() <= 80), "{table}");
    });
}

#[cfg(feature = "serde")]
#[test]
fn json_has_the_totals_and_the_rows() {
    in_child(&[("HEAP_COUNT", "3"), ("COREHEAP_CACHE", "0")], || {
        let _block = Block::new(30);
        let json = serde_json::to_value(stats()).unwrap();
        assert_eq!(json["allocated"], 32);
        assert_eq!(json["refused"], 0);
        assert_eq!(json["fast_path"], "locked");
        assert_eq!(json["arenas"].as_array().unwrap().len(), 3);
        assert_eq!(json["arenas"][2]["index"], 2);
        let class = serde_json::json!({
            "size": 32, "allocated": 32, "live_blocks": 1, "cached_blocks": 0, "free_blocks": 2047
        });
        assert_eq!(json["size_classes"][2], class);
    });
}
