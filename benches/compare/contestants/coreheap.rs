//! The workloads on coreheap.

workloads::global_allocator!(coreheap::CoreHeap);

fn main() -> std::process::ExitCode {
    workloads::main(|| coreheap::stats().fast_path.to_string())
}
