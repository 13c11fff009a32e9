//! When a running process reports: on an interval, on a signal, or both.

use core::ffi::CStr;

use super::{Complaints, Decay, Switch, parse, variable};
use crate::sys::signal::Signal;

#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub(crate) interval_ms: Option<u32>,
    /// The signal that triggers a report. Its handler is already installed.
    pub(crate) signal: Option<Signal>,
}

impl Schedule {
    /// `None` if the process reports only at exit, or has nothing to report.
    pub(crate) fn from_environment(has_reports: bool) -> Option<Self> {
        let interval_ms =
            read(c"COREHEAP_PROFILE_INTERVAL", has_reports, |text| match parse::decay(text) {
                Some(Decay::AfterMs(ms @ 10..)) => Ok(ms),
                _ => Err("a time of at least 10ms, such as 30s or 5m"),
            });
        let signal = read(c"COREHEAP_PROFILE_SIGNAL", has_reports, |text| {
            let signal =
                Signal::named(text).ok_or("USR1, USR2, HUP, PROF, URG, WINCH or RTMIN+n")?;
            signal.catch().then_some(signal).ok_or("free: the process has a handler for it")
        });
        (interval_ms.is_some() || signal.is_some()).then_some(Self { interval_ms, signal })
    }
}

/// Reads one variable. For a bad value, `parse` returns a description of what was expected.
fn read<T>(
    name: &CStr,
    has_reports: bool,
    parse: impl FnOnce(&str) -> Result<T, &'static str>,
) -> Option<T> {
    variable::with_value(name, |value| {
        let parsed = match parse::switch(value.text()) {
            Some(Switch::Off) => return None,
            _ if has_reports => parse(value.text()),
            _ => Err("of use without COREHEAP_PROFILE or COREHEAP_STATS"),
        };
        parsed.inspect_err(|accepted| Complaints::Print.complain(value, accepted, &"none")).ok()
    })?
}
