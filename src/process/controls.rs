//! The functions with which a program reads and changes the settings while it runs.

use core::time::Duration;

use super::container::{self, come_under_limit};
use super::{allocating, heap};
use crate::settings::{Settings, Switch};

pub(crate) fn settings() -> Settings {
    let heap = heap();
    container::follow();
    heap.settings.get()
}

pub(crate) fn set_limit(limit: Option<usize>) {
    heap().settings.set_limit(limit);
    come_under_limit();
}

pub(crate) fn set_hard_limit(limit: Option<usize>) {
    heap().settings.set_hard_limit(limit);
    come_under_limit();
}

pub(crate) fn set_decay(decay: Option<Duration>) {
    heap().settings.set_decay(decay.into());
    start_thread_if_wanted();
}

pub(crate) fn set_background(background: Switch) {
    heap().settings.set_background(background);
    start_thread_if_wanted();
}

/// Starts the background thread if the new settings call for one, since an idle program makes no
/// allocation that would. A thread that is no longer wanted exits by itself.
fn start_thread_if_wanted() {
    allocating(|heap| heap.consider_thread(0));
}
