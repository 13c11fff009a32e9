//! The workloads on `Scoped`: outside any scope while a heap has blocks, or with `IN_ONE_HEAP` set,
//! with all their threads in the scope of one heap.

use std::sync::LazyLock;

use coreheap::{CoreHeap, Heap, Scoped};

#[global_allocator]
static ALLOC: Scoped = Scoped::new(CoreHeap);

static HEAP: LazyLock<Heap> = LazyLock::new(Heap::new);

fn main() -> std::process::ExitCode {
    let run = || workloads::main(|| coreheap::stats().fast_path.to_string());
    let _block = HEAP.scope(|| std::hint::black_box(Box::new(0)));
    if std::env::var_os("IN_ONE_HEAP").is_none() {
        return run();
    }
    workloads::AROUND_EACH_THREAD.get_or_init(|| |work| HEAP.scope(work));
    HEAP.scope(run)
}
