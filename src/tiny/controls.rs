//! The tiny heap has no settings. The setters change nothing, and `settings` shows that.

use core::time::Duration;

use crate::settings::{Settings, Switch};

pub(crate) fn settings() -> Settings {
    Settings::ONE_HEAP
}

pub(crate) fn set_limit(_limit: Option<usize>) {}

pub(crate) fn set_hard_limit(_limit: Option<usize>) {}

pub(crate) fn set_decay(_decay: Option<Duration>) {}

pub(crate) fn set_background(_background: Switch) {}
