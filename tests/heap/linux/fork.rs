//! `fork` is safe at any moment, and the child has a whole heap.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use crate::memory::goes_back;
use crate::support::block::{build, check_and_free, datum, mixed_size, small_size};
use crate::support::churn::Exchange;
use crate::support::linux::fake;
use crate::support::linux::measure::{thread_count, wait_until};
use crate::support::linux::threads::{add_idle_thread, wave};
use crate::support::runner::Case;
use crate::support::setup::{DEFAULT, MATRIX};
use crate::support::{KIB, MIB, on_threads, scaled};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [two_thousand_times_under_load, a_child_gives_memory_back, a_handler_may_wait_for_a_thread_that_allocates],
        MATRIX => [from_two_threads_under_load, from_a_signal_handler_with_one_thread],
        [DEFAULT.with("thp_off", &[("COREHEAP_THP", "off")]), DEFAULT] => [a_child_keeps_its_huge_pages],
    ]
}

/// Runs `work` in a child, and waits for it to succeed.
fn in_a_child(work: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child takes no lock but the heap's and libc's, and `status` is writable.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            // A child that hangs must not outlive the case.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            work();
            libc::_exit(0);
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "the child's wait status");
}

/// The signal lands anywhere in the heap's code. Each child returns from the handler too, and so
/// finishes the call that was interrupted.
fn from_a_signal_handler_with_one_thread() {
    static FORKS: AtomicUsize = AtomicUsize::new(0);
    static IS_CHILD: AtomicBool = AtomicBool::new(false);
    extern "C" fn fork_and_wait(_: i32) {
        let mut status = 0;
        // SAFETY: these calls are safe in a signal handler, and `status` is writable.
        unsafe {
            match libc::fork() {
                0 => IS_CHILD.store(true, Relaxed),
                child if libc::waitpid(child, &mut status, 0) == child && status == 0 => {}
                _ => libc::abort(),
            }
        }
        FORKS.fetch_add(1, Relaxed);
    }

    // SAFETY: the name is a C string.
    let flag = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__libc_single_threaded".as_ptr()) };
    // With a shared glibc the tiny heap relies on that flag, which came with 2.32.
    let tiny_calls = if flag.is_null() && fake::IS_AVAILABLE { 0 } else { 20 };
    let (mut random, tiny) = (fastrand::Rng::with_seed(1), coreheap::TinyHeap::new());
    let mut data = build(MIB, mixed_size, 0);
    let mut replace = |random: &mut fastrand::Rng| {
        let (index, new) = (random.usize(..data.len()), datum(random.usize(8..20 * KIB)));
        check_and_free([std::mem::replace(&mut data[index], new)]);
        let layout = Layout::new::<[u8; 100]>();
        // SAFETY: the layout is not empty, and the block is freed once.
        (0..tiny_calls).for_each(|_| unsafe { tiny.dealloc(tiny.alloc(layout), layout) });
    };
    // SAFETY: the handler is safe to run at any point, and the timer's values are plain integers.
    unsafe {
        libc::signal(libc::SIGALRM, fork_and_wait as *const () as libc::sighandler_t);
        for forks in 0..scaled(300) {
            let mut timer: libc::itimerval = std::mem::zeroed();
            timer.it_value.tv_usec = random.u8(20..).into();
            libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &raw const timer, 0usize);
            while FORKS.load(Relaxed) == forks {
                replace(&mut random);
            }
            if IS_CHILD.load(Relaxed) {
                (0..50).for_each(|_| replace(&mut random));
                libc::_exit(0);
            }
        }
    }
}

fn allocate() {
    check_and_free([8, 700, 20 * KIB, 300 * KIB].map(datum));
}

static HANDLERS_ALLOCATE: AtomicBool = AtomicBool::new(false);

extern "C" fn install_handlers() {
    extern "C" fn handler() {
        if HANDLERS_ALLOCATE.load(Relaxed) {
            allocate();
        }
    }
    // SAFETY: the handler is a safe function.
    unsafe { libc::pthread_atfork(Some(handler), Some(handler), Some(handler)) };
}

/// Handlers that are older than the heap's run while it holds its locks.
#[used]
#[unsafe(link_section = ".init_array.00100")]
static BEFORE_THE_HEAP: extern "C" fn() = install_handlers;

/// What a library's fork handlers hold, and its threads too while they allocate.
static LIBRARY_IS_BUSY: AtomicBool = AtomicBool::new(false);

extern "C" fn enter_library() {
    while LIBRARY_IS_BUSY.swap(true, Acquire) {
        std::thread::yield_now();
    }
}

extern "C" fn leave_library() {
    LIBRARY_IS_BUSY.store(false, Release);
}

/// An ordinary constructor, which runs before the first allocation.
#[used]
#[unsafe(link_section = ".init_array.00200")]
static LIBRARY: extern "C" fn() = {
    extern "C" fn start() {
        // SAFETY: the handlers are safe functions.
        unsafe {
            libc::pthread_atfork(Some(enter_library), Some(leave_library), Some(leave_library))
        };
    }
    start
};

fn a_handler_may_wait_for_a_thread_that_allocates() {
    let is_over = AtomicBool::new(false);
    on_threads(2, |index| {
        if index == 0 {
            (0..300).for_each(|_| in_a_child(allocate));
            is_over.store(true, Relaxed);
        }
        while !is_over.load(Relaxed) {
            enter_library();
            (0..20).for_each(|_| allocate());
            leave_library();
            std::thread::sleep(Duration::from_micros(10));
        }
    });
}

fn under_load(forkers: usize, forks: usize) {
    install_handlers();
    HANDLERS_ALLOCATE.store(true, Relaxed);
    let (exchange, is_over) = (Exchange::new(), AtomicBool::new(false));
    let fork_repeatedly = |_| {
        for number in 0..forks {
            let mut inherited = build(16 * KIB, mixed_size, number);
            in_a_child(|| {
                check_and_free(inherited.drain(..));
                check_and_free(build(64 * KIB, small_size, number));
                if number % 8 == 0 {
                    // It takes every lock.
                    coreheap::purge();
                    wave::<2>(allocate);
                }
            });
            check_and_free(inherited);
        }
    };
    let churn = |index: usize| {
        for round in (0..).take_while(|_| !is_over.load(Relaxed)) {
            exchange.churn(round * 8 + index, 400, |random| mixed_size(random).min(32 * KIB));
            // Threads that never rest would leave the children little of a small machine.
            std::thread::sleep(Duration::from_millis(2));
        }
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|index| _ = scope.spawn(move || churn(index)));
        // The main thread joins them. A child would give any other joiner's stack to a new thread,
        // and glibc would then take the forker's joining that thread for a deadlock.
        on_threads(forkers, fork_repeatedly);
        is_over.store(true, Relaxed);
    });
}

fn two_thousand_times_under_load() {
    under_load(1, scaled(2000));
}

fn from_two_threads_under_load() {
    under_load(2, scaled(24));
}

fn a_child_gives_memory_back() {
    add_idle_thread();
    let enough_for_a_purging_thread = build(32 * MIB, small_size, 0);
    wait_until(|| thread_count() == 3);
    assert_eq!(thread_count(), 3);
    // The limit is for a heap with nothing else in use.
    drop(enough_for_a_purging_thread);
    coreheap::purge();
    in_a_child(|| {
        goes_back::in_one_thread_freed_in_order();
        goes_back::when_threads_go_idle();
    });
}

fn a_child_keeps_its_huge_pages() {
    // SAFETY: it only asks.
    let setting =
        || unsafe { libc::prctl(libc::PR_GET_THP_DISABLE, 0usize, 0usize, 0usize, 0usize) };
    crate::support::child::skip_unless(setting() >= 0, "PR_GET_THP_DISABLE");
    check_and_free(build(16 * MIB, mixed_size, 0));
    coreheap::purge();
    // The runner is on this heap too, so a setting from before the heap cannot be had.
    in_a_child(|| assert_eq!(setting(), 0));
}
