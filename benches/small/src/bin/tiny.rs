//! Measures the `size_` and `time_` programs, which must be built first: `tiny [size|speed]`.
//!
//! It fails if the tiny heap adds too much to a program. Speed is only printed. Pin it to one CPU:
//! otherwise the contestants, which take turns, may each keep landing on a CPU of their own.

use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use coreheap_small::workloads::WORKLOADS;

const MOST_ADDED: u64 = 8 << 10;
const ROUNDS: usize = 15;

fn program(name: &str) -> PathBuf {
    let path = env::current_exe().unwrap().with_file_name(name);
    assert!(
        path.exists(),
        "{} is missing: run `cargo build -p coreheap-small --profile stripped`",
        path.display()
    );
    path
}

fn size() -> bool {
    let bytes = |name: &str| program(&format!("size_{name}")).metadata().unwrap().len();
    let added = |name| bytes(name) - bytes("system");
    println!("Bytes added to a stripped, LTO program of {}", bytes("system"));
    for name in ["tiny_heap", "core_heap", "dlmalloc"] {
        println!("{name:30} {:9}", added(name));
    }
    added("tiny_heap").max(added("core_heap")) <= MOST_ADDED
}

/// The checksum and the milliseconds of the first run, and of a warm one.
fn run(name: &str, workload: usize, seed: usize) -> Vec<(String, f64)> {
    let output =
        Command::new(program(name)).args([workload, seed].map(|n| n.to_string())).output().unwrap();
    assert!(output.status.success(), "{name} failed");
    let text = String::from_utf8(output.stdout).unwrap();
    let fields = text.lines().map(|line| line.split_once(' ').unwrap());
    fields.map(|(checksum, time)| (checksum.to_owned(), time.parse().unwrap())).collect()
}

fn median(numbers: impl Iterator<Item = f64>) -> f64 {
    let mut numbers: Vec<_> = numbers.collect();
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

fn speed() {
    println!("Milliseconds on one thread: the median of {ROUNDS} interleaved rounds");
    let columns = "     tiny dlmalloc    ratio";
    println!("{:30}{:>27}{:>27}\n{:30}{columns}{columns}", "", "first run", "fourth run", "");
    for (workload, (name, _)) in WORKLOADS.iter().enumerate() {
        let both = |seed| ["time_tiny_heap", "time_dlmalloc"].map(|name| run(name, workload, seed));
        let rounds: Vec<_> = (0..ROUNDS).map(both).collect();
        print!("{name:30}");
        for column in 0..2 {
            let pairs = || rounds.iter().map(|[tiny, peer]| (&tiny[column], &peer[column]));
            assert!(pairs().all(|(tiny, peer)| tiny.0 == peer.0), "{name}: the checksums differ");
            let tiny = median(pairs().map(|(tiny, _)| tiny.1));
            let peer = median(pairs().map(|(_, peer)| peer.1));
            let ratio = median(pairs().map(|(tiny, peer)| tiny.1 / peer.1));
            print!("{tiny:9.2}{peer:9.2}{ratio:9.2}");
        }
        println!();
    }
}

fn main() -> ExitCode {
    let part = env::args().nth(1);
    if !matches!(part.as_deref(), None | Some("size" | "speed")) {
        eprintln!("usage: tiny [size|speed]");
        return ExitCode::FAILURE;
    }
    if part.as_deref() != Some("speed") && !size() {
        eprintln!("FAILED: the tiny heap may add at most {MOST_ADDED} bytes");
        return ExitCode::FAILURE;
    }
    if part.as_deref() != Some("size") {
        speed();
    }
    ExitCode::SUCCESS
}
