//! Two threads with 16 MiB live that the scheduler moves about, as in a container with a small quota
//! on a large host.

use std::thread;
use std::time::{Duration, Instant};

use machine::fake_cpus;

use crate::usage::{cpu_time_ms, usage};

const THREADS: usize = 2;
const LIVE: usize = 16 << 20;
const OPERATIONS_PER_STAY: usize = 5000;

pub const HEADINGS: [&str; 4] = ["Peak, MiB", "Faults", "CPU time, s", "`fork`, ms"];

/// From 16 bytes to 32 KiB, with each doubling as likely as the next.
fn new_block(random: &mut fastrand::Rng) -> Vec<u8> {
    let least = 16 << random.u32(..11);
    vec![1; random.usize(least..2 * least)]
}

fn work(index: usize, cpus: usize, stays: usize) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(index as u64);
    let (mut route, mut blocks, mut bytes) = (random.fork(), Vec::new(), 0);
    while bytes < LIVE / THREADS {
        let block = new_block(&mut random);
        bytes += block.len();
        blocks.push(block);
    }
    for _ in 0..stays {
        // Two threads never share a CPU.
        fake_cpus::move_to((route.usize(..cpus.div_ceil(THREADS)) * THREADS + index) as i32);
        for _ in 0..OPERATIONS_PER_STAY {
            let victim = random.usize(..blocks.len());
            blocks[victim] = new_block(&mut random);
        }
    }
    blocks
}

/// The shortest of a few, since the machine may have other work.
fn time_of_fork() -> Duration {
    let once = |_| {
        let start = Instant::now();
        // SAFETY: the child only ends.
        let child = unsafe { machine::fork() };
        if child == 0 {
            // SAFETY: no preconditions.
            unsafe { machine::_exit(0) };
        }
        let time = start.elapsed();
        // SAFETY: no status is asked for.
        assert_eq!(unsafe { machine::waitpid(child, std::ptr::null_mut(), 0) }, child);
        time
    };
    (0..9).map(once).min().unwrap_or_default()
}

/// The cells of one row.
pub fn measure(cpus: usize, scale: f64) -> [String; HEADINGS.len()] {
    let stays = (20_000.0 * scale).ceil() as usize;
    let threads = [0, 1].map(|index| thread::spawn(move || work(index, cpus, stays)));
    let _live: [_; THREADS] = threads.map(|thread| thread.join().expect("a thread failed"));
    let usage = usage();
    [
        format!("{:.1}", usage.ru_maxrss as f64 / 1024.0),
        usage.ru_minflt.to_string(),
        format!("{:.2}", cpu_time_ms(&usage) as f64 / 1000.0),
        format!("{:.2}", time_of_fork().as_secs_f64() * 1000.0),
    ]
}
