//! The workloads on snmalloc.

workloads::global_allocator!(snmalloc_rs::SnMalloc);

fn main() -> std::process::ExitCode {
    workloads::main(String::new)
}
