//! Turns the options into the list of what is run.

use std::collections::HashSet;

use workloads::available_cpus;

use crate::allocators::{ALLOCATORS, Allocator, BASELINE, Runs};
use crate::binaries::{Binary, Profile};
use crate::kind::{GROUPS, Kind};
use crate::options::Options;
use crate::programs::Program;
use crate::results::Case;
use crate::suite::{self, Entry};

/// One case, and the allocators that run it in each round.
pub struct Heat {
    pub case: Case,
    pub allocators: Vec<&'static Allocator>,
    pub kind: Kind,
}

impl Heat {
    /// Whether being stopped leaves its result as it is. The server, the memory cases and the
    /// times of single calls go by the clock.
    pub fn can_take_turns(&self) -> bool {
        self.kind != Kind::Memory && !self.needs_wrk() && self.case.profile != Profile::Timed
    }

    pub fn needs_wrk(&self) -> bool {
        self.case.workload == "server"
    }

    pub fn binary(&self, allocator: &'static Allocator) -> Binary {
        Binary { allocator, profile: self.case.profile, kind: self.kind }
    }
}

pub fn heats(options: &Options) -> Vec<Heat> {
    let mut heats = Vec::new();
    for entry in suite::entries().filter(|entry| is_chosen(entry, options)) {
        for threads in thread_counts(&entry, options) {
            for &profile in &options.profiles {
                let case =
                    Case { workload: entry.name.into(), threads, scale: options.scale, profile };
                let allocators = allocators(&entry, options);
                if !allocators.is_empty() && suits_its_profile(&case, entry.kind) {
                    heats.push(Heat { case, allocators, kind: entry.kind });
                }
            }
        }
    }
    heats
}

/// All that the heats need built, each once.
pub fn binaries(heats: &[Heat]) -> Vec<Binary> {
    let all = heats.iter().flat_map(|heat| heat.allocators.iter().map(|one| heat.binary(one)));
    let mut seen = HashSet::new();
    all.filter(|binary| seen.insert((binary.profile.name(), binary.file_name()))).collect()
}

fn is_chosen(entry: &Entry, options: &Options) -> bool {
    let named = |name: &str| options.workloads.iter().any(|chosen| chosen == name);
    let is_default = options.workloads.is_empty() && entry.kind.is_default();
    is_default || named(entry.name) || GROUPS.iter().any(|one| one.0 == entry.kind && named(one.1))
}

fn thread_counts(entry: &Entry, options: &Options) -> Vec<Option<usize>> {
    let Some(own) = entry.threads else { return vec![None] };
    if options.threads.is_empty() || !Program::named(entry.name).is_none_or(Program::takes_threads)
    {
        return own.counts().into_iter().map(Some).collect();
    }
    options.threads.iter().map(|threads| Some(threads.get())).collect()
}

fn suits_its_profile(case: &Case, kind: Kind) -> bool {
    match case.profile {
        Profile::Release => true,
        Profile::Lto => !kind.is_preloaded(),
        // A call's time would otherwise be that of waiting for a CPU, which `wrk` needs too.
        Profile::Timed => {
            let has_cpus = case.threads.is_some_and(|threads| threads <= available_cpus());
            has_cpus && case.workload != "server" && !kind.is_preloaded()
        }
    }
}

fn allocators(entry: &Entry, options: &Options) -> Vec<&'static Allocator> {
    let is_chosen = |allocator: &&Allocator| match (&options.allocators[..], allocator.runs) {
        _ if allocator.name == BASELINE && options.baseline.is_some() => true,
        ([], Runs::All) => true,
        ([], Runs::Speed) => entry.kind != Kind::Memory,
        ([], Runs::Only(workloads)) => workloads.contains(&entry.name),
        (names, _) => names.iter().any(|name| name == allocator.name),
    };
    let can_run =
        |allocator: &&Allocator| allocator.library.is_some() || !entry.kind.is_preloaded();
    ALLOCATORS.iter().filter(is_chosen).filter(can_run).collect()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn built_for(arguments: &str) -> String {
        let options = Options::parse_from(["compare"].into_iter().chain(arguments.split(' ')));
        let mut names: Vec<_> = binaries(&heats(&options)).iter().map(Binary::file_name).collect();
        names.sort();
        names.join(" ")
    }

    #[test]
    fn only_what_was_asked_for_is_built() {
        let expected = "coreheap coreheap-applications coreheap-baseline \
            coreheap-baseline-applications libcoreheap-baseline.so libcoreheap.so libmimalloc.so \
            mimalloc mimalloc-applications";
        assert_eq!(built_for("-a coreheap,coreheap-baseline,mimalloc -b old"), expected);
        assert_eq!(built_for("-a glibc -w held-out"), "glibc-held-out");
    }
}
