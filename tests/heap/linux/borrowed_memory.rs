//! A child that borrows the process's memory may allocate, though the kernel does not restart its
//! sequences.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::support::runner::Case;
use crate::support::setup::DEFAULT;
use crate::support::{KIB, scaled};

pub fn cases() -> Vec<Case> {
    cases![[DEFAULT] => [a_child_of_clone_shares_no_block]]
}

static WAS_SHARED: AtomicBool = AtomicBool::new(false);

fn use_blocks(owner: usize, rounds: usize) {
    for _ in 0..rounds {
        let blocks = black_box([0, 1, 2, 3].map(|index| Box::new([owner, index])));
        if blocks.iter().enumerate().any(|(index, block)| **block != [owner, index]) {
            WAS_SHARED.store(true, Relaxed);
        }
    }
}

fn a_child_of_clone_shares_no_block() {
    extern "C" fn child(_: *mut c_void) -> c_int {
        use_blocks(0, 5000);
        0
    }
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    crate::support::child::skip_unless(
        cfg!(target_env = "gnu") && coreheap::stats().fast_path == coreheap::FastPath::Rseq,
        "glibc with rseq",
    );
    let work = |owner| {
        while !IS_DONE.load(Relaxed) {
            use_blocks(owner, 100);
        }
    };
    let workers = [1, 2].map(|owner| std::thread::spawn(move || work(owner)));
    let mut stack = vec![0u128; 16 * KIB];
    for _ in 0..scaled(100) {
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let mut status = 0;
        // SAFETY: the child has the stack to itself, and this thread waits until it has ended.
        unsafe {
            let id =
                libc::clone(child, stack.as_mut_ptr_range().end.cast(), flags, ptr::null_mut());
            assert_eq!((libc::waitpid(id, &mut status, 0), status), (id, 0));
        }
    }
    IS_DONE.store(true, Relaxed);
    workers.into_iter().for_each(|worker| worker.join().unwrap());
    assert!(!WAS_SHARED.load(Relaxed));
}
