//! The promises of the per-CPU heap that take Linux to show.

mod arenas;
mod borrowed_memory;
mod decay;
mod failures;
mod fork;
mod huge_pages;
mod lifetime;
mod misuse;
mod nodes;
mod purging_thread;
mod scheduling;
mod settings;

use crate::support::runner::Case;

pub fn cases() -> Vec<Case> {
    [
        fork::cases(),
        borrowed_memory::cases(),
        lifetime::cases(),
        purging_thread::cases(),
        scheduling::cases(),
        decay::cases(),
        huge_pages::cases(),
        arenas::cases(),
        nodes::cases(),
        failures::cases(),
        misuse::cases(),
        settings::cases(),
    ]
    .concat()
}
