//! A program may lock its memory, or a part of it.

use std::hint::black_box;

use crate::support::block::{build, check_and_free, datum, small_size};
use crate::support::child::{Child, skip_unless};
use crate::support::linux::measure::{Baseline, at_most, peak_rss};
use crate::support::linux::{rival::on_glibc, threads::add_idle_thread};
use crate::support::runner::Case;
use crate::support::setup::DEFAULT;
use crate::support::{KIB, MIB, scaled};

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [
            a_few_locked_pages_keep_no_others::<200, 600, 5>,
            a_few_locked_pages_keep_no_others::<320, 90_000, 12>,
            a_locked_page_in_the_longest_run_keeps_no_shorter_ones,
            locking_all_costs_little_more_than_on_glibc::<40>,
            locking_all_costs_little_more_than_on_glibc::<110>,
            a_small_program_locks_all_without_privileges,
        ],
    ]
}

/// The blocks are freed while they are still locked.
fn a_few_locked_pages_keep_no_others<
    const ALL_MIB: usize,
    const SIZE: usize,
    const LOCKS: usize,
>() {
    add_idle_thread();
    let baseline = Baseline::now();
    let data = build(scaled(ALL_MIB * MIB), |_| SIZE, 0);
    for block in data.iter().step_by(data.len().div_ceil(LOCKS)) {
        // SAFETY: locking changes no contents.
        skip_unless(unsafe { libc::mlock(block.as_ptr().cast(), 1) } == 0, "leave to lock pages");
    }
    check_and_free(data);
    coreheap::purge();
    at_most("RSS", baseline.growth(), scaled(32 * MIB));
}

/// With one thread and no purge, only the frees themselves can give memory back.
fn a_locked_page_in_the_longest_run_keeps_no_shorter_ones() {
    let baseline = Baseline::now();
    let mut data = build(5 * MIB / 2, |_| 5 * MIB / 2, 0);
    data.extend(build(240 * MIB, |_| MIB / 2, 0));
    // SAFETY: locking changes no contents.
    skip_unless(unsafe { libc::mlock(data[0].as_ptr().cast(), 1) } == 0, "leave to lock pages");
    // One block in four stays, so that the free runs stay short.
    data.iter_mut()
        .enumerate()
        .filter(|(at, _)| at % 4 != 1)
        .for_each(|(_, block)| *block = Box::default());
    at_most("RSS", baseline.growth(), (64 + 2 * 68) * MIB);
}

/// This program's code is several MiB long, which is not to count against the limit.
fn unlock_own_code() {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    // SAFETY: unlocking changes no contents.
    assert_eq!(unsafe { libc::munlock(start.cast(), end.addr() - start.addr()) }, 0);
}

/// Prints the peak RSS with so much data, or 0 if the process may not lock that much.
fn print_locked_peak(bytes: usize, size: fn(&mut fastrand::Rng) -> usize) {
    let _earlier = datum(100);
    // SAFETY: locking changes no contents.
    let is_locked = unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE) } == 0;
    unlock_own_code();
    // Under `MCL_FUTURE` an allocation over the limit fails, which only this one survives.
    let fits = is_locked && black_box(&mut Vec::<u8>::new()).try_reserve(bytes).is_ok();
    let _data = fits.then(|| build(bytes, size, 0));
    println!("{}", if fits { peak_rss() } else { 0 });
}

/// What `body` prints on coreheap and on glibc.
fn locked_peaks(body: fn()) -> (usize, usize) {
    let theirs = on_glibc(body);
    skip_unless(theirs != 0, "a higher RLIMIT_MEMLOCK");
    let ours = Child::new(body).output().trim().parse().unwrap();
    assert_ne!(ours, 0, "it could not lock its memory");
    (ours, theirs)
}

fn locking_all_costs_little_more_than_on_glibc<const LIVE_MIB: usize>() {
    let (ours, theirs) = locked_peaks(|| print_locked_peak(LIVE_MIB * MIB, small_size));
    at_most("peak", ours, theirs + theirs / 4);
}

fn a_small_program_locks_all_without_privileges() {
    locked_peaks(|| {
        const NOBODY: libc::uid_t = 65534;
        let usual = libc::rlimit { rlim_cur: 8 << 20, rlim_max: 8 << 20 };
        // SAFETY: the pointer is to a limit. Where a call fails, the process has no more to give up.
        unsafe {
            libc::setrlimit(libc::RLIMIT_MEMLOCK, &usual);
            libc::setuid(NOBODY);
        }
        print_locked_peak(256 * KIB, small_size);
    });
}
