//! The heap works from before `main` to after it, and never keeps a process alive.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use crate::support::block::{Block, build, check_and_free, datum, mixed_size};
use crate::support::child::Child;
use crate::support::linux::measure::{Baseline, at_most, thread_count};
use crate::support::linux::threads::{BareThread, add_idle_thread, wave};
use crate::support::linux::variable;
use crate::support::runner::Case;
use crate::support::setup::{DEFAULT, MATRIX, NO_CACHE, PORTABLE};
use crate::support::{KIB, MIB, scaled};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [in_the_destructors_of_100_000_threads, big_stacks_are_joined_after_a_spike],
        [DEFAULT] => [exit_handlers_run_on_the_purging_thread_as_on_any_other],
        MATRIX => [in_destructors, before_and_after_main],
        [DEFAULT, PORTABLE, NO_CACHE] => [the_process_ends_with_its_last_thread],
    ]
}

fn allocate() {
    check_and_free([8, 700, 5000].map(datum));
}

/// Threads whose first call to the heap comes as they end.
fn end_threads(threads: usize) {
    static KEY: AtomicU32 = AtomicU32::new(0);
    static DESTROYED: AtomicUsize = AtomicUsize::new(0);
    struct Local;
    impl Drop for Local {
        fn drop(&mut self) {
            allocate();
        }
    }
    thread_local!(static LOCAL: Local = const { Local });

    /// libc makes up to four rounds of destructors, for as long as they set values again.
    extern "C" fn destroy(rounds: *mut c_void) {
        allocate();
        DESTROYED.fetch_add(1, Relaxed);
        set(rounds.addr() - 1);
    }
    fn set(rounds: usize) {
        // SAFETY: the key exists, and its value is only a number.
        unsafe { libc::pthread_setspecific(KEY.load(Relaxed), ptr::without_provenance(rounds)) };
    }

    // SAFETY: the key is writable, and no other thread reads it yet.
    assert_eq!(unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(destroy)) }, 0);
    for _ in 0..threads / 20 {
        wave::<10>(|| set(4));
        wave::<10>(|| LOCAL.with(|_| set(4)));
    }
    assert_eq!(DESTROYED.swap(0, Relaxed), 4 * threads);
}

fn in_destructors() {
    end_threads(200);
}

fn in_the_destructors_of_100_000_threads() {
    end_threads(20);
    let baseline = Baseline::now();
    end_threads(scaled(100_000));
    at_most("growth", baseline.growth(), MIB);
}

fn outside_main(word: &str) {
    if variable(c"CASE_OUTSIDE_MAIN").is_some() {
        // Before `main` these are the heap's first calls, and they race to set it up.
        wave::<4>(allocate);
        check_and_free(build(MIB, mixed_size, 0));
        coreheap::purge();
        println!("{word} {}", coreheap::heap_count());
    }
}

extern "C" fn construct() {
    outside_main("before");
}

extern "C" fn destruct() {
    outside_main("after");
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = construct;
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destruct;

fn before_and_after_main() {
    fn main() {
        extern "C" fn at_exit() {
            outside_main("exit");
        }
        // SAFETY: the handler is a safe function.
        unsafe { libc::atexit(at_exit) };
    }
    let output = Child::new(main).same_settings().env("CASE_OUTSIDE_MAIN", "1").output();
    let arenas = coreheap::heap_count();
    assert_eq!(output, format!("before {arenas}\nexit {arenas}\nafter {arenas}\n"));
}

fn spike() {
    check_and_free(build(scaled(64 * MIB), mixed_size, 0));
}

/// libc frees a stack's records under its own lock, once it has more stacks than it keeps.
fn big_stacks_are_joined_after_a_spike() {
    add_idle_thread();
    for _ in 0..4 {
        spike();
        let start = |_| BareThread::start(16 * MIB, || drop(Block::filled(300 * KIB, 1)));
        (0..64).map(start).collect::<Vec<_>>().into_iter().for_each(BareThread::join);
    }
}

fn the_process_ends_with_its_last_thread() {
    fn main() {
        let (sender, has_spiked) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            spike();
            sender.send(()).unwrap();
            let has_main_ended =
                || std::fs::read_to_string("/proc/self/stat").unwrap().contains(") Z ");
            crate::support::linux::measure::wait_until(has_main_ended);
            assert!(has_main_ended());
            spike();
            println!("the last thread ends");
        });
        has_spiked.recv().unwrap();
        assert_eq!(thread_count(), 3, "there should be a purging thread");
        // glibc's `pthread_exit` unwinds, which Rust's `main` forbids. This ends the thread as that
        // does, and the process then lasts until the kernel has no thread of it left.
        // SAFETY: nothing borrows from this thread.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
    assert_eq!(Child::new(main).same_settings().output(), "the last thread ends\n");
}

/// The purging thread is the last to end, so libc has it call `exit`.
fn exit_handlers_run_on_the_purging_thread_as_on_any_other() {
    /// The size of this thread's stack, and whether it blocks `SIGTERM`.
    fn surroundings() -> (usize, bool) {
        let (mut attributes, mut mask, mut size) =
            (MaybeUninit::uninit(), MaybeUninit::zeroed(), 0);
        // SAFETY: libc fills each value before it is read.
        unsafe {
            assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()), 0);
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut size);
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), mask.as_mut_ptr());
            (size, libc::sigismember(mask.as_ptr(), libc::SIGTERM) == 1)
        }
    }
    extern "C" fn show() {
        println!("{:?}", surroundings());
    }
    extern "C" fn work(_: *mut c_void) -> *mut c_void {
        spike();
        assert_eq!(thread_count(), 3, "there should be a purging thread");
        show();
        ptr::null_mut()
    }
    fn main() {
        let mut worker = MaybeUninit::uninit();
        // SAFETY: the handler is a safe function, and the thread is joinable.
        unsafe {
            libc::atexit(show);
            libc::pthread_create(worker.as_mut_ptr(), ptr::null(), work, ptr::null_mut());
            libc::pthread_join(worker.assume_init(), ptr::null_mut());
        }
    }
    /// In the child of a `fork`, the thread that forked is the main one, and can end by returning.
    fn from_a_thread() {
        let fork_and_return = || {
            // SAFETY: the other thread only waits, and `status` is writable.
            unsafe {
                let (child, mut status) = (libc::fork(), 0);
                if child == 0 {
                    return main();
                }
                assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
            }
        };
        BareThread::start(MIB, fork_and_return).join();
    }
    let output = Child::new(from_a_thread).output();
    let (on_the_worker, at_exit) = output.trim().split_once('\n').expect(&output);
    assert_eq!(on_the_worker, at_exit);
}
