//! Arenas: where the caches get blocks in batches, and where freed blocks go back to.
//!
//! An arena, `heaps[cpu / 2]`, is two [stripes](stripe), one for each of its CPUs. All work on
//! them goes through a [`Supply`]. A thread holds at most one lock of this layer or the pools at a
//! time, and makes no system call while it holds one, but to commit pages on Windows.

pub(crate) mod bin;
mod borrowers;
mod large;
pub(crate) mod list;
mod migration;
mod nodes;
mod numbering;
#[cfg(feature = "heaps")]
pub(crate) mod private;
mod release;
mod runs;
mod slots;
pub(crate) mod stripe;
mod supply;
mod usage;

pub(crate) use large::usable_size;
pub(crate) use migration::Migrations;
#[allow(unused_imports, reason = "C sets it")]
pub(crate) use nodes::MOST_ARENAS;
pub(crate) use nodes::{NODES, stripe_of};
pub(crate) use release::Bins;
pub(crate) use slots::Fullness;
pub(crate) use supply::{Arenas, NewBlock, Supply};
pub(crate) use usage::Usage;
