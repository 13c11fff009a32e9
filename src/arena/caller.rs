//! What a slow path tells the arenas, and what it learns from them.

use core::cell::Cell;

use crate::policy::Epoch;
use crate::settings::Switch;
use crate::units::Stripe;

/// The context of one slow path, which is passed down to the arenas.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    /// The bins of the CPU that it runs on.
    pub(crate) stripe: Stripe,
    pub(crate) now: Epoch,
    pub(crate) huge_pages: Switch,
    pub(crate) hard_limit: usize,
    pub(crate) has_background_thread: bool,
    pub(crate) effects: &'a Effects,
}

/// What the call has done to the heap. Its caller acts on this once it holds no lock.
#[derive(Default)]
pub(crate) struct Effects {
    /// The bytes by which the heap has grown. Growth is recorded only when it crosses a multiple of
    /// `policy::GROWTH_STEP`.
    pub(crate) grown: Cell<usize>,
    /// The bytes by which the total of free memory has risen.
    pub(crate) freed: Cell<usize>,
    /// Whether it has taken over another arena's memory, as when a thread has moved.
    pub(crate) has_adopted: Cell<bool>,
}
