//! The program cannot tell that the purging thread is there.

use std::time::{Duration, Instant};
use std::{fs, mem, thread};

use crate::support::MIB;
use crate::support::block::Block;
use crate::support::child::skip_unless;
use crate::support::linux::cpus;
use crate::support::linux::measure::{Baseline, at_most, thread_count, wait_until};
use crate::support::linux::threads::add_idle_thread;
use crate::support::runner::Case;
use crate::support::setup::DEFAULT;

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [
            it_ends_when_the_program_is_alone_and_comes_back,
            it_has_the_processs_cpus_and_an_ordinary_priority,
            it_ends_when_the_program_drops_its_capabilities,
            it_ends_when_the_program_leaves_a_namespace,
            a_thread_with_other_privileges_does_not_start_it,
        ],
        [DEFAULT.with("quick_decay", &[("COREHEAP_DECAY", "20ms")])] => [it_takes_no_descriptor],
    ]
}

/// Allocates until there is one thread more than the program's own.
fn bring_it_about(own_threads: usize) {
    let mut blocks = Vec::new();
    wait_until(|| {
        assert!(blocks.len() < 2000, "no thread has started");
        blocks.extend((0..12).map(|_| Block::filled(MIB, 1)));
        thread_count() == own_threads + 1
    });
}

fn field(task: &str, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{task}/status")).unwrap_or_default();
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

/// Waits until the thread has its name.
fn its_id() -> String {
    let mut ours = None;
    wait_until(|| {
        let tasks = fs::read_dir("/proc/self/task").unwrap();
        ours = tasks
            .map(|task| task.unwrap().file_name().into_string().unwrap())
            .find(|id| field(id, "Name:").is_some_and(|name| name == "coreheap-purge"));
        ours.is_some()
    });
    ours.unwrap()
}

fn drop_capabilities() {
    let has_any = field("thread-self", "CapEff:").unwrap().contains(|digit| digit != '0');
    skip_unless(has_any, "capabilities");
    let (header, none) = ([0x2008_0522u32, 0], [0u32; 6]);
    // SAFETY: both are laid out as version 3 of the call has them.
    assert_eq!(unsafe { libc::syscall(libc::SYS_capset, &header, &none) }, 0);
}

fn leave_namespace() {
    // SAFETY: no preconditions.
    skip_unless(unsafe { libc::unshare(libc::CLONE_NEWUTS) } == 0, "the right to make a namespace");
}

/// After `give_up`, the thread ends and one takes its place for which `state` is the main thread's.
fn is_replaced_after(give_up: fn(), state: fn(&str) -> String) {
    add_idle_thread();
    bring_it_about(2);
    let first = its_id();
    give_up();
    assert_ne!(state(&first), state("self"));
    // It takes at most 2 s of sleep. The rest is for a busy machine.
    assert!(wait_until(|| field(&first, "Name:").is_none()) < Duration::from_secs(5));
    bring_it_about(2);
    assert_eq!(state(&its_id()), state("self"));
}

fn it_ends_when_the_program_drops_its_capabilities() {
    is_replaced_after(drop_capabilities, |task| field(task, "CapPrm:").unwrap_or_default());
}

fn it_ends_when_the_program_leaves_a_namespace() {
    is_replaced_after(leave_namespace, |task| {
        format!("{:?}", fs::read_link(format!("/proc/{task}/ns/uts")).ok())
    });
}

fn a_thread_with_other_privileges_does_not_start_it() {
    let worker = || {
        leave_namespace();
        let blocks: Vec<_> = (0..40).map(|_| Block::new(MIB)).collect();
        assert_eq!(thread_count(), 2);
        drop(blocks);
    };
    thread::spawn(worker).join().unwrap();
}

fn it_ends_when_the_program_is_alone_and_comes_back() {
    let baseline = Baseline::now();
    for _ in 0..2 {
        thread::spawn(|| bring_it_about(2)).join().unwrap();
        // It takes at most 1.5 s of sleep. The rest is for a busy machine.
        assert!(wait_until(|| thread_count() == 1) < Duration::from_secs(4));
        at_most("what it left behind", baseline.growth(), 2 * MIB);
    }
}

fn it_has_the_processs_cpus_and_an_ordinary_priority() {
    // SAFETY: no preconditions.
    let nice_of = |id: libc::pid_t| unsafe { libc::getpriority(libc::PRIO_PROCESS as _, id as _) };
    let (allowed, nice) = (field("self", "Cpus_allowed:").unwrap(), nice_of(0));
    let starter = move || {
        cpus::move_to(1);
        // SAFETY: the parameters are plain integers.
        let is_real_time = unsafe {
            let mut parameters: libc::sched_param = mem::zeroed();
            parameters.sched_priority = 1;
            libc::setpriority(libc::PRIO_PROCESS as _, 0, nice - 1);
            libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &parameters) == 0
        };
        skip_unless(is_real_time, "real-time scheduling");
        bring_it_about(2);
        let ours = its_id();
        let id: libc::pid_t = ours.parse().unwrap();
        assert_eq!(field(&ours, "Cpus_allowed:"), Some(allowed));
        // SAFETY: no preconditions.
        let policy = unsafe { libc::syscall(libc::SYS_sched_getscheduler, id) };
        assert_eq!(policy, libc::SCHED_OTHER.into());
        wait_until(|| nice_of(id) == nice);
        assert_eq!(nice_of(id), nice);
    };
    thread::spawn(starter).join().unwrap();
}

fn it_takes_no_descriptor() {
    add_idle_thread();
    bring_it_about(2);
    // SAFETY: only descriptors that were made here are closed.
    let lowest_free = || unsafe {
        let copy = libc::dup(libc::STDERR_FILENO);
        assert_eq!(libc::close(copy), 0);
        copy
    };
    let (expected, began) = (lowest_free(), Instant::now());
    while began.elapsed() < Duration::from_millis(1500) {
        // Free memory keeps the thread at work.
        drop(Block::new(MIB));
        (0..100).for_each(|_| assert_eq!(lowest_free(), expected));
    }
    assert_eq!(thread_count(), 3);
}
