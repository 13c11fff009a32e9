//! Keeping each arena within one NUMA node.
//!
//! The usual rule, such as `heaps[cpu / 2]`, stays wherever it does that already. Where it does
//! not, as when the even CPUs are on one node and the odd on the other, each node gets its share of
//! the arenas and deals them out among its own CPUs.

use super::numbering::stripe_by_number;
use crate::segments::Node;
use crate::settings::{Settings, Sharing};
use crate::sync::Relaxed;
use crate::sys::CpuId;
use crate::units::{ArenaId, StripeId};

/// Only set-up writes this. Publishing the settings afterwards makes the writes visible to other
/// threads.
pub(crate) static NODES: Nodes = Nodes::new();

/// How many arenas new blocks may come from, or 0 for all. Only C's `mallopt` writes it.
pub(crate) static MOST_ARENAS: Relaxed<usize> = Relaxed::zero();

/// Where a CPU gets its blocks.
#[inline]
pub(crate) fn stripe_of(cpu: CpuId, settings: &Settings) -> StripeId {
    let is_listed = settings.sharing == Sharing::ByNode && cpu.index() < settings.cpus;
    let stripe = if is_listed { NODES.stripe_of(cpu) } else { stripe_by_number(cpu, settings) };
    let stripe = match MOST_ARENAS.get() {
        0 => stripe,
        most => StripeId::new(stripe.index() % (most * StripeId::PER_ARENA)),
    };
    // `HEAP_COUNT=1` is one heap, and without caches an arena is a plain locked one.
    let is_one_heap = settings.sharing == Sharing::Evenly && settings.heap_count == 1;
    if is_one_heap || settings.cache == 0 { stripe.arena().stripe(0) } else { stripe }
}

/// The NUMA node of each CPU and arena. Nodes are numbered from 1 in the order in which they are
/// listed, and 0 means unknown.
pub(crate) struct Nodes {
    of_cpu: [Relaxed<u8>; CpuId::LIMIT],
    of_arena: [Relaxed<u8>; ArenaId::LIMIT],
    /// For [`Sharing::ByNode`].
    stripe_of_cpu: [Relaxed<u8>; CpuId::LIMIT],
}

impl Nodes {
    const fn new() -> Self {
        Self {
            of_cpu: [const { Relaxed::zero() }; CpuId::LIMIT],
            of_arena: [const { Relaxed::zero() }; ArenaId::LIMIT],
            stripe_of_cpu: [const { Relaxed::zero() }; CpuId::LIMIT],
        }
    }

    /// Reads the topology from `for_each_cpu`, which lists the CPUs node by node. Returns the
    /// settings, adjusted so that no arena spans two nodes and each node has at least one.
    pub(crate) fn fit(
        &self,
        settings: Settings,
        for_each_cpu: impl FnOnce(&mut dyn FnMut(CpuId, u32)),
    ) -> Settings {
        let (mut count, mut last) = (0, None);
        // With one arena there is nothing to adjust: either the user asked for one, or there are
        // very few CPUs.
        if settings.heap_count > 1 {
            for_each_cpu(&mut |cpu, node| {
                if let Some(entry) =
                    self.of_cpu.get(cpu.index()).filter(|_| cpu.index() < settings.cpus)
                {
                    count =
                        (count + usize::from(last.replace(node) != Some(node))).min(ArenaId::LIMIT);
                    entry.set(count as u8);
                }
            });
        }
        if count < 2 || self.label_arenas(&settings) {
            return settings;
        }
        let settings = Settings {
            heap_count: settings.heap_count.max(count),
            sharing: Sharing::ByNode,
            ..settings
        };
        self.deal(count, &settings);
        settings
    }

    /// Each CPU with its node.
    fn cpus(&self, settings: &Settings) -> impl Iterator<Item = (CpuId, u8)> + Clone {
        (0..).map(CpuId).zip(self.of_cpu.iter().map(Relaxed::get)).take(settings.cpus)
    }

    /// Notes the node of each arena under the usual rule. Returns whether each has only one.
    fn label_arenas(&self, settings: &Settings) -> bool {
        self.cpus(settings).filter(|&(_, node)| node != 0).all(|(cpu, node)| {
            let before = self.label(stripe_by_number(cpu, settings).arena()).replace(node);
            before == 0 || before == node
        })
    }

    /// Gives each of `count` nodes one arena, and shares out the rest in proportion to the nodes'
    /// CPUs.
    fn deal(&self, count: usize, settings: &Settings) {
        self.of_arena.iter().for_each(|label| label.set(0));
        let members =
            |node: usize| self.cpus(settings).filter(move |&(_, its)| usize::from(its) == node);
        let online = self.cpus(settings).filter(|&(_, node)| node != 0).count().max(1);
        let (mut first_arena, mut cpus_so_far) = (0, 0);
        for node in 1..=count {
            let len = members(node).count();
            cpus_so_far += len;
            let end_arena = node + (settings.heap_count - count) * cpus_so_far / online;
            for (rank, (cpu, _)) in members(node).enumerate() {
                let arena =
                    ArenaId::new(first_arena + rank * (end_arena - first_arena) / len.max(1));
                self.label(arena).set(node as u8);
                self.stripe_entry(cpu).set(arena.stripe(rank).index() as u8);
            }
            first_arena = end_arena;
        }
        // A CPU that is offline has no node yet.
        for (cpu, _) in members(0) {
            self.stripe_entry(cpu).set(stripe_by_number(cpu, settings).index() as u8);
        }
    }

    #[inline]
    fn label(&self, arena: ArenaId) -> &Relaxed<u8> {
        &self.of_arena[arena.index() % ArenaId::LIMIT]
    }

    #[inline]
    fn stripe_entry(&self, cpu: CpuId) -> &Relaxed<u8> {
        &self.stripe_of_cpu[cpu.index() % CpuId::LIMIT]
    }

    /// A CPU's stripe under [`Sharing::ByNode`].
    #[inline]
    pub(super) fn stripe_of(&self, cpu: CpuId) -> StripeId {
        StripeId::new(self.stripe_entry(cpu).get().into())
    }

    /// The pool that an arena's segments come from.
    #[inline]
    pub(super) fn of(&self, arena: ArenaId) -> Node {
        Node::new(self.label(arena).get().saturating_sub(1).into())
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::collections::BTreeSet;
    use std::vec::Vec;

    use super::*;

    type NodeOf = fn(u32) -> u32;

    /// A machine whose CPU `n` is on node `node_of(n)`, with the arena of each CPU.
    fn fitted(cpus: u32, arenas: Option<usize>, node_of: NodeOf) -> (Nodes, Settings, Vec<usize>) {
        let settings = Settings {
            cpus: cpus as usize,
            heap_count: arenas.unwrap_or((cpus as usize).div_ceil(2).min(ArenaId::LIMIT)),
            sharing: if arenas.is_some() { Sharing::Evenly } else { Sharing::Pairs },
            cache: 1,
            ..Settings::ONE_HEAP
        };
        let (nodes, mut listed) = (Nodes::new(), Vec::from_iter(0..cpus));
        listed.sort_by_key(|&cpu| node_of(cpu));
        let settings = nodes
            .fit(settings, |visit| listed.iter().for_each(|&cpu| visit(CpuId(cpu), node_of(cpu))));
        let stripe = |cpu| match settings.sharing {
            Sharing::ByNode => nodes.stripe_of(cpu),
            _ => stripe_by_number(cpu, &settings),
        };
        let arenas = (0..cpus).map(|cpu| stripe(CpuId(cpu)).arena().index()).collect();
        (nodes, settings, arenas)
    }

    #[test]
    fn no_arena_spans_two_nodes_whatever_their_count() {
        let machines: [(u32, NodeOf); 6] = [
            (16, |cpu| cpu / 8),
            (16, |cpu| cpu / 4 % 2),
            (16, |cpu| cpu % 2),
            (14, |cpu| cpu / 7),
            (64, |cpu| [0, 2, 5, 5][cpu as usize % 4]),
            (384, |cpu| cpu / 96 % 2),
        ];
        for (cpus, node_of) in machines {
            for count in (2..=ArenaId::LIMIT).map(Some).chain([None]) {
                let (_, settings, arenas) = fitted(cpus, count, node_of);
                let pairs = BTreeSet::from_iter(arenas.iter().zip((0..cpus).map(node_of)));
                let used = BTreeSet::from_iter(&arenas);
                assert_eq!(pairs.len(), used.len(), "{cpus} CPUs, {count:?} arenas: {arenas:?}");
                assert!(used.iter().all(|&&arena| arena < settings.heap_count));
                assert!(used.len() + 1 >= settings.heap_count.min(cpus as usize / 2), "{arenas:?}");
            }
        }
    }

    #[test]
    fn the_usual_rule_stays_where_it_fits() {
        assert_eq!(fitted(8, None, |cpu| cpu / 2 % 2).2, [0, 0, 1, 1, 2, 2, 3, 3]);
        assert_eq!(fitted(8, None, |cpu| cpu % 2).2, [0, 2, 0, 2, 1, 3, 1, 3]);
        assert_eq!(fitted(8, Some(2), |cpu| cpu / 2 % 2).2, [0, 0, 1, 1, 0, 0, 1, 1]);
        assert_eq!(fitted(8, Some(1), |cpu| cpu % 2).2, [0; 8]);
    }

    #[test]
    fn each_node_has_a_pool() {
        let (nodes, ..) = fitted(16, None, |cpu| cpu / 4 % 2);
        let pools = (0..8).map(|arena| nodes.of(ArenaId::new(arena)));
        assert!(pools.eq([0, 0, 1, 1, 0, 0, 1, 1].map(Node::new)));
    }
}
