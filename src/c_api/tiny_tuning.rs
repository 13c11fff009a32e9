//! `mallopt` and `malloc_trim` for the tiny heap, which has nothing to tune.

use core::ffi::c_int;

/// Returns whether any memory went back.
pub(super) fn trim() -> bool {
    let before = crate::stats().committed;
    crate::purge();
    crate::stats().committed < before
}

pub(super) fn set(_parameter: c_int, _value: c_int) {}
