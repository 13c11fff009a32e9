//! Which new memory gets huge pages.
//!
//! A huge page is faulted in whole, so it is a gain where the program writes nearly all that it
//! allocates, and wastes memory elsewhere. The heap therefore samples: it serves some requests from
//! small pages, and sees how many of those were written. After a densely written sample, a limited
//! quota of new memory gets huge pages, and then the heap samples again. A growing buffer needs no
//! sample, because its own pages show whether it is being filled.

use crate::settings::Switch;
use crate::sys::Paging;
use crate::units::{HUGE_PAGE, PAGE, PageRun, align_down};

/// The size of a sample. It is less than a huge page, so that the second 2 MiB of a dense heap can
/// already be one.
const SAMPLE: usize = HUGE_PAGE / 4 * 3;
/// The largest quota of huge pages between two samples, in bytes. It bounds the waste when a
/// program starts to write sparsely.
const MOST_QUOTA: usize = 16 << 20;
/// A growing buffer gets huge pages from this length. On average half a huge page is wasted where
/// it stops growing, which is about 4% here. A shorter buffer qualifies only if it is a quarter of
/// the heap, which few buffers can be at once.
const LONG_BUFFER: usize = 32 << 20;
/// Page faults are counted from this heap size up. So a smaller process with one thread makes no
/// system call that glibc's `malloc` does not make.
pub(super) const FAULT_COUNTING_HEAP: usize = 16 << 20;

/// How much of a run its user will write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Writes {
    /// Every page: the run is a span of blocks under a page long, for a bin that has already filled
    /// a span.
    EveryPage,
    /// A buffer that grows, and is known to be written up to this many bytes. It will be filled
    /// from the front, but may stop anywhere.
    FromTheFront(usize),
    Unknown,
}

/// Running totals that show how densely new memory is written. They wrap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evidence {
    /// Bytes of new memory on small pages, and the part of them that was [`Writes::EveryPage`].
    pub(crate) fresh: usize,
    pub(crate) certain: usize,
    /// The size of the heap.
    pub(crate) committed: usize,
    /// The system's counts, if it was asked.
    pub(crate) paging: Option<Paging>,
}

/// Whether [`Evidence::paging`] is worth its system call.
pub(crate) fn counts_faults(committed: usize, has_background_thread: bool) -> bool {
    has_background_thread || committed >= FAULT_COUNTING_HEAP
}

/// The part of a new `block` to put on huge pages. `candidates` are the huge pages that it is the
/// first to touch. `sampled` applies [`Density::choose`] to them, and is called only if the samples
/// are needed.
pub(crate) fn huge_pages_for(
    block: PageRun,
    candidates: PageRun,
    writes: Writes,
    (setting, committed): (Switch, usize),
    sampled: impl FnOnce() -> PageRun,
) -> PageRun {
    match (setting, writes) {
        (Switch::Off, _) => PageRun::EMPTY,
        (Switch::On, _) => candidates,
        (_, Writes::FromTheFront(1..)) if block.len() >= LONG_BUFFER.min(committed / 4) => {
            candidates
        }
        (_, Writes::FromTheFront(len)) => {
            candidates.overlap(PageRun::new(block.start, len).inner(HUGE_PAGE))
        }
        _ => sampled(),
    }
}

/// The state of the sampling. When zeroed, no sample has been taken.
pub(crate) struct Density {
    /// The totals when the present sample began.
    began: Evidence,
    /// The bytes handed out since a sample was last found sparse.
    streak: usize,
    /// The longest block in the dense samples of this streak, and the longest since.
    proven_len: usize,
    sampled_len: usize,
    /// How much more may get huge pages before the next sample.
    quota: usize,
}

impl Density {
    pub(crate) const fn new() -> Self {
        let began = Evidence { fresh: 0, certain: 0, committed: 0, paging: None };
        Self { began, streak: 0, proven_len: 0, sampled_len: 0, quota: 0 }
    }

    /// Forgets the samples so far.
    pub(crate) fn restart(&mut self, now: Evidence) {
        *self = Self { began: now, ..Self::new() };
    }

    /// Judges the sample if it is large enough. The heap includes `untouched` bytes that the
    /// program has yet to get.
    fn observe(&mut self, now: Evidence, untouched: usize, page_size: usize) {
        let fresh = now.fresh.wrapping_sub(self.began.fresh);
        if fresh < SAMPLE {
            // Faults count only from when there are sampled pages to cause them.
            self.began.paging = self.began.paging.filter(|_| fresh != 0).or(now.paging);
            return;
        }
        let faulted = now.paging.zip(self.began.paging).map_or(0, |(to, from)| {
            let faulted = to.faults.wrapping_sub(from.faults).saturating_mul(page_size.max(PAGE));
            // Reads, copies after `fork` and other mappings fault too. So if the heap is larger
            // than RSS has ever been, only faults that have raised RSS count.
            let may_be_resident = now.committed.saturating_sub(untouched) / 9 * 8 <= to.peak_rss;
            if may_be_resident {
                faulted
            } else {
                faulted.min(to.peak_rss.saturating_sub(from.peak_rss))
            }
        });
        let certain = now.certain.wrapping_sub(self.began.certain);
        // Rounding up to a size class leaves up to an eighth unwritten even in a full block.
        if faulted.max(certain) < fresh / 4 * 3 {
            return self.restart(now);
        }
        self.began = now;
        self.streak = self.streak.saturating_add(fresh);
        self.quota = self.streak.saturating_mul(2).min(MOST_QUOTA);
        self.proven_len = self.proven_len.max(core::mem::take(&mut self.sampled_len));
    }

    /// Picks which of `candidates` get huge pages, for the bytes that `block` was asked to hold.
    pub(crate) fn choose(
        &mut self,
        block: PageRun,
        candidates: PageRun,
        writes: Writes,
        now: Evidence,
        page_size: usize,
    ) -> PageRun {
        self.observe(now, block.len(), page_size);
        let len = block.len();
        // How short blocks are used says little about a far longer one.
        let is_like_the_samples = len <= self.proven_len.saturating_mul(2).max(2 * HUGE_PAGE);
        // A long block is charged only a quarter of its length. Otherwise each would need a sample,
        // which would put a fifth of it on small pages.
        let cost = candidates.len().min(HUGE_PAGE.max(candidates.len() / 4));
        if writes == Writes::EveryPage && self.streak != 0 {
            candidates
        } else if self.quota == 0 || !is_like_the_samples {
            self.sampled_len = self.sampled_len.max(len);
            PageRun::EMPTY
        } else if cost > self.quota.max(2 * HUGE_PAGE) {
            // The block's end is the next sample, as the part least likely to be written.
            (self.quota, self.sampled_len) = (0, self.sampled_len.max(len));
            PageRun { end: align_down(block.end - SAMPLE, HUGE_PAGE), ..candidates }
        } else {
            self.quota = self.quota.saturating_sub(cost);
            self.streak = self.streak.saturating_add(candidates.len());
            candidates
        }
    }
}
