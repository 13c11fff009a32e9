//! Which other CPUs may fill their caches from a bin.
//!
//! A bin with many free slots lends them before the heap grows. If it lent to every CPU that asks,
//! then after one CPU had freed half of a large table, all the others would queue at that one lock.
//! So it lends to the first three that ask in each epoch, and the rest take pages of their own.

use crate::policy::Epoch;
use crate::sync::Relaxed;
use crate::units::StripeId;

/// The stripes that are borrowing from one bin. This is a hint. It is stored apart from the bin, so
/// that a CPU which is refused does not touch the bin's cache line.
///
/// The four bytes are the epoch and three borrowers. Each borrower is stored as the XOR of its
/// stripe with the lender's, so that zero marks a free place.
pub(super) struct Borrowers(Relaxed<u32>);

impl Borrowers {
    /// Adds `borrower` if there is a free place, and returns whether it may borrow.
    pub(super) fn admit(&self, lender: StripeId, borrower: StripeId, now: Epoch) -> bool {
        let [epoch, mut places @ ..] = self.0.get().to_le_bytes();
        if epoch != now.0 {
            places = [0; 3];
        }
        let name = (lender.index() ^ borrower.index()) as u8;
        let Some(place) = places.iter_mut().find(|place| [name, 0].contains(place)) else {
            return false;
        };
        *place = name;
        let [first, second, third] = places;
        self.0.set_if_changed(u32::from_le_bytes([now.0, first, second, third]));
        true
    }
}
