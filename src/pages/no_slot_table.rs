//! Rust's callers know a block's class, so without C there is no `slot_table` to keep.

use crate::size_class::SizeClass;
use crate::units::Extent;

#[inline]
pub(crate) fn begin_at(_base: usize) {}

#[inline]
pub(super) fn set(_span: Extent, _class: Option<SizeClass>) {}

pub(super) fn entries(_range: Extent) -> &'static [u64] {
    &[]
}
