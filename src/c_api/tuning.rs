//! `mallopt` and `malloc_trim`: what a program means by glibc's controls, in this heap's terms.

use core::ffi::c_int;

#[cfg(not(tiny_backend))]
use crate::{arena, process, settings::Decay, sync::Relaxed};

/// Returns whether any memory went back.
#[cfg(not(tiny_backend))]
pub(super) fn trim() -> bool {
    process::heap().purge_if_worthwhile()
}

#[cfg(tiny_backend)]
pub(super) fn trim() -> bool {
    let before = crate::stats().committed;
    crate::purge();
    crate::stats().committed < before
}

/// A parameter with no counterpart here is ignored.
#[cfg(not(tiny_backend))]
pub(super) fn set(parameter: c_int, value: c_int) {
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_MAX: c_int = -4;
    const M_ARENA_MAX: c_int = -8;
    /// A threshold this high is meant never to be reached. So is a negative one, which glibc
    /// reads as unsigned.
    const OUT_OF_REACH: u32 = 256 << 20;
    /// Whether the program has set a trim threshold. That states directly whether memory should
    /// stay, so it overrides `M_MMAP_MAX`.
    static HAS_THRESHOLD: Relaxed<bool> = Relaxed::zero();

    let keep_free_memory = |keeps: bool| {
        let decay =
            if keeps { Decay::Never } else { process::heap().settings.at_start().decay.into() };
        process::heap().settings.set_decay(decay);
    };
    match parameter {
        M_TRIM_THRESHOLD => {
            HAS_THRESHOLD.set(true);
            keep_free_memory(value.cast_unsigned() >= OUT_OF_REACH);
        }
        // In glibc, `M_MMAP_MAX = 0` stops large blocks from being mapped separately, so they stay
        // in memory when they are freed.
        M_MMAP_MAX if !HAS_THRESHOLD.get() => keep_free_memory(value <= 0),
        M_ARENA_MAX if value > 0 => arena::MOST_ARENAS.set(value as usize),
        _ => {}
    }
}

#[cfg(tiny_backend)]
pub(super) fn set(_parameter: c_int, _value: c_int) {}
