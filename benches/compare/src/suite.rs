//! Everything that can be run, in the order of the report.

use workloads::{Group, MEMORY_CASES, Threads, WORKLOADS};

use crate::kind::Kind;
use crate::programs::PROGRAMS;

pub struct Entry {
    pub name: &'static str,
    pub about: &'static str,
    pub kind: Kind,
    /// `None` for a memory case, which has its own threads.
    pub threads: Option<Threads>,
}

pub fn entries() -> impl Iterator<Item = Entry> {
    let entry = |name, about, kind, threads| Entry { name, about, kind, threads };
    let rust = WORKLOADS.iter().map(move |one| {
        let kind = match one.group {
            Group::Synthetic => Kind::Synthetic,
            Group::Application => Kind::Application,
            Group::HeldOut => Kind::HeldOut,
        };
        entry(one.name, one.about, kind, Some(one.threads))
    });
    let programs =
        PROGRAMS.iter().map(move |one| entry(one.name, one.about, one.kind, Some(one.threads)));
    let memory = MEMORY_CASES.iter().map(move |one| entry(one.name, one.about, Kind::Memory, None));
    rust.chain(programs).chain(memory)
}

pub fn kind_of(workload: &str) -> Option<Kind> {
    entries().find(|entry| entry.name == workload).map(|entry| entry.kind)
}
