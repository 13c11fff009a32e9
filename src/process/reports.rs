//! The reports that `COREHEAP_STATS` and `COREHEAP_PROFILE` ask for, and which process writes them.

use super::HEAP;
#[cfg(all(target_os = "linux", not(plain_posix)))]
use super::reporter;
use super::statistics::with_stats;
#[cfg(all(feature = "profile-core", target_os = "linux"))]
use crate::profile::{self, files};
use crate::settings::{Config, Size, environment};
use crate::stats::Bytes;
use crate::sync::Relaxed;
use crate::sys::{exit, message};

/// The id of the process that must write the reports, or 0. Written by set-up, and in the child of
/// a `fork`.
static OWNER: Relaxed<u32> = Relaxed::zero();

pub(super) fn arrange(asked: &Config) {
    #[cfg(all(feature = "profile-core", target_os = "linux"))]
    environment::sample_interval().inspect(|&bytes| profile::set_sample_interval(bytes));
    let mut has_reports = asked.stats;
    environment::with_profile_file(|_name| {
        #[cfg(all(feature = "profile-core", target_os = "linux"))]
        files::arrange(_name);
        has_reports = true;
    });
    if has_reports {
        OWNER.set(exit::process_id());
        exit::keep_stderr();
        exit::call_at_exit(at_exit);
    }
    #[cfg(all(target_os = "linux", not(plain_posix)))]
    reporter::arrange(has_reports, || now("is running"));
}

/// For the child of a `fork`, once the heap's locks are free. It reports only if its profiles have
/// a name of their own. Otherwise it would overwrite its parent's, with its parent's figures.
pub(super) fn after_fork() {
    // A daemon must not hold on to the stderr that it was started with.
    exit::let_go_of_stderr();
    #[cfg(all(target_os = "linux", not(plain_posix)))]
    reporter::forget();
    #[cfg(all(feature = "profile-core", target_os = "linux"))]
    if OWNER.get() != 0 && files::continue_in_child() {
        OWNER.set(exit::process_id());
        reporter::start_again();
    }
}

/// For the end of a slow path that allocates. A Rust program is likely to abort right after a
/// refusal, and then has no exit to report at. The caller holds no lock.
#[inline]
pub(super) fn if_first_refusal() {
    static IS_REPORTED: Relaxed<bool> = Relaxed::zero();
    #[cold]
    fn report() {
        message::report(format_args!(
            "the hard limit of {} has refused a request, with {} committed",
            Size(Some(HEAP.settings.hard_limit())),
            Bytes(HEAP.committed() as u64),
        ));
        now("at its hard limit");
    }
    if HEAP.refused() != 0 && !IS_REPORTED.get() && !IS_REPORTED.replace(true) {
        report();
    }
}

/// Reports on a process that goes on running. It takes nothing from the heap.
fn now(when: &str) {
    if OWNER.get() != 0 && OWNER.get() == exit::process_id() {
        print_stats(when);
        #[cfg(all(feature = "profile-core", target_os = "linux"))]
        files::write_next();
    }
}

extern "C" fn at_exit() {
    // Compare before writing: the child of a `vfork` shares this memory with its parent.
    if OWNER.get() != exit::process_id() {
        return;
    }
    OWNER.set(0);
    exit::restore_stderr();
    // Print the statistics first, because looking up symbols for the profile takes much memory.
    print_stats("at exit");
    #[cfg(all(feature = "profile-core", target_os = "linux"))]
    files::write_last();
}

fn print_stats(when: &str) {
    let (id, settings) = (exit::process_id(), super::settings());
    if HEAP.settings.asked().is_some_and(|asked| asked.stats) {
        with_stats(|stats| {
            message::report(format_args!("process {id} {when}\n{settings}\n\n{stats}"))
        });
    }
}
