//! The limits follow a cgroup that changes. Its files are plain ones here, in a mount namespace of
//! the test's own. `ci/cgroup.sh` has real cgroups.
#![cfg(all(target_os = "linux", not(any(plain_posix, feature = "tiny"))))]

mod stats_support;

use std::ffi::CStr;
use std::hint::black_box;
use std::os::unix::fs::symlink;
use std::time::{Duration, Instant};
use std::{env, fs, ptr, thread};

use coreheap::{committed, is_under_pressure, settings};
use stats_support::in_child;

#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

const MIB: usize = 1 << 20;
const MAX: &str = "/proc/cg/app/memory.max";

const GIB: &str = "1073741824\n";

/// Runs `body` in a process whose cgroup has `max` at first. It cannot count its threads, so it has
/// no background thread.
fn in_container(max: &str, variables: &[(&str, &str)], body: impl FnOnce()) {
    if !fs::exists(MAX).unwrap() {
        let program = env::current_exe().unwrap();
        // SAFETY: the names are C strings, and the rest may be null.
        let mount = |at: &CStr, flags| unsafe {
            libc::mount(c"none".as_ptr(), at.as_ptr(), c"tmpfs".as_ptr(), flags, ptr::null()) == 0
        };
        // SAFETY: no preconditions. Only this thread and its children get the new namespace.
        let is_apart = unsafe { libc::unshare(libc::CLONE_NEWNS) } == 0;
        if !(is_apart && mount(c"/", libc::MS_REC | libc::MS_PRIVATE) && mount(c"/proc", 0)) {
            return println!("not run: it needs the right to mount");
        }
        ["/proc/self", "/proc/cg/app"].iter().for_each(|it| fs::create_dir_all(it).unwrap());
        symlink(program, "/proc/self/exe").unwrap();
        for (path, text) in [
            ("/proc/self/cgroup", "0::/app\n"),
            ("/proc/self/mountinfo", "1 2 0:3 / /proc/cg rw - cgroup2 cgroup2 rw\n"),
            ("/proc/cg/app/cgroup.procs", ""),
            (MAX, max),
        ] {
            fs::write(path, text).unwrap();
        }
    }
    assert_eq!(in_child(variables, body), "");
}

fn resize(mib: usize) {
    fs::write(MAX, format!("{}\n", mib * MIB)).unwrap();
}

fn blocks(count: usize) -> Vec<Vec<u8>> {
    black_box((0..count).map(|_| vec![1; MIB]).collect())
}

fn wait_until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed().as_secs() < 60, "it never happened");
        thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_heap_whose_size_is_steady_learns_that_its_container_has_shrunk() {
    in_container(GIB, &[], || {
        let (live, churn) = (blocks(40), || drop(black_box(vec![1u8; 300 << 10])));
        resize(64);
        wait_until(|| (churn(), is_under_pressure()).1);
        resize(512);
        wait_until(|| (churn(), !is_under_pressure()).1);
        drop(live);
    });
}

#[test]
fn a_heap_that_keeps_its_free_memory_gives_it_back_to_a_container_that_has_shrunk() {
    in_container(GIB, &[("COREHEAP_DECAY", "never")], || {
        let live = blocks(24);
        drop(blocks(40));
        assert!(committed() >= 64 * MIB);
        resize(80);
        thread::sleep(Duration::from_millis(1200));
        drop(black_box(vec![1u8; 64 * MIB]));
        wait_until(|| (blocks(2), committed() <= 48 * MIB).1);
        drop(live);
    });
}

#[test]
fn shares_follow_too_and_a_reading_that_fails_changes_nothing() {
    in_container("max\n", &[("COREHEAP_HARD_LIMIT", "50%")], || {
        let limits = || (settings().limit, settings().hard_limit);
        assert_eq!(limits(), (None, None));
        resize(256);
        wait_until(|| limits() == (Some(112 * MIB), Some(128 * MIB)));
        fs::remove_file("/proc/self/cgroup").unwrap();
        thread::sleep(Duration::from_millis(1200));
        assert_eq!(limits(), (Some(112 * MIB), Some(128 * MIB)));
    });
}
