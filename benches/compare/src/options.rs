//! The command line.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::allocators::ALLOCATORS;
use crate::binaries::Profile;
use crate::kind::GROUPS;
use crate::suite;

/// Compares coreheap with other allocators. Lists are separated by commas.
#[derive(Parser)]
pub struct Options {
    /// Workloads or groups of them [default: all but held-out and memory]
    #[arg(short, long, value_delimiter = ',', value_parser = workload_names())]
    pub workloads: Vec<String>,

    /// Allocators [default: all; dlmalloc and the tuned peers run a few workloads, unless named here]
    #[arg(short, long, value_delimiter = ',', value_parser = allocator_names())]
    pub allocators: Vec<String>,

    /// Also run the coreheap in this checkout, as `coreheap-baseline`
    #[arg(short, long, value_name = "CHECKOUT")]
    pub baseline: Option<PathBuf>,

    /// Thread counts for every timed workload that can have threads [default: each workload's own]
    #[arg(short, long, value_delimiter = ',')]
    pub threads: Vec<NonZero<usize>>,

    /// Runs of each workload on each allocator [default: 5, and 1 of a generated workload]
    #[arg(short, long)]
    rounds: Option<NonZero<usize>>,

    /// How the contestants are built
    #[arg(short, long, value_delimiter = ',', default_value = "release")]
    pub profiles: Vec<Profile>,

    /// Multiplies the repetitions of a timed workload, and the size of a memory case
    #[arg(short, long, default_value = "1", value_parser = positive)]
    pub scale: f64,

    /// Let each run end before the next begins, instead of taking turns of 30 ms
    #[arg(long)]
    pub no_turns: bool,

    /// Seconds after which a run counts as failed
    #[arg(long, default_value = "120", value_parser = positive)]
    pub timeout: f64,

    /// Folder for the raw results, the report and the plots
    #[arg(short, long, default_value = "results")]
    pub out: PathBuf,

    /// Add to the results in that folder instead of replacing them
    #[arg(long)]
    pub append: bool,

    /// Run the binaries of the last build
    #[arg(long, conflicts_with = "build_only")]
    pub no_build: bool,

    /// Build, and run nothing
    #[arg(long)]
    pub build_only: bool,

    /// Run nothing, and make one report from the results in these folders
    #[arg(long, value_delimiter = ',', value_name = "FOLDERS", conflicts_with = "append")]
    pub merge: Option<Vec<PathBuf>>,

    /// Run this many generated workloads, from seed 0 on, beside glibc, jemalloc and mimalloc
    #[arg(short, long, value_name = "COUNT", group = "seeded", conflicts_with_all = NOT_SEEDED)]
    generated: Option<NonZero<usize>>,

    /// The same for these seeds only
    #[arg(long, value_delimiter = ',', group = "seeded", conflicts_with_all = NOT_SEEDED)]
    seeds: Option<Vec<usize>>,

    /// With generated workloads: a contestant's binary to judge in place of coreheap's
    #[arg(long, value_name = "BINARY", requires = "seeded")]
    pub subject: Option<PathBuf>,

    /// With generated workloads: use the peers' results that the folder has, and run the rest
    #[arg(long, requires = "seeded")]
    pub keep_peers: bool,

    /// With generated workloads: the length of each list of the worst
    #[arg(long, default_value = "12", value_name = "COUNT", requires = "seeded")]
    pub worst: usize,
}

/// The flags that mean nothing for generated workloads.
const NOT_SEEDED: [&str; 8] =
    ["workloads", "allocators", "baseline", "threads", "profiles", "scale", "append", "merge"];

impl Options {
    /// The generated workloads to run, if any were asked for.
    pub fn seeds(&self) -> Option<Vec<usize>> {
        self.seeds.clone().or(self.generated.map(|count| (0..count.get()).collect()))
    }

    pub fn time_limit(&self) -> Duration {
        Duration::try_from_secs_f64(self.timeout).unwrap_or(Duration::MAX)
    }

    pub fn rounds(&self) -> usize {
        self.rounds.map_or(if self.seeds().is_some() { 1 } else { 5 }, NonZero::get)
    }
}

fn workload_names() -> PossibleValuesParser {
    let groups = GROUPS.into_iter().map(|(_, name, about)| (name, about));
    let all = groups.chain(suite::entries().map(|entry| (entry.name, entry.about)));
    PossibleValuesParser::new(all.map(|(name, about)| PossibleValue::new(name).help(about)))
}

fn allocator_names() -> PossibleValuesParser {
    PossibleValuesParser::new(ALLOCATORS.iter().map(|allocator| allocator.name))
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| *number > 0.0 && number.is_finite());
    number.ok_or("expected a number above 0")
}
