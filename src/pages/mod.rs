//! Pages: the address map, and the spans and large blocks that it describes.
//!
//! This layer is mechanisms and counters. It takes no lock.

pub(crate) mod backing;
pub(crate) mod dirty;
mod large;
pub(crate) mod map;
#[cfg(feature = "heaps")]
pub(crate) mod members;
pub(crate) mod prefault;
mod run;
#[cfg_attr(not(all(feature = "override", target_os = "linux")), path = "no_slot_table.rs")]
pub(crate) mod slot_table;
mod span;
mod sweep;

pub(crate) use dirty::LEDGER;
pub(crate) use large::LargeBlock;
pub(crate) use map::{Segment, Tag};
pub(crate) use run::{CleanRun, OwnedRun};
pub(crate) use span::Span;
pub(crate) use sweep::{Sweep, Swept};

use crate::size_class::SizeClass;
use crate::sys::message::{Misuse, fatal};
use crate::units::{Block, StripeId};

/// The stripe that the block around `address` came from. Safe for any address.
pub(crate) fn owner_of(address: usize) -> Option<StripeId> {
    match Segment::find(address)?.tag() {
        Tag::Span { owner, .. } | Tag::Large(owner) => Some(owner),
        Tag::Unmapped | Tag::Free => None,
    }
}

/// What begins at an address.
#[derive(Clone, Copy)]
pub(crate) enum Found {
    Slot(SizeClass),
    Large(#[allow(dead_code, reason = "C asks")] LargeBlock),
}

/// Looks up a pointer that the program has handed back. It ends the process unless a slot or a
/// live large block begins exactly there.
pub(crate) fn look_up(block: Block) -> Found {
    let address = block.address();
    match Segment::of(address).tag() {
        Tag::Span { .. } => match Span::around(address).filter(|span| span.has_slot_at(address)) {
            Some(span) => Found::Slot(span.class()),
            None => fatal(Misuse::NotABlock, address),
        },
        _ => Found::Large(LargeBlock::at(block)),
    }
}
