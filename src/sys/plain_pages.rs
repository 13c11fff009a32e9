//! Stand-ins for the page operations that only Linux has. They all decline, which each caller
//! allows for.

use core::ptr::NonNull;

use super::{Backing, Extension, Paging};

pub(crate) const HAS_HUGE_PAGES: bool = false;

pub(crate) fn advise(_start: NonNull<u8>, _len: usize, _backing: Backing) {}

pub(crate) fn populate(_start: NonNull<u8>, _len: usize) {}

pub(crate) unsafe fn split_huge_page(_page: NonNull<u8>) {}

pub(crate) fn paging() -> Option<Paging> {
    None
}

pub(crate) unsafe fn relocate_anywhere(
    _from: NonNull<u8>,
    _len: usize,
    _new_len: usize,
    _align: usize,
) -> Option<NonNull<u8>> {
    None
}

pub(crate) unsafe fn extend(_start: NonNull<u8>, _len: usize, _new_len: usize) -> Extension {
    Extension::Refused
}

pub(crate) unsafe fn relocate(
    _from: NonNull<u8>,
    _len: usize,
    _to: NonNull<u8>,
    _new_len: usize,
) -> bool {
    false
}
