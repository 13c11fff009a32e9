//! The workloads on rpmalloc.

workloads::global_allocator!(rpmalloc::RpMalloc);

fn main() -> std::process::ExitCode {
    workloads::main(String::new)
}
