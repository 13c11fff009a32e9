//! Private arenas, which are behind the heaps that a program makes for itself.
//!
//! One has bins as a stripe does, but no free runs: each of its spans and large blocks comes from
//! the stripe that the thread uses at the time, and goes back there. No CPU's cache ever holds its
//! blocks, and no other bin borrows them. A thread keeps some in a [stash] instead.
//!
//! An arena ends when it has neither a handle nor a block, and its record then serves another.

mod blocks;
mod front;
mod record;
mod release;
pub(crate) mod stash;
mod table;

pub(crate) use record::Private;
pub(crate) use table::Privates;
