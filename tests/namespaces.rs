//! As libc's `malloc`, the heap gets its thread out of the way of `unshare` and `setns`.
#![cfg(all(feature = "override", target_os = "linux", not(feature = "tiny")))]

use std::fs::{self, File};
use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::{io, thread};

#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

fn thread_count() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

/// Whether `call` succeeds in a new process with one thread of its own, after `prepare`.
fn succeeds(prepare: fn(), call: fn() -> i32) -> bool {
    // SAFETY: the child ends without returning, and `status` is writable.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::_exit(std::panic::catch_unwind(|| (prepare(), call()).1).unwrap_or(2));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        status == 0
    }
}

fn join_a_worker() {
    let work = || {
        let blocks = black_box([(); 32].map(|()| vec![1u8; 1 << 20]));
        assert_eq!(thread_count(), 3, "there should be a background thread");
        drop(blocks);
    };
    thread::spawn(work).join().unwrap();
}

fn new_user_namespace() -> i32 {
    // SAFETY: no preconditions.
    unsafe { libc::unshare(libc::CLONE_NEWUSER) }
}

fn enter_own_mount_namespace() -> i32 {
    let namespace = File::open("/proc/self/ns/mnt").unwrap();
    // SAFETY: no preconditions.
    unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNS) }
}

#[test]
fn a_program_that_has_joined_its_workers_may_change_namespaces_at_once() {
    for call in [new_user_namespace, enter_own_mount_namespace] {
        // A machine may forbid the call to everyone.
        let is_allowed = succeeds(|| {}, call);
        println!("allowed here: {is_allowed}");
        (0..10).for_each(|_| assert_eq!(succeeds(join_a_worker, call), is_allowed));
    }
}

#[test]
fn a_thread_of_the_programs_own_is_still_an_error() {
    let is_refused = || {
        thread::spawn(|| thread::sleep(std::time::Duration::MAX));
        // SAFETY: no preconditions.
        let result = unsafe { libc::unshare(libc::CLONE_THREAD) };
        assert_eq!((result, io::Error::last_os_error().raw_os_error()), (-1, Some(libc::EINVAL)));
        0
    };
    assert!(succeeds(join_a_worker, is_refused));
}
