//! `libcoreheap_malloc`: the C symbols of coreheap's feature `override` as a library of their own,
//! and the functions that `include/coreheap.h` describes.

mod json;
mod profiling;

use std::ffi::c_int;
use std::time::Duration;

use coreheap::Switch;

#[unsafe(no_mangle)]
extern "C" fn coreheap_purge() {
    coreheap::purge();
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_committed() -> usize {
    coreheap::committed()
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_is_under_pressure() -> c_int {
    coreheap::is_under_pressure().into()
}

const NO_LIMIT: usize = 0;

#[unsafe(no_mangle)]
extern "C" fn coreheap_limit() -> usize {
    coreheap::settings().limit.unwrap_or(NO_LIMIT)
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_hard_limit() -> usize {
    coreheap::settings().hard_limit.unwrap_or(NO_LIMIT)
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_set_limit(bytes: usize) {
    coreheap::set_limit((bytes != NO_LIMIT).then_some(bytes));
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_set_hard_limit(bytes: usize) {
    coreheap::set_hard_limit((bytes != NO_LIMIT).then_some(bytes));
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_set_decay_ms(milliseconds: i64) {
    coreheap::set_decay(u64::try_from(milliseconds).ok().map(Duration::from_millis));
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_set_background(setting: c_int) -> c_int {
    coreheap::set_background(match setting {
        0 => Switch::Off,
        1 => Switch::On,
        2 => Switch::Auto,
        _ => return libc::EINVAL,
    });
    0
}
