//! The workloads on mimalloc.

workloads::global_allocator!(mimalloc::MiMalloc);

fn main() -> std::process::ExitCode {
    workloads::main(String::new)
}
