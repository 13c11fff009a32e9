//! The models, and how each is explored.

mod first_use;
mod heaps;
mod lease;
mod lock;
mod program;
mod purge;
mod slab;

use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{shadow, sys};

pub(crate) struct Model {
    pub(crate) name: &'static str,
    run: fn(),
    /// How often one execution may switch away from a thread that could go on.
    preemptions: usize,
}

macro_rules! models {
    ($($module:ident::$name:ident: $preemptions:literal,)*) => {
        &[$(Model { name: stringify!($name), run: $module::$name, preemptions: $preemptions }),*]
    };
}

pub(crate) const ALL: &[Model] = models![
    lock::lock: 4,
    lock::try_lock: 4,
    first_use::once: 4,
    first_use::registry: 3,
    first_use::first_allocations: 1,
    lease::take_fenced: 2,
    lease::take_unfenced: 2,
    lease::take_refused: 2,
    lease::drain_fenced: 2,
    lease::drain_unfenced: 2,
    lease::drain_refused: 2,
    slab::slab_moves: 2,
    slab::two_slabs_for_one_cpu: 2,
    slab::rseq_slow_paths: 3,
    slab::flush_and_refill: 2,
    slab::drain_rseq: 3,
    slab::slots_go_back: 2,
    slab::drain_without_fence: 3,
    purge::purge_spans: 3,
    purge::purge_runs: 3,
    purge::decay: 1,
    heaps::last_handle: 2,
    heaps::record_reused: 3,
    heaps::last_scope: 2,
    heaps::front_recalled: 3,
    heaps::destroy_and_purge: 2,
];

impl Model {
    /// Tries the interleavings, and returns how many there were. `LOOM_MAX_PREEMPTIONS` overrides
    /// the model's own bound.
    pub(crate) fn check(&self) -> usize {
        static EXECUTIONS: AtomicUsize = AtomicUsize::new(0);
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound.get_or_insert(self.preemptions);
        builder.max_branches = 20_000;
        let run = self.run;
        builder.check(move || {
            EXECUTIONS.fetch_add(1, Ordering::Relaxed);
            shadow::reset();
            sys::reset();
            spawn(run).join().unwrap();
        });
        let executions = EXECUTIONS.swap(0, Ordering::Relaxed);
        assert!(executions > 1, "the model's threads never meet");
        executions
    }
}

/// loom's own stacks are too small for the slow paths without optimisation.
fn spawn(body: impl FnOnce() + 'static) -> loom::thread::JoinHandle<()> {
    /// The builder asks for `Send`, though all of a model's threads are one real thread.
    struct OnOneThread<F>(F);
    // SAFETY: the value never leaves that thread.
    unsafe impl<F> Send for OnOneThread<F> {}
    let body = OnOneThread(body);
    let builder = loom::thread::Builder::new().stack_size(16 << 10);
    builder.spawn(move || ({ body }.0)()).unwrap()
}

/// Runs each of `threads` on `shared`, the first on this thread, and waits for them all.
fn together<T: 'static>(shared: &Rc<T>, threads: &[fn(&T)]) {
    let start = |&thread: &fn(&T)| {
        let shared = Rc::clone(shared);
        spawn(move || thread(&shared))
    };
    let others: Vec<_> = threads[1..].iter().map(start).collect();
    threads[0](shared);
    others.into_iter().for_each(|other| other.join().unwrap());
}
