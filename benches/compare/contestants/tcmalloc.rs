//! The workloads on tcmalloc, in its per-CPU mode and no other.

use std::process::ExitCode;

use tcmalloc_better::TCMalloc;

workloads::global_allocator!(TCMalloc);

unsafe extern "C" {
    #[link_name = "MallocExtension_Internal_GetPerCpuCachesActive"]
    safe fn per_cpu_caches_active() -> bool;
    #[link_name = "TCMalloc_Internal_SetBackgroundReleaseRate"]
    safe fn set_release_rate(bytes_per_second: usize);
}

fn main() -> ExitCode {
    // tcmalloc needs the thread's rseq registration for itself, and is silently slow without it.
    if !per_cpu_caches_active() {
        eprintln!("error: tcmalloc is not per CPU; set GLIBC_TUNABLES=glibc.pthread.rseq=0");
        return ExitCode::FAILURE;
    }
    // tcmalloc itself has no variable for this, and by default releases nothing.
    if let Ok(rate) = std::env::var("TCMALLOC_RELEASE_BYTES_PER_SECOND") {
        set_release_rate(rate.parse().expect("the release rate is a whole number"));
    }
    // As the crate's instructions say: this thread sizes the caches.
    TCMalloc::process_background_actions_thread();
    workloads::main(|| "per-CPU".into())
}
