//! What [`settings`](crate::settings()) returns.

use core::fmt::{self, Display, Formatter};
use core::time::Duration;

use super::values::Time;
use super::{Sharing, Size, Switch};

/// The settings that are in force, from whichever source.
///
/// `Display` prints them as the variables that would give them. With the feature `serde` they are
/// `Serialize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Settings {
    /// The number of arenas.
    pub heap_count: usize,
    /// The bytes of free blocks that one CPU may hold.
    pub cache: usize,
    /// How long free memory stays, in whole milliseconds. `None` is for ever.
    pub decay: Option<Duration>,
    /// Whether a background thread gives memory back.
    pub background: Switch,
    /// Whether the heap asks for transparent huge pages.
    pub huge_pages: Switch,
    /// Whether the caches may use restartable sequences. [`Stats`](crate::Stats) says if they do.
    pub rseq: Switch,
    /// The soft limit, in bytes.
    pub limit: Option<usize>,
    /// The hard limit, in bytes.
    pub hard_limit: Option<usize>,
    /// Whether blocks come from the system's allocator: under valgrind, AddressSanitizer or
    /// heaptrack, or by `COREHEAP_BYPASS`.
    pub bypass: bool,
    /// How many CPUs the machine can have. At least 1.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) cpus: usize,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) sharing: Sharing,
}

impl Settings {
    /// One heap behind a lock: the tiny heap, and the per-CPU heap until it is set up.
    pub(crate) const ONE_HEAP: Self = Self {
        heap_count: 1,
        cache: 0,
        decay: None,
        background: Switch::Off,
        huge_pages: Switch::Off,
        rseq: Switch::Off,
        limit: None,
        hard_limit: None,
        bypass: false,
        cpus: 1,
        sharing: Sharing::Evenly,
    };
}

impl Display for Settings {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            heap_count, cache, decay, background, huge_pages, rseq, limit, hard_limit, ..
        } = *self;
        let (cache, decay) = (Size(Some(cache)), Time(decay));
        writeln!(out, "HEAP_COUNT={heap_count} COREHEAP_CACHE={cache} COREHEAP_DECAY={decay}")?;
        writeln!(
            out,
            "COREHEAP_BACKGROUND={background} COREHEAP_THP={huge_pages} COREHEAP_RSEQ={rseq}"
        )?;
        write!(out, "COREHEAP_LIMIT={} COREHEAP_HARD_LIMIT={}", Size(limit), Size(hard_limit))?;
        out.write_str(if self.bypass { " COREHEAP_BYPASS=on" } else { "" })
    }
}
