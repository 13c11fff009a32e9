//! Measures the pools under the model of a terminal, on Linux.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::time::Instant;

use coreheap::pool::{SharedPool, UntouchedPool};
use coreheap_small::terminal::{
    self, Buffer, Contestant, LinkedPool, RESERVED, TEXT_BYTES, Terminal, Text,
};

fn main() {
    dirty_memory();
    println!("\nCreate and destroy, ns for each item");
    create_and_destroy::<Buffer, 1>();
    create_and_destroy::<Buffer, 4>();
    create_and_destroy::<Buffer, 256>();
    create_and_destroy::<[u64; 8], 1>();
    create_and_destroy::<[u64; 8], 4>();
    create_and_destroy::<[u64; 8], 256>();
    scrolling();
}

fn dirty_memory() {
    let written: BTreeSet<_> = terminal::written_when_fresh().map(|at| at / page_size()).collect();
    println!("Dirty memory of a fresh terminal, in pages of {} KiB", page_size() >> 10);
    println!("  the terminal wrote  {} KiB", (written.len() * page_size()) >> 10);
    fresh_terminals("baseline", || LinkedPool::with_capacity(RESERVED));
    fresh_terminals("UntouchedPool", || UntouchedPool::with_capacity(RESERVED));
}

/// The second figure would also show any page that a pool dirties for its own records.
fn fresh_terminals<P: Contestant<Buffer>>(name: &str, new_pool: impl Fn() -> P) {
    const COUNT: usize = 1000;
    let before = anonymous_kib();
    let pools: Vec<_> = (0..COUNT).map(|_| new_pool()).collect();
    let terminals: Vec<_> = pools.iter().map(Terminal::new).collect();
    let each = (anonymous_kib() - before) as f64 / COUNT as f64;

    let spare: Vec<_> = (1..RESERVED).map(|_| pools[0].take()).collect();
    let buffers = terminals[0].buffers().chain(spare.iter().map(|spare| spare.as_ptr().addr()));
    let pages: BTreeSet<_> = buffers.flat_map(resident_pages).collect();
    let resident = (pages.len() * page_size()) >> 10;
    println!("  {name:18}  {resident} KiB by mincore; the process grows {each:.1} KiB for each");
}

fn page_size() -> usize {
    // SAFETY: no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The numbers of the pages under a buffer that are in memory.
fn resident_pages(buffer: usize) -> impl Iterator<Item = usize> {
    let pages = buffer / page_size()..(buffer + size_of::<Buffer>()).div_ceil(page_size());
    pages.filter(|page| {
        let mut state = 0;
        // SAFETY: the kernel writes one byte for the one page.
        assert_eq!(unsafe { libc::mincore((page * page_size()) as _, 1, &mut state) }, 0);
        state & 1 != 0
    })
}

fn anonymous_kib() -> usize {
    let text = std::fs::read_to_string("/proc/self/smaps_rollup").expect("this needs Linux 4.14");
    let figure = text.split("Anonymous:").nth(1).and_then(|rest| rest.split_whitespace().next());
    figure.and_then(|kib| kib.parse().ok()).expect("no figure for anonymous memory")
}

/// Takes `LIVE` items and returns them, again and again, with no work in between.
fn create_and_destroy<T, const LIVE: usize>() {
    const ITEMS: usize = 1 << 18;

    #[inline(never)]
    fn cycle<T, const LIVE: usize>(pool: &impl Contestant<T>) {
        let mut held = [const { None }; LIVE];
        for _ in 0..ITEMS / LIVE {
            for place in &mut held {
                black_box(place.insert(pool.take()).as_ptr());
            }
            for place in &mut held {
                black_box(place.take().map(|item| item.as_ptr()));
            }
        }
    }

    let baseline = LinkedPool::with_capacity(RESERVED);
    let untouched = UntouchedPool::with_capacity(RESERVED);
    let shared = SharedPool::new();
    compare(
        &format!("{LIVE:3} live of {:6} B", size_of::<T>()),
        1e9 / ITEMS as f64,
        [
            &|| cycle::<T, LIVE>(black_box(&baseline)),
            &|| cycle::<T, LIVE>(black_box(&untouched)),
            &|| cycle::<T, LIVE>(black_box(&shared)),
        ],
    );
}

fn scrolling() {
    fn scroll(pool: &impl Contestant<Buffer>, text: &Text) {
        black_box(Terminal::new(pool)).scroll(text);
    }

    let text = Text::default();
    println!("\nScrolling in a new terminal with a new pool, ms");
    compare(
        &format!("{} MB", TEXT_BYTES / 1_000_000),
        1e3,
        [
            &|| scroll(&LinkedPool::with_capacity(RESERVED), &text),
            &|| scroll(&UntouchedPool::with_capacity(RESERVED), &text),
            &|| scroll(&SharedPool::new(), &text),
        ],
    );
}

/// Times the baseline, `UntouchedPool` and `SharedPool` in turns, and prints their medians.
fn compare(title: &str, units_in_a_second: f64, contestants: [&dyn Fn(); 3]) {
    const ROUNDS: usize = 101;
    let mut times = [[0.0; ROUNDS]; 3];
    for turn in 0..3 * ROUNDS {
        // Each round starts with another contestant.
        let (round, who) = (turn / 3, (turn + turn / 3) % 3);
        let start = Instant::now();
        contestants[who]();
        times[who][round] = start.elapsed().as_secs_f64() * units_in_a_second;
    }
    let [baseline, untouched, shared] =
        times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
    println!(
        "  {title}: baseline {baseline:.2}, UntouchedPool {untouched:.2} ({:.3} x), \
         SharedPool {shared:.2} ({:.3} x)",
        untouched / baseline,
        shared / baseline,
    );
}
