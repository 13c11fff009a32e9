//! A cache that evicts at random while the size of its values drifts. That leaves free blocks
//! between live ones, so its peak shows what a memory limit does.
//!
//! ```sh
//! # A cache that takes all the room there is, and evicts under pressure.
//! COREHEAP_HARD_LIMIT=256M cargo run --release --example memory_limit
//! # One of 320 MiB, with and without a soft limit.
//! COREHEAP_LIMIT=448M cargo run --release --example memory_limit -- 320
//! COREHEAP_LIMIT=off  cargo run --release --example memory_limit -- 320
//! ```

use std::process::ExitCode;
use std::thread;

#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

const MIB: usize = 1 << 20;
const WORKERS: usize = 2;

/// What makes the cache evict.
#[derive(Clone, Copy)]
enum Bound {
    Pressure,
    Bytes(usize),
}

fn main() -> ExitCode {
    let mib = std::env::args().nth(1).map(|mib| mib.trim().parse::<usize>());
    let (bound, room) = match (mib, coreheap::settings().limit) {
        (Some(Ok(mib @ 1..=2047)), _) => (Bound::Bytes(mib * MIB / WORKERS), mib * MIB),
        (None, Some(limit)) => (Bound::Pressure, limit),
        _ => {
            eprintln!("usage: memory_limit [MIB]");
            eprintln!("MIB is the size of the cache, from 1 to 2047. Without it, set a limit.");
            return ExitCode::from(2);
        }
    };
    let caches: Vec<_> = thread::scope(|scope| {
        let start = |seed| scope.spawn(move || serve(bound, room / WORKERS, seed as u64));
        let workers: Vec<_> = (0..WORKERS).map(start).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    });
    let (stats, limit) = (coreheap::stats(), coreheap::settings().limit);
    println!(
        "limit {}, refused {}, allocated {} MiB, peak committed {} MiB",
        limit.map_or("off".into(), |bytes| format!("{} MiB", bytes / MIB)),
        stats.refused,
        stats.allocated / MIB,
        stats.peak_committed / MIB,
    );
    drop(caches);
    ExitCode::SUCCESS
}

fn serve(bound: Bound, room: usize, seed: u64) -> Vec<Vec<u8>> {
    // The typical size of a value in each phase. A phase replaces most of the cache.
    let sizes = match bound {
        Bound::Pressure => [400, 1_000, 2_500, 4_000, 6_000],
        Bound::Bytes(_) => [6_000, 24_000, 9_000, 96_000, 12_000],
    };
    let mut random = fastrand::Rng::with_seed(seed);
    // The index is made once. Doubling it near the limit would be the largest request of all.
    let (mut values, mut held) = (Vec::<Vec<u8>>::with_capacity(room / sizes[0] * 9 / 8), 0);
    for size in sizes {
        for _ in 0..2 * room / size {
            let value = vec![1; random.usize(size / 2..size * 3 / 2)];
            held += value.len();
            values.push(value);
            let is_full = |held| match bound {
                Bound::Pressure => coreheap::is_under_pressure(),
                Bound::Bytes(most) => held > most,
            };
            while is_full(held) && !values.is_empty() {
                held -= values.swap_remove(random.usize(..values.len())).len();
            }
        }
    }
    values
}
