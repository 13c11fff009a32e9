//! The workloads on one dlmalloc heap behind one lock.

workloads::global_allocator!(dlmalloc::GlobalDlmalloc);

fn main() -> std::process::ExitCode {
    workloads::main(String::new)
}
