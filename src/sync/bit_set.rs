//! A set of small numbers that threads share as a hint.

use super::Relaxed;

const BITS: usize = usize::BITS as usize;

/// A word is written only when it changes, so its cache line stays shared. The caller must insert
/// and remove any given number under one lock. That is why an atomic addition is enough to change
/// its bit.
pub(crate) struct BitSet<const WORDS: usize>([Relaxed<usize>; WORDS]);

impl<const WORDS: usize> BitSet<WORDS> {
    pub(crate) const fn new() -> Self {
        Self([const { Relaxed::zero() }; WORDS])
    }

    #[inline]
    pub(crate) fn set(&self, number: usize, is_member: bool) {
        let (word, bit) = (&self.0[number / BITS % WORDS], 1 << (number % BITS));
        if (word.get() & bit != 0) != is_member {
            word.add(if is_member { bit } else { bit.wrapping_neg() });
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|word| word.get().count_ones() as usize).sum()
    }

    /// The members from `first` up, and then those below it.
    pub(crate) fn starting_at(&self, first: usize) -> impl Iterator<Item = usize> {
        let (index, upper) = (first / BITS, usize::MAX << (first % BITS));
        (0..=WORDS).flat_map(move |step| {
            let index = (index + step) % WORDS;
            let mask = if step == 0 {
                upper
            } else if step == WORDS {
                !upper
            } else {
                usize::MAX
            };
            let mut bits = self.0[index].get() & mask;
            core::iter::from_fn(move || {
                let bit = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
                bits &= bits - 1;
                Some(index * BITS + bit)
            })
        })
    }
}
