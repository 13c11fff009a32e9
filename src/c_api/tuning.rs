//! `mallopt` and `malloc_trim`: what a program means by glibc's controls, in this heap's terms.

use core::ffi::c_int;

use crate::settings::Decay;
use crate::{arena, process};

/// Returns whether any memory went back.
pub(super) fn trim() -> bool {
    process::heap().purge_if_worthwhile()
}

/// A parameter with no counterpart here is ignored.
pub(super) fn set(parameter: c_int, value: c_int) {
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    const M_ARENA_MAX: c_int = -8;
    /// A program that sets a threshold this high wants the memory below it to stay.
    const MEANT_TO_KEEP: usize = 256 << 20;

    // glibc reads a negative value as a very large one.
    let (heap, bytes) = (process::heap(), (value as isize).cast_unsigned());
    match parameter {
        M_TRIM_THRESHOLD => {
            heap.set_most_free(bytes);
            let usual = heap.settings.at_start().decay.into();
            heap.settings.set_decay(if bytes >= MEANT_TO_KEEP { Decay::Never } else { usual });
        }
        M_MMAP_THRESHOLD => heap.set_returned_from(bytes),
        M_ARENA_MAX if value > 0 => arena::MOST_ARENAS.set(bytes),
        _ => {}
    }
}
