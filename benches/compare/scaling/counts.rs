//! Sorting the allocator's events into columns. Relaxed throughout: these are only counts.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use whitebox::whitebox::traffic::{Event, OBSERVER};
use whitebox::whitebox::{leases, ledger};

#[derive(Clone, Copy)]
enum Column {
    Slab,
    Bin,
    Runs,
    Failed,
    Moved,
    Busiest,
    Shared,
    Ledger,
    Hints,
}

pub const HEADINGS: [&str; 9] =
    ["Slab", "Bin", "Runs", "Failed", "Moved", "Busiest", "Shared", "Ledger", "Hints"];

static COUNTS: [AtomicUsize; HEADINGS.len()] = [const { AtomicUsize::new(0) }; HEADINGS.len()];

/// One lock's history. Only its holder writes it.
struct Holders {
    address: AtomicUsize,
    /// 1 + the CPU that had it last.
    last: AtomicUsize,
    moves: AtomicUsize,
}

/// A hash table, several times as large as the locks of 256 CPUs need.
static LOCKS: [Holders; 1 << 18] = [const {
    Holders { address: AtomicUsize::new(0), last: AtomicUsize::new(0), moves: AtomicUsize::new(0) }
}; 1 << 18];

fn holders(address: usize) -> &'static Holders {
    let (before, after) = LOCKS.split_at((address / 64).wrapping_mul(0x9e37_79b9) % LOCKS.len());
    let is_its = |entry: &&Holders| {
        let found = entry.address.compare_exchange(0, address, Relaxed, Relaxed);
        found.is_ok() || found == Err(address)
    };
    after.iter().chain(before).find(is_its).expect("the table has room")
}

/// All that the CPUs share is in statics. What one CPU or one arena has is mapped on first use.
fn is_static(address: usize) -> bool {
    unsafe extern "C" {
        static etext: u8;
        static end: u8;
    }
    ((&raw const etext).addr()..(&raw const end).addr()).contains(&address)
}

fn observe(event: Event, address: usize) {
    let column = match event {
        Event::FailedTry => Column::Failed,
        Event::Write if !is_static(address) || leases().contains(&address) => return,
        Event::Write if ledger().contains(&address) => Column::Ledger,
        Event::Write => Column::Hints,
        Event::Lock(name) => {
            note_holder(holders(address));
            match (name.trim_end_matches('>'), is_static(address)) {
                (name, false) if name.ends_with("slab::State") => Column::Slab,
                (name, false) if name.ends_with("Bin") => Column::Bin,
                (name, false) if name.ends_with("Runs") => Column::Runs,
                (_, true) => Column::Shared,
                _ => {
                    eprintln!("no column counts a {name}");
                    std::process::abort()
                }
            }
        }
    };
    COUNTS[column as usize].fetch_add(1, Relaxed);
}

fn note_holder(lock: &Holders) {
    // SAFETY: no preconditions.
    let here = unsafe { machine::sched_getcpu() } as usize + 1;
    if ![0, here].contains(&lock.last.swap(here, Relaxed)) {
        COUNTS[Column::Moved as usize].fetch_add(1, Relaxed);
        COUNTS[Column::Busiest as usize].fetch_max(lock.moves.fetch_add(1, Relaxed) + 1, Relaxed);
    }
}

pub fn start() {
    OBSERVER.set(observe).expect("counting starts once");
}

pub fn read() -> [usize; HEADINGS.len()] {
    COUNTS.each_ref().map(|count| count.load(Relaxed))
}
