//! Every decision about keeping memory, returning it and huge pages, as pure functions.
//!
//! Nothing here takes a lock, calls the system or has a static, so each rule is tested alone. The
//! numbers of the rules are those of `docs/memory.md`.

#[cfg(all(test, not(loom)))]
mod tests;

use crate::units::{HUGE_PAGE, PAGE, SEGMENT, align_up};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The counters that the rules read, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    /// In pages that have been handed out and have not gone back to the system.
    pub(crate) committed: usize,
    /// The part of that which is in the pools' free runs.
    pub(crate) free: usize,
    /// The soft limit on `committed`.
    pub(crate) limit: usize,
}

impl Usage {
    fn in_use(self) -> usize {
        self.committed.saturating_sub(self.free)
    }
}

/// A number of bytes to give back, and a bound on the effort. Effort is in bytes too: each kind of
/// work counts as the memory that could be given back in the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Budget {
    wanted: usize,
    effort: usize,
}

impl Budget {
    /// The effort that any call may be asked to spend: a millisecond or two.
    const STEP: usize = 32 * MIB;
    /// Looking at a run, a span or a bin.
    pub(crate) const VISIT: usize = 8 * KIB;
    /// A system call, apart from the pages that it frees.
    pub(crate) const CALL: usize = 48 * KIB;
    /// Splitting a huge page.
    pub(crate) const SPLIT: usize = 3 * MIB / 2;
    /// For a program that has asked for all its free memory to go back.
    pub(crate) const UNLIMITED: Self = Self { wanted: usize::MAX, effort: usize::MAX };

    /// One step towards giving back `wanted` bytes.
    pub(crate) fn step(wanted: usize) -> Self {
        Self { wanted, effort: Self::STEP }
    }

    /// The same for a call that has allocated or freed `handled` bytes. The program spends time in
    /// proportion to those anyway.
    fn in_proportion(wanted: usize, handled: usize) -> Self {
        Self { wanted, effort: Self::STEP.saturating_add(handled) }
    }

    /// The most that may still go back. Zero once the budget is spent.
    pub(crate) fn room(&self) -> usize {
        self.wanted.min(self.effort)
    }

    pub(crate) fn spend(&mut self, effort: usize) {
        // On a 32-bit target even an unlimited budget could otherwise run out.
        if self.effort != usize::MAX {
            self.effort = self.effort.saturating_sub(effort);
        }
    }

    pub(crate) fn note_returned(&mut self, bytes: usize) {
        self.spend(bytes);
        self.wanted = self.wanted.saturating_sub(bytes);
    }
}

// Rule 1, decay: what has lain unused for the decay time goes back.

/// Time, in quarters of the decay time. It wraps, which at worst keeps memory a little longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch(pub(crate) u8);

impl Epoch {
    /// With four, memory stays at most a quarter longer than the decay time.
    pub(crate) const PER_DECAY: u8 = 4;

    /// The length of an epoch. The coarse clock ticks no faster than every 5 ms.
    #[inline]
    pub(crate) fn length_ms(decay_ms: u32) -> u32 {
        (decay_ms / u32::from(Self::PER_DECAY)).max(5)
    }

    /// How many epochs to move on by after `elapsed_ms`. A long sleep counts as just enough for
    /// everything to decay, so that it cannot wrap the count.
    pub(crate) fn count_in(elapsed_ms: u32, epoch_ms: u32) -> u8 {
        (elapsed_ms / epoch_ms.max(1)).min(u32::from(Self::PER_DECAY) + 1) as u8
    }

    /// Whether a whole decay time has passed since the end of the epoch `then`.
    pub(crate) fn has_outlasted(self, then: Self) -> bool {
        self.0.wrapping_sub(then.0) > Self::PER_DECAY
    }
}

/// Whether to try to start a background thread, now that the heap has gone from `before` bytes to
/// `committed`. A heap under 8 MiB is not worth one, and an attempt may cost a system call.
pub(crate) fn is_worth_a_thread(before: usize, committed: usize) -> bool {
    committed / (8 * MIB) > before / (8 * MIB)
}

// Rule 2, growth: a heap that has to grow gives back free memory that it could not use.

/// The rule applies each time the heap has grown by this much. Pages that it swept and that are
/// needed again do not count as growth, or each sweep would bring on the next.
pub(crate) const GROWTH_STEP: usize = 256 * KIB;

/// Free memory that any growing heap may keep. Giving back less does not repay the faults.
const SLACK: usize = 32 * MIB;

/// What goes back from whole free runs after `grown` bytes of growth. The slack is what blocks of
/// mixed sizes need as gaps, which would otherwise be faulted in again and again.
pub(crate) fn runs_after_growth(usage: Usage, grown: usize) -> Budget {
    let slack = SLACK + usage.in_use() / 2;
    Budget::in_proportion(usage.free.saturating_sub(slack).min(grown), grown)
}

/// What goes back from between the live blocks of bins that are [half empty](is_half_empty). Such
/// pages become idle long after the growth that left them behind, so the sweep has to catch up.
pub(crate) fn sweep_after_growth(usage: Usage, grown: usize) -> Budget {
    Budget::step(if usage.committed > SLACK { grown.saturating_mul(2) } else { 0 })
}

/// Whether a bin with these bytes of free and used slots is worth a system call for each gap.
#[inline]
pub(crate) fn is_half_empty(free: usize, used: usize) -> bool {
    free >= used.max(MIB)
}

/// What goes back from anywhere because of the soft limit. The limit acts a 32nd early, which
/// covers what other threads take before they notice.
pub(crate) fn over_limit(usage: Usage, grown: usize) -> Budget {
    Budget::in_proportion(usage.committed.saturating_sub(usage.limit - usage.limit / 32), grown)
}

/// How much the program grows or frees before that is tried again, after a try that left the heap
/// over its limit. The further over it is, the more a try would only make the program thrash.
pub(crate) fn rest_under_pressure(usage: Usage) -> usize {
    GROWTH_STEP.max(usage.committed.saturating_sub(usage.limit) / 4)
}

// Rule 3, freeing: without a background thread, any `free` may be the last call before a sleep.

/// What goes back from whole free runs at once: all beyond 64 MiB, of which a stripe may hold some,
/// and the memory in use. A huge page more goes, so that the next few calls have nothing to do.
#[inline]
pub(crate) fn runs_after_freeing(usage: Usage) -> Budget {
    let excess = usage
        .free
        .saturating_sub(usage.in_use().saturating_add(64 * MIB - 2 * SPARE_FOR_LARGE_BLOCKS));
    Budget::in_proportion(if excess == 0 { 0 } else { excess.saturating_add(HUGE_PAGE) }, excess)
}

/// The same for a program that has set a cap on its free memory.
pub(crate) fn runs_over_cap(usage: Usage, cap: usize) -> Budget {
    let excess = usage.free.saturating_sub(cap);
    Budget::in_proportion(excess, excess)
}

/// Whether the tail that a block gives up goes back at once, with or without a background thread.
/// A program that cuts off this much has asked for that.
pub(crate) fn is_tail_returned(len: usize) -> bool {
    len >= 32 * MIB
}

/// Whether the program needs again what rule 3 gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Looping {
    No,
    /// Memory has gone back, most recently in this epoch.
    Perhaps(Epoch),
    /// The heap grew again after that, so the rule rests. It last had an excess in this epoch.
    Yes(Epoch),
}

impl Looping {
    pub(crate) fn after_excess(self, now: Epoch) -> Self {
        if let Self::Yes(_) = self { Self::Yes(now) } else { Self::Perhaps(now) }
    }

    pub(crate) fn after_growth(self) -> Self {
        if let Self::Perhaps(then) = self { Self::Yes(then) } else { self }
    }

    pub(crate) fn after_epoch(self, now: Epoch) -> Self {
        match self {
            Self::Perhaps(then) | Self::Yes(then) if !now.has_outlasted(then) => self,
            _ => Self::No,
        }
    }
}

/// Whether a bin is so empty that each cached block of it may be all that keeps a span from
/// becoming a free run.
#[inline]
pub(crate) fn is_nearly_empty(free: usize, used: usize, span_len: usize) -> bool {
    has_surplus(free, used, span_len) && free / 3 > used
}

// Rule 4, huge pages: a fault on one costs a tenth as much for each byte, but brings in 2 MiB.

/// Whether the shape of a new run says that it will be written throughout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Density {
    Dense,
    Unknown,
}

impl Density {
    /// A bin takes a new span only when its others are full, and no page of a full span of blocks
    /// under a page long is left blank.
    #[inline]
    pub(crate) fn of_span(block_size: usize, earlier_spans: usize) -> Self {
        if block_size < PAGE && earlier_spans != 0 { Self::Dense } else { Self::Unknown }
    }

    /// A buffer that was full is filled further from the front, and wastes half a huge page where
    /// it stops: about a sixth at 8 MiB. A short one says nothing about one many times its size.
    pub(crate) fn of_grown_buffer(
        old_len: usize,
        len: usize,
        was_full: impl FnOnce() -> bool,
    ) -> Self {
        if len >= 8 * MIB && old_len >= len / 4 && was_full() { Self::Dense } else { Self::Unknown }
    }
}

/// Which pages a new run gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PageSize {
    Small,
    Huge,
    ByEvidence,
}

/// Decides for a new run of `len` bytes, in a heap that had this `usage` before it and has ever
/// had `dense` bytes in dense runs.
pub(crate) fn page_size(density: Density, len: usize, usage: Usage, dense: usize) -> PageSize {
    /// Such a heap counts no faults, so that a small process makes no system call that glibc's
    /// `malloc` does not. It has little to lose, so a few dense spans speak for all of it.
    const SMALL_HEAP: usize = 16 * MIB;
    let committed = usage.committed;
    if committed < MIB {
        PageSize::Small
    } else if density == Density::Dense || committed + len <= SMALL_HEAP && dense >= 256 * KIB {
        PageSize::Huge
    } else if usage.in_use() >= SMALL_HEAP && len <= committed / 2 {
        // If the run turns out sparse after all, it adds at most half to the heap.
        PageSize::ByEvidence
    } else {
        PageSize::Small
    }
}

/// Of every aligned stretch of this length, the last huge page stays on small pages as evidence.
pub(crate) const EVIDENCE_PERIOD: usize = 8 * HUGE_PAGE;

/// What the heap and the system have counted so far, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Totals {
    /// All that has been handed out on small pages, and all that has been faulted in. They wrap.
    pub(crate) handed_out: usize,
    pub(crate) faulted: usize,
    /// The heap's size now, and the part of it that is on huge pages.
    pub(crate) committed: usize,
    pub(crate) on_huge_pages: usize,
    pub(crate) peak_rss: usize,
}

/// Running totals of how much the program writes of what it gets on small pages.
pub(crate) struct Evidence {
    last: Option<Totals>,
    /// The peak RSS when counting began. It survives `exec`, so it may be the parent's.
    first_peak_rss: usize,
    handed_out: usize,
    faulted: usize,
}

impl Evidence {
    /// The totals are scaled down to this, so that one blank stretch of evidence outweighs old habits.
    const MEMORY: usize = 2 * HUGE_PAGE;

    pub(crate) const fn new() -> Self {
        Self { last: None, first_peak_rss: 0, handed_out: 0, faulted: 0 }
    }

    /// Whether the program writes four fifths of what it allocates. Rounding to a size class leaves
    /// up to an eighth unwritten even in a full block. Reads, copies after `fork` and other mappings
    /// cause faults too, but do not fill the heap, so RSS has to agree.
    pub(crate) fn is_dense(&mut self, now: Totals) -> bool {
        let Some(last) = self.last.replace(now) else {
            self.first_peak_rss = now.peak_rss;
            return false;
        };
        // A total may fall: threads read them in any order, and `fork` restarts the faults.
        let rise = |to: usize, from| to.wrapping_sub(from).cast_signed().max(0).cast_unsigned();
        self.handed_out += rise(now.handed_out, last.handed_out);
        self.faulted = self.handed_out.min(self.faulted + rise(now.faulted, last.faulted));
        while self.handed_out > Self::MEMORY {
            (self.handed_out, self.faulted) = (self.handed_out / 2, self.faulted / 2);
        }
        self.faulted > self.handed_out / 5 * 4
            && now.peak_rss > self.first_peak_rss
            && now.peak_rss >= now.committed - now.committed.saturating_sub(now.on_huge_pages) / 5
    }
}

// Rule 5, zeroing.

/// How used pages are made to read as zeroes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zeroing {
    Write,
    /// Pages that are blank already are left alone, since they may not be in memory.
    WriteUnlessBlank,
    /// They go back to the system. Faulting one in again costs ten times what writing it does.
    Discard,
}

/// A block of up to this length has few pages that could be spared.
pub(crate) const ALWAYS_WRITTEN: usize = 16 * KIB;

/// `is_filled` probes one page, to see whether the last user wrote most of the `len` bytes.
#[inline]
pub(crate) fn zeroing(len: usize, may_discard: bool, is_filled: impl FnOnce() -> bool) -> Zeroing {
    if len <= ALWAYS_WRITTEN {
        Zeroing::Write
    } else if len >= 32 * MIB && may_discard {
        Zeroing::Discard
    } else if is_filled() {
        Zeroing::Write
    } else if len > 320 * KIB && may_discard {
        Zeroing::Discard
    } else {
        // Reading this much costs less than a system call and a few faults.
        Zeroing::WriteUnlessBlank
    }
}

// Rule 6, the pool: empty segments belong to it.

/// The free runs that a stripe keeps, so that it seldom takes the pool's lock.
pub(crate) const SPARE_FOR_SPANS: usize = 2 * MIB;
const SPARE_FOR_LARGE_BLOCKS: usize = 4 * MIB;
/// What a stripe takes from the pool at once for its spans.
pub(crate) const SPARE_REFILL: usize = 512 * KIB;

/// Large blocks of mixed sizes need gaps of half their `live` bytes, or many calls go to the pool.
/// Gaps that a stripe keeps cannot merge with others, so it keeps them only as far as there are
/// `busy` stripes to wait for the pool's lock.
#[inline]
pub(crate) fn spare_for_large_blocks(live: usize, busy: usize) -> usize {
    (live / 2).min(busy.min(64) * MIB / 2).max(SPARE_FOR_LARGE_BLOCKS)
}

/// Whether a bin has so many free slots that other CPUs should use them before the heap grows.
/// Less than four spans' worth would not repay the lock and the cache lines that they then share.
#[inline]
pub(crate) fn has_surplus(free: usize, used: usize, span_len: usize) -> bool {
    free >= (4 * span_len).max(used / 8)
}

/// Whether a request should leave a dirty run of `len` bytes whole, and take the clean `gap` that
/// fits it best. Otherwise long-lived spans would end up scattered over all the addresses that large
/// blocks have ever had, with gaps between them that are too short to unmap.
pub(crate) fn spares_dirty_run(len: usize, gap: impl FnOnce() -> Option<usize>) -> bool {
    len >= HUGE_PAGE && gap().is_some_and(|gap| gap < len.min(2 * HUGE_PAGE))
}

/// How much to map when a pool runs out, with `in_use` bytes handed out. It starts small because
/// under `mlockall` all that is mapped takes memory.
pub(crate) fn mapping_step(in_use: usize) -> usize {
    align_up(in_use.clamp(4 * SEGMENT, HUGE_PAGE).max(in_use / 16), SEGMENT)
}

/// The shortest clean run that is worth unmapping. Each hole splits a mapping, and Linux allows a
/// process 65,530 of those, so the length rises with the number of holes.
pub(crate) fn shortest_hole(holes: usize) -> usize {
    HUGE_PAGE << (holes / 256).saturating_sub(1).min(8)
}

/// From this length the system moves a block that cannot grow in place, so that it needs neither a
/// copy nor memory for both sizes. Below it, a copy into used pages is cheaper.
pub(crate) const MOVED_BY_THE_SYSTEM: usize = 16 * MIB;

/// The room for a block that has to move to grow from `old_len` to `len`. Room to spare keeps the
/// work linear for buffers that grow side by side in small steps.
pub(crate) fn with_headroom(old_len: usize, len: usize) -> usize {
    len.max(old_len.saturating_add(old_len.min(MOVED_BY_THE_SYSTEM / 2).max(old_len / 4)))
}
