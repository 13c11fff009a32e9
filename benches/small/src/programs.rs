//! The programs whose size and speed are measured. Each in `bin/` has a global allocator of its own.

use std::hint::black_box;
use std::time::Instant;

use crate::workloads::WORKLOADS;

/// The program whose size is measured. It needs all four of the allocator's functions.
pub fn small_program() {
    let mut bytes = black_box(vec![0u8; std::env::args_os().count()]);
    bytes.extend_from_slice(black_box(b"hello"));
    println!("{}", black_box(bytes).len());
}

/// Runs one workload four times, and prints the first and the last run's checksum and milliseconds.
/// The arguments are the workload's index and a seed.
pub fn time_workload() {
    let argument = |index| std::env::args().nth(index).unwrap().parse::<usize>().unwrap();
    let (workload, seed) = (WORKLOADS[argument(1)].1, argument(2) as u64);
    let runs = [0, 1, 2, 3].map(|run| {
        let started = Instant::now();
        (workload(4 * seed + run), started.elapsed().as_secs_f64() * 1e3)
    });
    for (checksum, milliseconds) in [runs[0], runs[3]] {
        println!("{checksum} {milliseconds}");
    }
}
