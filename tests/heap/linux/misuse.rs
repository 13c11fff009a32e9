//! A bad free that the heap detects ends the process, with the address and the cause.

use std::alloc::{GlobalAlloc, Layout, System};
use std::env;
use std::os::unix::process::ExitStatusExt;

use coreheap::CoreHeap;

use crate::support::block::Block;
use crate::support::child::Child;
use crate::support::runner::Case;
use crate::support::setup::{DEFAULT, NO_CACHE, PORTABLE};
use crate::support::{KIB, MIB};

pub fn cases() -> Vec<Case> {
    cases![[DEFAULT, PORTABLE, NO_CACHE] => [a_double_free, a_double_free_in_a_row_at_once, a_foreign_pointer, an_inner_pointer]]
}

fn layout() -> Layout {
    Layout::from_size_align(env::var("CASE_SIZE").unwrap().parse().unwrap(), 8).unwrap()
}

/// A cache takes any pointer. The check comes when that goes home, at the latest on `purge`.
fn free(pointer: *mut u8, times: usize) {
    let layout = layout();
    println!("{pointer:p}");
    // SAFETY: none: this is the misuse. The process is meant to end here, and allocates no more.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        (0..times).for_each(|_| CoreHeap.dealloc(pointer, layout));
    }
    coreheap::purge();
}

fn aborts(misuse: fn(), cause: &str) {
    for size in [48, 3000, 20 * KIB, MIB, 40 * MIB] {
        let outcome = Child::new(misuse).same_settings().env("CASE_SIZE", size.to_string()).run();
        assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome}");
        let start = format!("coreheap: {}: ", outcome.stdout.trim());
        let said = outcome.stderr.lines().next().and_then(|line| line.strip_prefix(&start));
        assert!(said.is_some_and(|said| said.contains(cause)), "{outcome}");
    }
}

fn a_double_free() {
    aborts(|| free(Block::new(layout().size()).start(), 2), "double free");
}

fn a_foreign_pointer() {
    // SAFETY: the size is not zero.
    aborts(|| free(unsafe { System.alloc(layout()) }, 1), "invalid pointer");
}

fn an_inner_pointer() {
    aborts(|| free(Block::new(layout().size()).start().wrapping_add(16), 1), "invalid pointer");
}

fn a_double_free_in_a_row_at_once() {
    fn misuse() {
        let layout = layout();
        crate::support::move_to_cpu(0);
        // The first frees of a class take the slow path.
        (0..100).for_each(|_| drop(Block::new(layout.size())));
        let block = std::mem::ManuallyDrop::new(Block::new(layout.size()));
        println!("{:p}", block.start());
        // SAFETY: none: this is the misuse. The process is meant to end before `_exit`.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            (0..2).for_each(|_| CoreHeap.dealloc(block.start(), layout));
            libc::_exit(0);
        }
    }
    aborts(misuse, "double free");
}
