//! Memory follows live data. These cases measure real RSS and page faults, and print each figure.

mod address_space;
pub mod goes_back;
mod growing;
mod kept;
mod large_blocks;
mod levels_off;
mod limits;
mod locked;
mod shared_by_threads;
mod short_calls;
mod small_footprint;
mod soak;
mod stays_warm;
pub mod untouched;

use crate::support::runner::Case;

pub fn cases() -> Vec<Case> {
    [
        goes_back::cases(),
        shared_by_threads::cases(),
        stays_warm::cases(),
        small_footprint::cases(),
        untouched::cases(),
        large_blocks::cases(),
        address_space::cases(),
        growing::cases(),
        kept::cases(),
        levels_off::cases(),
        limits::cases(),
        locked::cases(),
        short_calls::cases(),
        soak::cases(),
    ]
    .concat()
}
