//! The workloads on the system's malloc.

workloads::global_allocator!(std::alloc::System);

fn main() -> std::process::ExitCode {
    workloads::main(String::new)
}
