//! The workloads on rusty_alloc.

workloads::global_allocator!(rusty_alloc_api::RustyAlloc);

fn main() -> std::process::ExitCode {
    workloads::main(String::new)
}
