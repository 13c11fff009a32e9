//! Arenas keep to NUMA nodes. These need a machine with several, such as that of `ci/vm.sh`.

use std::collections::BTreeMap;

use coreheap::{heap_count, heap_of, purge};

use crate::support::MIB;
use crate::support::block::Block;
use crate::support::child::{Child, skip_unless};
use crate::support::linux::cpus;
use crate::support::runner::Case;
use crate::support::setup::DEFAULT;

pub fn cases() -> Vec<Case> {
    cases![[DEFAULT] => [no_arena_spans_two, memory_passes_within_one_first]]
}

/// The node of a CPU that the system lists.
fn node_of(cpu: usize) -> Option<usize> {
    let entries = std::fs::read_dir(format!("/sys/devices/system/cpu/cpu{cpu}")).ok()?;
    entries
        .flatten()
        .find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}

/// Whether a way of giving arenas to these CPUs keeps each arena within a node.
pub fn fits(
    cpus: impl IntoIterator<Item = usize>,
    mut arena_of: impl FnMut(usize) -> usize,
) -> bool {
    let mut nodes = BTreeMap::new();
    let mut listed = cpus.into_iter().filter_map(|cpu| Some((cpu, node_of(cpu)?)));
    listed.all(|(cpu, node)| *nodes.entry(arena_of(cpu)).or_insert(node) == node)
}

/// The CPUs that the process may use, which must be on more than one node.
fn allowed_cpus() -> Vec<usize> {
    let ids = Vec::from_iter((0..cpus::count()).map(cpus::move_to));
    skip_unless(!fits(ids.iter().copied(), |_| 0), "CPUs of two NUMA nodes");
    ids
}

/// Those that the parent has named. A child inherits the parent's one CPU, so it cannot ask.
fn given_cpus() -> Vec<usize> {
    std::env::var("CASE_CPU_IDS").unwrap().split(' ').map(|id| id.parse().unwrap()).collect()
}

fn arena_of_cpu(cpu: usize) -> usize {
    cpus::pin_to_id(0, cpu);
    purge();
    heap_of(Block::new(MIB).start()).unwrap()
}

fn no_arena_spans_two() {
    fn check() {
        assert!(fits(given_cpus(), arena_of_cpu), "{} arenas", heap_count());
    }
    let ids = Vec::from_iter(allowed_cpus().iter().map(usize::to_string)).join(" ");
    Child::new(check).env("CASE_CPU_IDS", &ids).output();
    for count in ["2", "3", "5", "7", "13", "128"] {
        Child::new(check).env("CASE_CPU_IDS", &ids).env("HEAP_COUNT", count).output();
    }
}

fn memory_passes_within_one_first() {
    fn check() {
        let [near, far, here] = given_cpus()[..] else { panic!("three CPUs are needed") };
        purge();
        let build = |cpu| {
            cpus::pin_to_id(0, cpu);
            Vec::from_iter((0..12).map(|_| Block::new(MIB)))
        };
        let starts = |blocks: Vec<Block>| Vec::from_iter(blocks.iter().map(|it| it.start().addr()));
        let [near, far] = [near, far].map(build).map(starts);
        cpus::pin_to_id(0, here);
        for block in [(); 4].map(|()| Block::new(MIB)) {
            let overlaps = |start: &usize| start.abs_diff(block.start().addr()) < MIB;
            assert!(near.iter().any(overlaps) && !far.iter().any(overlaps));
        }
    }
    // By their numbers alone, the first CPU of the next node would be asked before any other.
    let ids = allowed_cpus();
    let border = ids.windows(2).position(|pair| node_of(pair[0]) != node_of(pair[1])).unwrap();
    skip_unless(border >= 2, "two arenas on the first node");
    let ids = format!("{} {} {}", ids[0], ids[border + 1], ids[border]);
    Child::new(check).env("CASE_CPU_IDS", ids).env("COREHEAP_DECAY", "never").output();
}
