//! The background thread, also called the purging thread. It gives decayed memory back while the
//! program is idle.
//!
//! A process may rely on having one thread: to call `unshare`, to drop privileges, or to `fork`
//! freely. So unless the user asks for it, this thread exists only while the program has several.
//! And it exists only while it has the main thread's privileges, so that it never keeps any that
//! the program has given up.

use super::{HEAP, dismissal};
use crate::settings::Switch;
use crate::sync::{FORK_PASS, Relaxed};
use crate::sys::thread;

/// How long the thread sleeps with nothing to return. It never sleeps longer, so that it soon
/// notices when it should end.
const LONGEST_SLEEP_MS: u32 = 1000;
/// How long the program must have had only one thread before this one exits. A shorter gap may lie
/// between two batches of workers, and the next batch would have to fault the memory in again.
const ALONE_MS: u32 = 500;

/// Whether the thread exists or is being started. It guards no data.
static IS_CLAIMED: Relaxed<bool> = Relaxed::zero();

/// Starts the thread if the process may have one. The caller holds no lock.
#[cold]
pub(super) fn start() {
    // Where threads cannot be counted, ours could not tell when to end.
    let is_wanted = match HEAP.settings.background() {
        Switch::Off => false,
        Switch::On => thread::other_threads().is_some(),
        Switch::Auto => {
            !thread::has_always_been_alone()
                && thread::other_threads().is_some_and(|others| others.count != 0)
        }
    };
    let is_allowed = || !FORK_PASS.is_mine() && thread::may_spawn() && thread::is_like_main();
    if !is_wanted || dismissal::is_under_way() || !is_allowed() || IS_CLAIMED.replace(true) {
        return;
    }
    HEAP.set_has_background_thread(true);
    dismissal::note_start();
    if !thread::spawn(run) {
        forget();
    }
}

/// Notes that there is no purging thread.
pub(super) fn forget() {
    HEAP.set_has_background_thread(false);
    dismissal::forget_start();
    IS_CLAIMED.set(false);
}

fn run() {
    dismissal::note_thread();
    let is_in_the_way = tick_while_needed() == Some(InTheWay);
    if is_in_the_way {
        // The program may be blocked, and then nothing else would return its free memory.
        thread::without_being_killed(|| HEAP.purge());
    }
    forget();
    if is_in_the_way {
        // The next thread to allocate starts another if it may, with its own privileges.
        HEAP.consider_thread(0);
    }
}

/// The program goes on, and would notice this thread.
#[derive(PartialEq)]
struct InTheWay;

/// Runs decay until the thread should exit. Returns `None` if a setting has turned it off, or if it
/// would otherwise keep the process alive.
fn tick_while_needed() -> Option<InTheWay> {
    let (mut has_work, mut since_tick_ms, mut since_check_ms) = (true, 0, 0);
    // For how long every check has found that the program has only one thread.
    let mut alone_ms: Option<u32> = None;
    loop {
        let period_ms = HEAP.epoch_ms()?.max(if has_work { 0 } else { LONGEST_SLEEP_MS });
        let next_look_ms = alone_ms.map_or(LONGEST_SLEEP_MS, |ms| ALONE_MS - ms);
        let sleep_ms = period_ms.saturating_sub(since_tick_ms).min(next_look_ms);
        dismissal::sleep_ms(sleep_ms);
        if dismissal::is_under_way() {
            return Some(InTheWay);
        }

        let (others, background) = (thread::other_threads()?, HEAP.settings.background());
        // After the main thread has ended, the others may all be purging threads of other copies of
        // this crate, each waiting to be the last.
        let is_last = others.count == 0 || others.main_has_ended && !has_work;
        if is_last || background == Switch::Off || HEAP.epoch_ms().is_none() {
            return None;
        }
        alone_ms = (others.count == 1 && background == Switch::Auto)
            .then(|| alone_ms.map_or(0, |ms| ms + sleep_ms));
        if alone_ms >= Some(ALONE_MS) {
            return Some(InTheWay);
        }

        since_check_ms += sleep_ms;
        if since_check_ms >= LONGEST_SLEEP_MS {
            since_check_ms = 0;
            if !thread::is_like_main() {
                return Some(InTheWay);
            }
        }

        since_tick_ms += sleep_ms;
        if since_tick_ms >= period_ms {
            (has_work, since_tick_ms) = (thread::without_being_killed(|| HEAP.tick()), 0);
        }
    }
}
