//! What was asked for.

use core::time::Duration;

use super::Switch;
use super::limit::Limit;

/// A program's defaults, for [`configure!`](crate::configure). Each method names the environment
/// variable that wins over it.
///
/// A value that is out of range panics, which in a constant is a compile error:
///
/// ```compile_fail,E0080
/// coreheap::configure!(coreheap::Config::new().heap_count(0));
/// ```
///
/// ```compile_fail,E0080
/// // Limits are in bytes.
/// coreheap::configure!(coreheap::Config::new().limit(512));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "settings take effect only through `configure!`"]
pub struct Config {
    /// `None` for one arena to every two CPUs.
    pub(crate) heap_count: Option<usize>,
    pub(crate) cache: usize,
    pub(crate) decay: Option<Duration>,
    pub(crate) background: Switch,
    pub(crate) huge_pages: Switch,
    pub(super) limit: Limit,
    pub(super) hard_limit: Limit,
    // Only the environment sets the rest.
    pub(crate) rseq: Switch,
    pub(crate) bypass: Switch,
    /// Whether the statistics are printed at exit.
    pub(crate) stats: bool,
}

impl Config {
    pub(crate) const MOST_HEAPS: usize = crate::dimensions::MOST_ARENAS;
    /// No program runs in less, so a lower limit is a number that lacks its unit.
    pub(crate) const LEAST_LIMIT: usize = 1 << 20;

    /// The allocator's own defaults.
    pub const fn new() -> Self {
        Self {
            heap_count: None,
            cache: 2 << 20,
            decay: Some(Duration::from_secs(1)),
            background: Switch::Auto,
            huge_pages: Switch::Auto,
            limit: Limit::UNSET,
            hard_limit: Limit::UNSET,
            rseq: Switch::Auto,
            bypass: Switch::Auto,
            stats: false,
        }
    }

    /// The number of arenas on a machine with this many CPUs.
    pub(super) fn arenas_for(&self, cpus: usize) -> usize {
        self.heap_count.unwrap_or(cpus.div_ceil(2).min(Self::MOST_HEAPS))
    }

    /// The number of arenas (`HEAP_COUNT`). The default is one for every two CPUs.
    ///
    /// # Panics
    /// Unless `count` is from 1 to 128.
    pub const fn heap_count(self, count: usize) -> Self {
        assert!(1 <= count && count <= Self::MOST_HEAPS, "heap_count must be from 1 to 128");
        Self { heap_count: Some(count), ..self }
    }

    /// The bytes of free blocks that one CPU may hold (`COREHEAP_CACHE`). The default is 2 MiB, and
    /// 0 turns the caches off.
    pub const fn cache(self, bytes: usize) -> Self {
        Self { cache: bytes, ..self }
    }

    /// How long free memory stays before it goes back to the system (`COREHEAP_DECAY`). The default
    /// is a second, and `None` is for ever.
    pub const fn decay(self, decay: Option<Duration>) -> Self {
        Self { decay, ..self }
    }

    /// Whether a background thread gives memory back while the program is idle
    /// (`COREHEAP_BACKGROUND`). By default only a process that has threads already gets one.
    pub const fn background(self, background: Switch) -> Self {
        Self { background, ..self }
    }

    /// Whether to ask for transparent huge pages (`COREHEAP_THP`). By default the heap does where
    /// it is dense.
    pub const fn huge_pages(self, huge_pages: Switch) -> Self {
        Self { huge_pages, ..self }
    }

    /// The soft limit, as for [`set_limit`](crate::set_limit) (`COREHEAP_LIMIT`). The default
    /// follows the cgroup, and `usize::MAX` is no limit.
    ///
    /// # Panics
    /// If `bytes` is under 1 MiB.
    pub const fn limit(self, bytes: usize) -> Self {
        assert!(bytes >= Self::LEAST_LIMIT, "limit is in bytes, and must be at least 1 MiB");
        Self { limit: Limit::exactly(bytes), ..self }
    }

    /// The hard limit, as for [`set_hard_limit`](crate::set_hard_limit) (`COREHEAP_HARD_LIMIT`).
    /// By default there is none.
    ///
    /// # Panics
    /// If `bytes` is under 1 MiB.
    pub const fn hard_limit(self, bytes: usize) -> Self {
        assert!(bytes >= Self::LEAST_LIMIT, "hard_limit is in bytes, and must be at least 1 MiB");
        Self { hard_limit: Limit::exactly(bytes), ..self }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

/// Makes a constant [`Config`] the program's defaults. Environment variables win over it.
///
/// ```standalone_crate
/// use std::time::Duration;
///
/// #[global_allocator]
/// static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;
///
/// coreheap::configure!(coreheap::Config::new().decay(Some(Duration::from_secs(5))).limit(512 << 20));
///
/// fn main() {
///     println!("{}", coreheap::settings());
/// }
/// ```
///
/// The linker puts the value in place, so it holds from the first allocation, even one that comes
/// before `main`. Use it once in an executable or a shared library: a second use fails to link.
/// The tiny heap has no settings, so there the value is only checked.
#[macro_export]
macro_rules! configure {
    ($config:expr $(,)?) => {
        $crate::__link_config!($config);
    };
}

#[cfg(tiny_backend)]
#[doc(hidden)]
#[macro_export]
macro_rules! __link_config {
    ($config:expr) => {
        const _: $crate::Config = $config;
    };
}
