//! The workloads on jemalloc.

workloads::global_allocator!(tikv_jemallocator::Jemalloc);

fn main() -> std::process::ExitCode {
    workloads::main(String::new)
}
