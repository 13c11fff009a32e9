//! How much work a run does, and on how many threads.

use std::sync::{Barrier, OnceLock};
use std::thread;

type Around = fn(&dyn Fn() -> usize) -> usize;

/// What each thread that a [`Load`] starts does its work in, if a contestant needs that.
pub static AROUND_EACH_THREAD: OnceLock<Around> = OnceLock::new();

/// The size of one run.
///
/// Every busy CPU gets the same amount of work, shared among the threads. So perfect scaling keeps
/// the wall time level, both on more CPUs and with more threads than CPUs.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Threads that work at once; at least 1.
    pub threads: usize,
    /// CPUs that they have between them; at least 1.
    pub cpus: usize,
    /// Multiplies the number of repetitions, but not the amount of live data.
    pub scale: f64,
}

impl Load {
    /// One thread's share of the repetitions.
    pub fn share(self, per_cpu: usize) -> usize {
        let busy = self.threads.min(self.cpus) as f64;
        (per_cpu as f64 * self.scale * busy / self.threads as f64).ceil() as usize
    }

    /// Starts `work(index)` on all threads at once and adds up the operations that they return.
    /// A single thread is the caller's own, so that the process really has only one.
    pub(crate) fn on_each_thread(self, work: impl Fn(usize) -> usize + Sync) -> usize {
        if self.threads == 1 {
            return work(0);
        }
        let (start, work) = (&Barrier::new(self.threads), &work);
        thread::scope(|scope| {
            let spawn = |index| {
                scope.spawn(move || {
                    start.wait();
                    AROUND_EACH_THREAD.get().map_or_else(|| work(index), |it| it(&|| work(index)))
                })
            };
            let threads: Vec<_> = (0..self.threads).map(spawn).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        })
    }
}

/// The CPUs that this process may use.
pub fn available_cpus() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}
