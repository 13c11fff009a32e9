//! The list of timed workloads.

#[cfg(feature = "applications")]
use crate::applications::{
    configuration, index, interpreter, json, maps, numbers, pages, patterns, server, syntax,
    versions,
};
#[cfg(feature = "held-out")]
use crate::held_out::{graphql, jq, shaders};
use crate::synthetic::{
    batches, columns, false_sharing, growth, malloc_realloc, replacement, threads,
};
use crate::{Load, available_cpus};

/// A program that is timed.
pub struct Workload {
    pub name: &'static str,
    /// What it does, and what counts as one operation.
    pub about: &'static str,
    pub group: Group,
    pub threads: Threads,
    /// Does and checks the work, and returns the number of operations.
    pub run: fn(Load) -> usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// Does little but allocate.
    Synthetic,
    /// A real library or the server. Panics without the feature `applications`.
    Application,
    /// A real program that coreheap is not tuned on. Panics without the feature `held-out`.
    HeldOut,
}

/// The thread counts at which a workload runs unless others are asked for.
#[derive(Clone, Copy)]
pub enum Threads {
    Fixed(&'static [usize]),
    /// One per CPU, and at least two.
    PerCpu,
}

impl Threads {
    pub fn counts(self) -> Vec<usize> {
        match self {
            Self::Fixed(counts) => counts.to_vec(),
            Self::PerCpu => vec![available_cpus().max(2)],
        }
    }
}

/// Keeps a workload in the list when its code is not built.
macro_rules! with_feature {
    ($feature:literal, $run:path) => {{
        #[cfg(feature = $feature)]
        let run = $run;
        #[cfg(not(feature = $feature))]
        let run = |_| panic!("this workload needs a build with the feature `{}`", $feature);
        run
    }};
}

const ONE: Threads = Threads::Fixed(&[1]);

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "malloc-realloc",
        about: "allocate up to 128 B, reallocate, free; per iteration",
        group: Group::Synthetic,
        threads: Threads::Fixed(&[1, 2, 64]),
        run: malloc_realloc::run,
    },
    Workload {
        name: "batches",
        about: "allocate 1,000 small blocks, then free them; per block",
        group: Group::Synthetic,
        threads: ONE,
        run: batches::thousand,
    },
    Workload {
        name: "trees",
        about: "build and drop trees of 15 to a million nodes; per node",
        group: Group::Synthetic,
        threads: ONE,
        run: batches::trees,
    },
    Workload {
        name: "replace-small",
        about: "replace random blocks of 8 B to 1 KiB among 20,000; per block",
        group: Group::Synthetic,
        threads: Threads::PerCpu,
        run: replacement::small,
    },
    Workload {
        name: "replace-medium",
        about: "the same with 256 of 4 KiB to 1 MiB, written page by page; per block",
        group: Group::Synthetic,
        threads: Threads::PerCpu,
        run: replacement::medium,
    },
    Workload {
        name: "handoff",
        about: "one thread allocates and another frees; per block",
        group: Group::Synthetic,
        threads: Threads::PerCpu,
        run: threads::handoff,
    },
    Workload {
        name: "inheritance",
        about: "successive threads replace blocks in one live set; per block",
        group: Group::Synthetic,
        threads: Threads::PerCpu,
        run: threads::inheritance,
    },
    Workload {
        name: "waves",
        about: "waves of short threads; per block",
        group: Group::Synthetic,
        threads: Threads::Fixed(&[16]),
        run: threads::waves,
    },
    Workload {
        name: "false-sharing",
        about: "threads write to small blocks that they got side by side; per block",
        group: Group::Synthetic,
        threads: Threads::PerCpu,
        run: false_sharing::run,
    },
    Workload {
        name: "grow-small",
        about: "vectors and strings grow to between 16 B and 32 KiB; per buffer",
        group: Group::Synthetic,
        threads: ONE,
        run: growth::small,
    },
    Workload {
        name: "grow-large",
        about: "vectors and strings grow to between 64 KiB and 48 MiB; per buffer",
        group: Group::Synthetic,
        threads: ONE,
        run: growth::large,
    },
    Workload {
        name: "columns",
        about: "48 equal columns of 4 KiB to 1 MiB are walked in lockstep; per cell",
        group: Group::Synthetic,
        threads: ONE,
        run: columns::run,
    },
    Workload {
        name: "json",
        about: "serde_json parses, clones and prints; per record",
        group: Group::Application,
        threads: Threads::PerCpu,
        run: with_feature!("applications", json::run),
    },
    Workload {
        name: "syn",
        about: "syn parses a source file and prints it; per item",
        group: Group::Application,
        threads: ONE,
        run: with_feature!("applications", syntax::run),
    },
    Workload {
        name: "regex",
        about: "regex compiles patterns and searches with them; per pattern",
        group: Group::Application,
        threads: ONE,
        run: with_feature!("applications", patterns::run),
    },
    Workload {
        name: "string-maps",
        about: "hash maps and B-trees of strings; per entry",
        group: Group::Application,
        threads: Threads::PerCpu,
        run: with_feature!("applications", maps::run),
    },
    Workload {
        name: "toml",
        about: "toml parses and prints; per service",
        group: Group::Application,
        threads: ONE,
        run: with_feature!("applications", configuration::toml),
    },
    Workload {
        name: "yaml",
        about: "yaml-rust2 parses and prints; per service",
        group: Group::Application,
        threads: Threads::PerCpu,
        run: with_feature!("applications", configuration::yaml),
    },
    Workload {
        name: "markdown",
        about: "pulldown-cmark renders a site; per page",
        group: Group::Application,
        threads: ONE,
        run: with_feature!("applications", pages::markdown),
    },
    Workload {
        name: "templates",
        about: "minijinja fills in a template that the threads share; per page",
        group: Group::Application,
        threads: Threads::PerCpu,
        run: with_feature!("applications", pages::templates),
    },
    Workload {
        name: "rhai",
        about: "the rhai interpreter groups orders by customer; per order",
        group: Group::Application,
        threads: ONE,
        run: with_feature!("applications", interpreter::run),
    },
    Workload {
        name: "big-numbers",
        about: "num-bigint computes Pascal's triangle and a factorial; per pair",
        group: Group::Application,
        threads: ONE,
        run: with_feature!("applications", numbers::run),
    },
    Workload {
        name: "persistent-maps",
        about: "rpds edits two maps and keeps 2,000 versions; per edit",
        group: Group::Application,
        threads: ONE,
        run: with_feature!("applications", versions::run),
    },
    Workload {
        name: "parallel-index",
        about: "rayon builds an inverted index; per document",
        group: Group::Application,
        threads: Threads::PerCpu,
        run: with_feature!("applications", index::run),
    },
    Workload {
        name: "server",
        about: "tokio and hyper serve JSON to wrk on loopback; per request",
        group: Group::Application,
        threads: Threads::PerCpu,
        run: with_feature!("applications", server::run),
    },
    Workload {
        name: "graphql",
        about: "apollo-compiler lints a GraphQL schema and its queries; per type",
        group: Group::HeldOut,
        threads: ONE,
        run: with_feature!("held-out", graphql::run),
    },
    Workload {
        name: "shaders",
        about: "naga checks the types of a shader; per function",
        group: Group::HeldOut,
        threads: Threads::PerCpu,
        run: with_feature!("held-out", shaders::run),
    },
    Workload {
        name: "jaq",
        about: "jaq groups JSON orders and adds them up; per order",
        group: Group::HeldOut,
        threads: ONE,
        run: with_feature!("held-out", jq::run),
    },
];
