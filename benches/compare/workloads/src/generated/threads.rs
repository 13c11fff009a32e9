//! Runs a plan on its threads, round by round.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Barrier, Mutex};
use std::{mem, thread};

use super::Stopwatch;
use super::buffer::Buffer;
use super::plan::{Plan, Sharing};
use super::worker::{Caller, Worker};

/// A consumer gets blocks in batches, which end at either of these limits.
const BATCH_BLOCKS: usize = 2048;
const BATCH_BYTES: usize = 2 << 20;

#[derive(Default)]
struct Thread<W> {
    watch: W,
    consumer: Option<SyncSender<Vec<Buffer>>>,
    batch: Vec<Buffer>,
    batch_bytes: usize,
}

impl<W> Thread<W> {
    fn send_batch(&mut self) {
        if let Some(consumer) = &self.consumer {
            consumer.send(mem::take(&mut self.batch)).unwrap();
            self.batch_bytes = 0;
        }
    }
}

impl<W: Stopwatch> Caller for Thread<W> {
    #[inline]
    fn watch(&mut self) -> &mut impl Stopwatch {
        &mut self.watch
    }

    #[inline]
    fn discard(&mut self, buffer: Buffer) {
        if self.consumer.is_none() {
            return buffer.free(&mut self.watch);
        }
        self.batch_bytes += buffer.len();
        self.batch.push(buffer);
        if self.batch.len() == BATCH_BLOCKS || self.batch_bytes >= BATCH_BYTES {
            self.send_batch();
        }
    }
}

/// Does rounds of the plan's work until `goes_on` returns false, then frees everything and returns
/// each thread's stopwatch. `goes_on` gets the number of rounds done, while the workers wait. It
/// is also where the caller makes the plan's pause.
///
/// # Panics
/// If a block loses its contents, or memory runs out.
pub fn run<W: Stopwatch>(plan: &Plan, goes_on: impl FnMut(usize) -> bool + Send) -> Vec<W> {
    let workers: Vec<_> =
        (0..plan.threads).map(|index| Mutex::new(Worker::new(plan, index))).collect();
    let (goes_on, barrier) = (Mutex::new(goes_on), Barrier::new(plan.threads));
    // Relaxed: the barrier lies between the store and the loads.
    let is_over = AtomicBool::new(false);
    let watches = Mutex::new(Vec::new());
    let work = |index: usize, consumer| {
        let mut thread = Thread { consumer, ..Thread::default() };
        for round in 0.. {
            let shift = if plan.sharing == Sharing::Rotation { round } else { 0 };
            let worker = || workers[(index + shift) % plan.threads].lock().unwrap();
            if is_over.load(Relaxed) {
                worker().finish(&mut thread);
                break;
            }
            worker().work(round, &mut thread);
            if barrier.wait().is_leader() {
                is_over.store(!goes_on.lock().unwrap()(round + 1), Relaxed);
            }
            barrier.wait();
        }
        thread.send_batch();
        watches.lock().unwrap().push(thread.watch);
    };
    thread::scope(|scope| {
        let (work, watches) = (&work, &watches);
        let start_consumer = || {
            let (sender, batches) = mpsc::sync_channel::<Vec<Buffer>>(0);
            scope.spawn(move || {
                let mut watch = W::default();
                batches.into_iter().flatten().for_each(|buffer| buffer.free(&mut watch));
                watches.lock().unwrap().push(watch);
            });
            sender
        };
        let _idle = (plan.sharing == Sharing::IdleThread).then(start_consumer);
        let consumer = || (plan.sharing == Sharing::Consumers).then(start_consumer);
        for index in 1..plan.threads {
            let consumer = consumer();
            scope.spawn(move || work(index, consumer));
        }
        // The first worker is the caller's own thread, so that a process can have only one.
        work(0, consumer());
    });
    watches.into_inner().unwrap()
}
