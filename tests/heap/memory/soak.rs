//! RSS, address space and mappings stay flat while sizes, threads and heaps keep shifting, with
//! pauses between. It takes 80 s, so `cargo test` leaves it to `ci/soak.sh`.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::block::{Data, check_and_free, datum, mixed_size, small_size};
use crate::support::linux::measure::{Baseline, address_space, at_most, mib, no_more_than};
use crate::support::runner::Case;
use crate::support::setup::{DEFAULT, PORTABLE_CPUS_16};
use crate::support::{KIB, MIB, on_threads, scaled};

pub fn cases() -> Vec<Case> {
    cases![[DEFAULT, PORTABLE_CPUS_16] => [stays_flat]].into_iter().map(Case::ignored).collect()
}

const SHARES: usize = 64;
const SHARE: usize = 2 * MIB;
const PERIODS: usize = 8;

/// Frees about half of a share at random, so that old blocks stay among new, and fills it again.
fn renew(share: &mut Data, size: fn(&mut Rng) -> usize, random: &mut Rng) {
    check_and_free(share.extract_if(.., |_| random.bool()));
    let mut missing = SHARE - share.iter().map(|block| block.len()).sum::<usize>();
    while missing != 0 {
        let len = size(random).min(missing);
        share.push(datum(len));
        missing -= len;
    }
    share.shrink_to_fit();
}

/// Heaps that come and go. Their blocks outlive their handles, or are destroyed.
#[cfg(feature = "heaps")]
mod tenants {
    use std::alloc::{GlobalAlloc, Layout};
    use std::sync::Mutex;

    use coreheap::{CoreHeap, Heap, Scoped};
    use fastrand::Rng;

    use super::SHARE;

    const ALLOC: Scoped = Scoped::new(CoreHeap);
    /// The address and layout of each block, whose bytes are all the low byte of its size.
    type Blocks = Vec<(usize, Layout)>;
    static KEPT: [Mutex<Blocks>; 8] = [const { Mutex::new(Vec::new()) }; 8];

    fn free(blocks: Blocks) {
        for (address, layout) in blocks {
            let block = std::ptr::with_exposed_provenance_mut::<u8>(address);
            // SAFETY: it is a live block of that layout.
            unsafe {
                assert_eq!([*block, *block.add(layout.size() - 1)], [layout.size() as u8; 2]);
                ALLOC.dealloc(block, layout);
            }
        }
    }

    pub fn replace_one(size: fn(&mut Rng) -> usize, random: &mut Rng) {
        let (heap, mut blocks, mut missing) = (Heap::new(), Blocks::new(), SHARE);
        heap.scope(|| {
            while missing != 0 {
                let layout = Layout::array::<u8>(size(random).clamp(1, missing)).unwrap();
                // SAFETY: the size is not zero, and the block is new.
                unsafe {
                    let block = ALLOC.alloc(layout);
                    assert!(heap.contains(block));
                    block.write_bytes(layout.size() as u8, layout.size());
                    blocks.push((block.expose_provenance(), layout));
                }
                missing -= layout.size();
            }
            free(blocks.extract_if(.., |_| random.bool()).collect());
        });
        if random.bool() {
            // SAFETY: the blocks are not used again. The list is not among them, since the global
            // allocator is not `Scoped`.
            return unsafe { heap.destroy() };
        }
        drop(heap);
        free(std::mem::replace(&mut KEPT[random.usize(..KEPT.len())].lock().unwrap(), blocks));
    }

    pub fn end_all() {
        KEPT.iter().for_each(|kept| free(std::mem::take(&mut kept.lock().unwrap())));
    }
}

fn mappings() -> usize {
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

fn stays_flat() {
    let sizes: [fn(&mut Rng) -> usize; 5] = [
        small_size,
        mixed_size,
        |random| random.usize(KIB..8 * KIB),
        |random| random.usize(64..128),
        |random| random.usize(16 * KIB..MIB),
    ];
    let (baseline, mut random) = (Baseline::now(), Rng::with_seed(0));
    let shares: Vec<Mutex<Data>> = (0..SHARES).map(|_| Mutex::default()).collect();
    let mut phase = || {
        let (size, threads) = (sizes[random.usize(..sizes.len())], 1 << random.u8(..6));
        for seed in (0..random.u8(1..6)).map(|_| random.usize(..1 << 30)) {
            on_threads(threads, |index| {
                let mut random = Rng::with_seed((seed + index) as u64);
                for number in (index..SHARES).step_by(threads) {
                    renew(&mut shares[(number + seed) % SHARES].lock().unwrap(), size, &mut random);
                }
                #[cfg(feature = "heaps")]
                tenants::replace_one(size, &mut random);
            });
        }
        [baseline.growth(), address_space(), mappings()]
    };
    let means = [(); PERIODS].map(|()| {
        // Long enough for memory to go back and be unmapped, so that this period maps it again.
        std::thread::sleep(Duration::from_secs(2));
        let (began, mut samples) = (Instant::now(), Vec::new());
        while began.elapsed().as_secs() < scaled(8) as u64 || samples.len() < 50 {
            samples.push(phase());
        }
        let means @ [rss, space, mappings] = [0, 1, 2]
            .map(|figure| samples.iter().map(|it| it[figure]).sum::<usize>() / samples.len());
        let (phases, live, rss, space) = (samples.len(), mib(SHARES * SHARE), mib(rss), mib(space));
        println!(
            "{phases} phases, {live} MiB live: RSS {rss:.0}, {space:.0} in {mappings} mappings"
        );
        means
    });
    // The first period is the heap's warming up.
    let [rss, space, mappings] = [0, 1, 2].map(|figure| {
        [&means[1..4], &means[PERIODS - 3..]]
            .map(|of| of.iter().map(|it| it[figure]).sum::<usize>() / 3)
    });
    // The aim is 10%, but runs end from 13% below to 13% above. Memory goes back by the clock, so
    // RSS also follows the machine's speed.
    at_most("late RSS against early + 20%", rss[1], rss[0] + rss[0] / 5);
    at_most("late address space against early + 20%", space[1], space[0] + space[0] / 5);
    no_more_than("late mappings against early + 50%", mappings[1], mappings[0] + mappings[0] / 2);
    drop(shares);
    #[cfg(feature = "heaps")]
    tenants::end_all();
    baseline.falls_to(16 * MIB);
}
