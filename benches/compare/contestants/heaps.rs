//! Heaps of one's own beside mimalloc's: filling and destroying one, making one, and holding many.
//!
//! Each figure comes from a process of its own. A time is CPU time, and the best of five rounds.

use std::alloc::{self, Layout};
use std::ffi::{c_long, c_void};
use std::hint::black_box;
use std::process::Command;

use allocator_api2::alloc::Allocator;
use coreheap::{CoreHeap, Heap, Scoped};
use mimalloc as _;

#[global_allocator]
static ALLOC: Scoped = Scoped::new(CoreHeap);

unsafe extern "C" {
    /// The CPU time of the process, in microseconds.
    safe fn clock() -> c_long;
    safe fn mi_heap_new() -> *mut c_void;
    fn mi_heap_malloc(heap: *mut c_void, size: usize) -> *mut u8;
    fn mi_heap_destroy(heap: *mut c_void);
}

/// A way to use a heap.
trait Contestant: Sized {
    fn new() -> Self;
    /// Allocates a block of each size, writes to it and forgets it.
    fn fill(&self, sizes: impl Iterator<Item = usize>);
    fn destroy(self);
}

fn write(block: *mut u8) {
    assert!(!block.is_null());
    // SAFETY: it is a new block.
    unsafe { block.write_volatile(1) };
}

/// In a scope, or else through `Allocator`.
struct Ours<const IN_SCOPE: bool>(Heap);

impl<const IN_SCOPE: bool> Contestant for Ours<IN_SCOPE> {
    fn new() -> Self {
        Self(Heap::new())
    }

    fn fill(&self, sizes: impl Iterator<Item = usize>) {
        let layouts = sizes.map(|size| Layout::from_size_align(size, 8).unwrap());
        if IN_SCOPE {
            // SAFETY: no size is zero.
            self.0.scope(|| layouts.for_each(|it| write(black_box(unsafe { alloc::alloc(it) }))));
        } else {
            layouts.for_each(|it| write(black_box(self.0.allocate(it).unwrap().cast().as_ptr())));
        }
    }

    fn destroy(self) {
        // SAFETY: the blocks have been forgotten.
        unsafe { self.0.destroy() };
    }
}

struct Mimalloc(*mut c_void);

impl Contestant for Mimalloc {
    fn new() -> Self {
        Self(mi_heap_new())
    }

    fn fill(&self, sizes: impl Iterator<Item = usize>) {
        // SAFETY: the heap is live.
        sizes.for_each(|size| write(black_box(unsafe { mi_heap_malloc(self.0, size) })));
    }

    fn destroy(self) {
        // SAFETY: the heap is live, and the blocks have been forgotten.
        unsafe { mi_heap_destroy(self.0) };
    }
}

/// Nanoseconds for each block, of `count` of 16 to 128 bytes in each heap.
fn fill_and_destroy<C: Contestant>(count: usize) -> f64 {
    let heaps = (10_000_000 / count).min(50_000);
    let life = |_| {
        let heap = C::new();
        heap.fill((0..count).map(|number| 16 + number * 40 % 120));
        heap.destroy();
    };
    (0..3).for_each(life);
    let began = clock();
    (0..heaps).for_each(life);
    (clock() - began) as f64 * 1000.0 / (heaps * count) as f64
}

/// KiB of RSS for each of 10,000 heaps that have two blocks of each of these sizes.
fn many<C: Contestant>(sizes: &[usize]) -> f64 {
    let rss = || {
        let status = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("Rss:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap()
    };
    let (before, heaps) = (rss(), Vec::from_iter((0..10_000).map(|_| C::new())));
    heaps.iter().for_each(|heap| heap.fill(sizes.iter().chain(sizes).copied()));
    (rss() - before) / heaps.len() as f64
}

const ROWS: usize = 6;

fn rows<C: Contestant>() -> [(&'static str, fn() -> f64); ROWS] {
    [
        ("A million blocks and `destroy`, ns a block", || fill_and_destroy::<C>(1_000_000)),
        ("10,000 blocks and `destroy`, ns a block", || fill_and_destroy::<C>(10_000)),
        ("A heap with one block, ns", || fill_and_destroy::<C>(1)),
        ("10,000 heaps with one size, KiB each", || many::<C>(&[64])),
        ("The same with three sizes", || many::<C>(&[24, 100, 1000])),
        ("The same with five sizes", || many::<C>(&[24, 64, 100, 300, 1000])),
    ]
}

fn main() {
    let columns = [rows::<Ours<true>>(), rows::<Ours<false>>(), rows::<Mimalloc>()];
    let arguments = Vec::from_iter(std::env::args().skip(1).map(|it| it.parse::<usize>()));
    if let [Ok(column), Ok(row)] = arguments[..] {
        return print!("{}", columns[column][row].1());
    }
    let measure = |column: usize, row: usize| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.args([column.to_string(), row.to_string()]).output().unwrap();
        String::from_utf8_lossy(&output.stdout).parse::<f64>().expect("a figure")
    };
    println!("| | In a scope | `Allocator` | mimalloc |\n|---|--:|--:|--:|");
    for (row, (name, _)) in columns[0].iter().enumerate() {
        let mut best = [f64::MAX; 3];
        for column in (0..3).cycle().take(if row < 3 { 3 * 5 } else { 3 }) {
            best[column] = best[column].min(measure(column, row));
        }
        println!("| {name} | {:.1} | {:.1} | {:.1} |", best[0], best[1], best[2]);
    }
}
