//! The contestants.

pub const COREHEAP: &str = "coreheap";
pub const PORTABLE: &str = "coreheap-portable";
/// coreheap once more. How far it is from the first shows the noise of a comparison.
pub const CONTROL: &str = "coreheap-control";
/// coreheap as it is in another checkout.
pub const BASELINE: &str = "coreheap-baseline";
pub const GLIBC: &str = "glibc";
pub const JEMALLOC: &str = "jemalloc";
/// The allocator whose figures are 1.00.
pub const REFERENCE: &str = "mimalloc";

/// Where the shared library for `LD_PRELOAD` comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    System,
    /// coreheap's C library.
    Checkout,
    /// The C sources in this `-sys` crate, which the Rust contestant is built from too.
    Crate(&'static str),
}

/// What an allocator runs unless it is asked for by name.
#[derive(Clone, Copy)]
pub enum Runs {
    All,
    /// All but the memory cases.
    Speed,
    Only(&'static [&'static str]),
}

/// The memory cases that wait for memory to be returned.
const IDLE: Runs = Runs::Only(&["freed", "survivors"]);

pub struct Allocator {
    pub name: &'static str,
    /// The binary in `contestants/`, and the feature that it needs.
    pub binary: &'static str,
    /// The crate whose version is recorded, unless it is coreheap or the system's.
    pub package: Option<&'static str>,
    pub environment: &'static [(&'static str, &'static str)],
    /// Without one, it runs no preloaded program.
    pub library: Option<Library>,
    pub runs: Runs,
    /// The share of a timed workload's repetitions that it does. Times are per operation.
    pub share: f64,
}

impl Allocator {
    const fn new(name: &'static str, package: Option<&'static str>) -> Self {
        Self {
            name,
            binary: name,
            package,
            environment: &[],
            library: None,
            runs: Runs::All,
            share: 1.0,
        }
    }

    const fn with(self, library: Library) -> Self {
        Self { library: Some(library), ..self }
    }
}

const JEMALLOC_CRATE: Option<&str> = Some("tikv-jemallocator");
const TCMALLOC_CRATE: Option<&str> = Some("tcmalloc-better");
const RSEQ_FOR_TCMALLOC: (&str, &str) = ("GLIBC_TUNABLES", "glibc.pthread.rseq=0");

pub const ALLOCATORS: &[Allocator] = &[
    Allocator::new(COREHEAP, None).with(Library::Checkout),
    Allocator::new(REFERENCE, Some("mimalloc")).with(Library::Crate("libmimalloc-sys")),
    Allocator::new(GLIBC, None).with(Library::System),
    Allocator::new(JEMALLOC, JEMALLOC_CRATE).with(Library::Crate("tikv-jemalloc-sys")),
    Allocator::new("snmalloc", Some("snmalloc-rs")),
    Allocator { environment: &[RSEQ_FOR_TCMALLOC], ..Allocator::new("tcmalloc", TCMALLOC_CRATE) },
    Allocator::new("rpmalloc", Some("rpmalloc")),
    Allocator::new("rusty-alloc", Some("rusty_alloc-api")),
    Allocator {
        binary: COREHEAP,
        environment: &[("COREHEAP_RSEQ", "off")],
        ..Allocator::new(PORTABLE, None).with(Library::Checkout)
    },
    Allocator { runs: Runs::Only(&[]), ..Allocator::new("coreheap-scoped", None) },
    Allocator {
        binary: "coreheap-scoped",
        environment: &[("IN_ONE_HEAP", "1")],
        runs: Runs::Only(&[]),
        ..Allocator::new("coreheap-in-heap", None)
    },
    Allocator { runs: Runs::Only(&[]), ..Allocator::new(BASELINE, None).with(Library::Checkout) },
    Allocator {
        runs: Runs::Only(&["malloc-realloc", "server"]),
        // With two threads it is tens of times slower than the others.
        share: 0.1,
        ..Allocator::new("dlmalloc", Some("dlmalloc"))
    },
    Allocator {
        binary: JEMALLOC,
        environment: &[("_RJEM_MALLOC_CONF", "background_thread:true")],
        runs: IDLE,
        ..Allocator::new("jemalloc-background", JEMALLOC_CRATE)
    },
    // jemalloc's own delay is 10 s, and the cases wait for 3. This has coreheap's.
    Allocator {
        binary: JEMALLOC,
        environment: &[("_RJEM_MALLOC_CONF", "background_thread:true,dirty_decay_ms:1000")],
        runs: IDLE,
        ..Allocator::new("jemalloc-1s", JEMALLOC_CRATE)
    },
    Allocator {
        binary: "tcmalloc",
        environment: &[RSEQ_FOR_TCMALLOC, ("TCMALLOC_RELEASE_BYTES_PER_SECOND", "1073741824")],
        runs: IDLE,
        ..Allocator::new("tcmalloc-release", TCMALLOC_CRATE)
    },
    Allocator {
        binary: COREHEAP,
        runs: Runs::Speed,
        ..Allocator::new(CONTROL, None).with(Library::Checkout)
    },
];
