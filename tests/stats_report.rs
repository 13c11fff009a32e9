//! The statistics can be printed from anywhere, and `COREHEAP_STATS` prints them once at exit.
#![cfg(all(target_os = "linux", not(feature = "tiny")))]

mod stats_support;

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::io::Write;
use std::thread;

use coreheap::CoreHeap;
use stats_support::in_child;

struct Counting;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { CoreHeap.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { CoreHeap.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOC: Counting = Counting;

fn reports(stderr: &str) -> usize {
    stderr.matches(" at exit\n").count()
}

#[test]
fn the_table_needs_no_allocation_and_little_stack() {
    in_child(&[("HEAP_COUNT", "128")], || {
        let mut text = Vec::with_capacity(1 << 16);
        let print = move || {
            let before = ALLOCATIONS.get();
            write!(text, "{}", coreheap::stats()).unwrap();
            assert_eq!(ALLOCATIONS.get(), before);
            assert!(text.starts_with(b"allocated"));
        };
        thread::Builder::new().stack_size(16 << 10).spawn(print).unwrap().join().unwrap();
    });
}

#[test]
fn the_report_has_the_settings_and_the_table() {
    for on in ["on", " ON\r", "1", "True", "yes"] {
        let variables = [("COREHEAP_STATS", on), ("HEAP_COUNT", "3"), ("COREHEAP_CACHE", "1.5m")];
        let stderr = in_child(&variables, || _ = std::hint::black_box(vec![0u8; 100 << 20].leak()));
        assert_eq!(reports(&stderr), 1, "{stderr}");
        assert!(
            stderr.contains("HEAP_COUNT=3 COREHEAP_CACHE=1536KiB COREHEAP_DECAY=1s\n"),
            "{stderr}"
        );
        assert!(stderr.contains("\nallocated        100."), "{stderr}");
    }
}

#[test]
fn nothing_is_printed_unless_asked_for() {
    for off in ["", "off", "0", "No"] {
        assert_eq!(in_child(&[("COREHEAP_STATS", off)], || ()), "");
    }
    assert_eq!(
        in_child(&[("COREHEAP_STATS", "json")], || ()),
        "coreheap: COREHEAP_STATS=\"json\" is not on or off; using off\n"
    );
}

#[test]
fn a_fork_child_does_not_repeat_the_report() {
    // SAFETY: the child only exits.
    let stderr = in_child(&[("COREHEAP_STATS", "on")], || unsafe {
        match libc::fork() {
            0 => libc::exit(0),
            child => assert_eq!(libc::waitpid(child, &mut 0, 0), child),
        }
    });
    assert_eq!(reports(&stderr), 1, "{stderr}");
}

#[test]
fn a_program_that_closes_stderr_still_reports() {
    // SAFETY: nothing uses the descriptor afterwards.
    let stderr = in_child(&[("COREHEAP_STATS", "on")], || _ = unsafe { libc::close(2) });
    assert_eq!(reports(&stderr), 1, "{stderr}");
}
