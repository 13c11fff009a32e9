//! The one word that tells a sequence whether it may run, and where its thread's rseq area is.
//!
//! The child of `vfork` shares its parent's memory and thread pointer. The kernel does not restart
//! its sequences, and the child cannot detect that from memory. So this word, the *gate*, is shut
//! for every thread until the child has exited or called `exec`.
//!
//! Relaxed throughout: the word publishes nothing, and the only one who must see it shut is a child
//! of the thread that shut it.

use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// Set while sequences may run. The rest of the word is then the area's offset from the thread
/// pointer, which is even. Otherwise the rest counts the pauses, in units of `PAUSE`.
const OPEN: isize = 1;
const PAUSE: isize = 2;

/// All zeroes is shut.
pub(super) struct Gate {
    word: AtomicIsize,
    /// The word while nothing is paused.
    at_rest: AtomicIsize,
}

/// A gate's word, as it was a moment ago.
#[derive(Clone, Copy)]
pub(super) struct Pass(pub(super) isize);

impl Pass {
    /// The offset of each thread's rseq area, if sequences may run.
    #[inline(always)]
    pub(super) fn area(self) -> Option<isize> {
        (self.0 & OPEN != 0).then_some(self.0 - OPEN)
    }
}

impl Gate {
    pub(super) const fn new() -> Self {
        Self { word: AtomicIsize::new(0), at_rest: AtomicIsize::new(0) }
    }

    #[inline(always)]
    pub(super) fn pass(&self) -> Pass {
        Pass(self.word.load(Relaxed))
    }

    /// # Safety
    /// Every thread has an rseq area at this offset from its thread pointer.
    pub(super) unsafe fn open(&self, area: isize) {
        self.at_rest.store(area + OPEN, Relaxed);
        // During a pause this fails, and the end of the pause opens the gate.
        let _ = self.word.compare_exchange(0, area + OPEN, Relaxed, Relaxed);
    }

    pub(super) fn pause(&self) {
        self.change(|word| if word & OPEN == 0 { word + PAUSE } else { PAUSE });
    }

    pub(super) fn resume(&self) {
        self.change(|word| match word {
            _ if word & OPEN == 0 && word > PAUSE => word - PAUSE,
            _ => self.at_rest.load(Relaxed),
        });
    }

    pub(super) fn is_paused(&self) -> bool {
        let word = self.word.load(Relaxed);
        word != 0 && word & OPEN == 0
    }

    /// The offset of each thread's rseq area, if only a pause keeps sequences from running.
    pub(super) fn area_while_paused(&self) -> Option<isize> {
        Pass(self.at_rest.load(Relaxed)).area().filter(|_| self.pass().area().is_none())
    }

    pub(super) fn forget_pauses(&self) {
        self.word.store(self.at_rest.load(Relaxed), Relaxed);
    }

    fn change(&self, to: impl Fn(isize) -> isize) {
        let _ = self.word.fetch_update(Relaxed, Relaxed, |word| Some(to(word)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_open_only_when_every_pause_has_ended() {
        for area in [-224, 2336] {
            let gate = Gate::new();
            gate.pause();
            // SAFETY: no sequence uses this gate.
            unsafe { gate.open(area) };
            for _ in 0..2 {
                gate.pause();
                gate.resume();
                assert_eq!(gate.pass().area(), None);
                gate.resume();
                assert_eq!(gate.pass().area(), Some(area));
                gate.pause();
            }
            gate.forget_pauses();
            assert_eq!(gate.pass().area(), Some(area));
        }
    }
}
