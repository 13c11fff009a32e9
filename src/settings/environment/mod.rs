//! Finding out what was asked for: the value of `configure!`, and over it the environment.

pub(crate) mod linked;
mod names;
pub(crate) mod parse;
mod profile;
#[cfg(all(target_os = "linux", not(plain_posix)))]
mod schedule;
mod variable;

use core::ffi::CStr;

#[cfg(all(feature = "profile-core", target_os = "linux"))]
pub(crate) use profile::sample_interval;
pub(crate) use profile::with_profile_file;
#[cfg(all(target_os = "linux", not(plain_posix)))]
pub(crate) use schedule::Schedule;
pub(crate) use variable::Complaints;

use super::limit::Limit;
use super::values::Time;
use super::{Config, Decay, Size, Switch};
use crate::sys::cpu;

/// The program's defaults, with the environment over them.
pub(crate) fn read(complaints: Complaints) -> Config {
    if complaints == Complaints::Print {
        names::warn_of_unknown();
    }
    let defaults = linked::config();
    let heap_count = heap_count(complaints, &defaults).or(defaults.heap_count);
    let cache = complaints.read(
        c"COREHEAP_CACHE",
        "a size such as 512K or 2MiB, or 0",
        &Size(Some(defaults.cache)),
        parse::bytes,
    );
    let decay = complaints.read(
        c"COREHEAP_DECAY",
        "a time such as 250ms or 5s, 0, or never",
        &Time(defaults.decay),
        parse::decay,
    );
    Config {
        heap_count,
        cache: cache.unwrap_or(defaults.cache),
        decay: decay.map_or(defaults.decay, Decay::into),
        background: complaints.switch(c"COREHEAP_BACKGROUND", defaults.background),
        huge_pages: complaints.switch(c"COREHEAP_THP", defaults.huge_pages),
        rseq: complaints.switch(c"COREHEAP_RSEQ", defaults.rseq),
        bypass: complaints.switch(c"COREHEAP_BYPASS", defaults.bypass),
        limit: limit(complaints, c"COREHEAP_LIMIT", defaults.limit),
        hard_limit: limit(complaints, c"COREHEAP_HARD_LIMIT", defaults.hard_limit),
        stats: complaints.read(c"COREHEAP_STATS", "on or off", &Switch::Off, parse::switch)
            == Some(Switch::On),
    }
}

/// `HEAP_COUNT`. A number that is out of range gives the nearest that is not.
fn heap_count(complaints: Complaints, defaults: &Config) -> Option<usize> {
    variable::with_value(c"HEAP_COUNT", |value| {
        let asked = parse::count(value.text());
        let count = asked.map(|count| count.clamp(1, Config::MOST_HEAPS));
        if count.is_none() || count != asked {
            let used = count.unwrap_or_else(|| defaults.arenas_for(cpu::possible()));
            complaints.complain(value, "a whole number from 1 to 128", &used);
        }
        count
    })?
}

fn limit(complaints: Complaints, name: &CStr, default: Limit) -> Limit {
    const ACCEPTED: &str = "a size of at least 1M such as 512M, a share such as 80%, or off";
    let parse = |text: &str| match parse::bytes(text) {
        Some(0) => Some(Limit::exactly(usize::MAX)),
        Some(bytes) => (bytes >= Config::LEAST_LIMIT).then_some(Limit::exactly(bytes)),
        None if parse::means_unlimited(text) => Some(Limit::exactly(usize::MAX)),
        None => parse::share(text).map(|share| Limit { share: Some(share), ..default }),
    };
    let size = Size(default.bytes.filter(|&bytes| bytes != usize::MAX));
    let used: &dyn core::fmt::Display =
        if default.bytes.is_some() { &size } else { &"the default" };
    complaints.read(name, ACCEPTED, used, parse).unwrap_or(default)
}
