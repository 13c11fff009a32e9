//! Medians and ratios over the rounds, and geometric means over the workloads.

use super::estimate::Estimate;
use crate::allocators::{ALLOCATORS, CONTROL, REFERENCE};
use crate::kind::Kind;
use crate::results::{Case, Measured, Run};
use crate::suite;

/// One figure of a run.
pub type Metric = fn(&Measured) -> f64;

const MIB: f64 = (1 << 20) as f64;

/// Wall time in nanoseconds per operation.
pub const TIME: Metric = |run| run.seconds * 1e9 / run.operations.unwrap_or(1) as f64;
pub const CPU_TIME: Metric = |run| run.cpu_seconds * 1e9 / run.operations.unwrap_or(1) as f64;
pub const PEAK_MIB: Metric = |run| run.peak_rss as f64 / MIB;
pub const RSS_MIB: Metric = |run| run.rss.unwrap_or(0) as f64 / MIB;

/// All runs of one case.
pub struct Row<'a> {
    pub case: &'a Case,
    runs: Vec<&'a Run>,
}

impl Row<'_> {
    pub fn is_among(&self, kinds: &[Kind]) -> bool {
        suite::kind_of(&self.case.workload).is_some_and(|kind| kinds.contains(&kind))
    }

    /// An allocator's figures in rising order.
    pub fn sorted(&self, allocator: &str, metric: Metric) -> Vec<f64> {
        let runs = self.runs.iter().filter(|run| run.allocator == allocator);
        let mut values: Vec<_> = runs.map(|run| metric(&run.measured)).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    pub fn median(&self, allocator: &str, metric: Metric) -> Option<f64> {
        let values = self.sorted(allocator, metric);
        let last = values.len().checked_sub(1)?;
        Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
    }

    /// The mean of the ratios within each round. Allocators that never met in one are compared by
    /// their medians, with no interval.
    pub fn ratio(&self, allocator: &str, to: &str, metric: Metric) -> Option<Estimate> {
        let runs = |name| self.runs.iter().filter(move |run| run.allocator == name);
        let within_round = |ours: &&Run| {
            let theirs = runs(to).find(|run| run.round == ours.round)?;
            Some(metric(&ours.measured) / metric(&theirs.measured))
        };
        Estimate::of(&runs(allocator).filter_map(within_round).collect::<Vec<_>>())
            .or_else(|| Estimate::of(&[self.median(allocator, metric)? / self.median(to, metric)?]))
    }
}

pub struct Summary<'a> {
    pub rows: Vec<Row<'a>>,
    /// The allocators that have any run, in the usual order, without the control.
    pub allocators: Vec<&'static str>,
}

impl<'a> Summary<'a> {
    pub fn of(runs: impl Iterator<Item = &'a Run>) -> Self {
        let mut rows = Vec::<Row>::new();
        for run in runs {
            match rows.iter_mut().find(|row| *row.case == run.case) {
                Some(row) => row.runs.push(run),
                None => rows.push(Row { case: &run.case, runs: vec![run] }),
            }
        }
        rows.sort_by_key(|row| {
            (suite::entries().position(|entry| entry.name == row.case.workload), row.case.threads)
        });
        let ran =
            |name: &&str| rows.iter().flat_map(|row| &row.runs).any(|run| run.allocator == *name);
        let names = ALLOCATORS.iter().map(|allocator| allocator.name);
        let allocators = names.filter(|&name| name != CONTROL).filter(ran).collect();
        Self { rows, allocators }
    }

    /// The allocator that ratios refer to: the usual one if it ran, or else the last.
    pub fn reference(&self) -> &'static str {
        match self.allocators.last() {
            Some(last) if !self.allocators.contains(&REFERENCE) => last,
            _ => REFERENCE,
        }
    }

    /// The rows of these kinds, workload by workload.
    pub fn workloads(&self, kinds: &[Kind]) -> impl Iterator<Item = &[Row<'a>]> {
        let workloads = self.rows.chunk_by(|a, b| a.case.workload == b.case.workload);
        workloads.filter(|rows| rows[0].is_among(kinds))
    }

    /// The geometric mean of `allocator`'s ratios to `to`, in which a workload counts once however
    /// many thread counts it ran with. There is none if either lacks a case or nothing of a kind
    /// ran, since means over different cases cannot be compared.
    pub fn mean(
        &self,
        allocator: &str,
        to: &str,
        metric: Metric,
        over: &[Kind],
    ) -> Option<Estimate> {
        if over.iter().any(|&kind| self.workloads(&[kind]).next().is_none()) {
            return None;
        }
        let of_workload = |rows: &[Row]| {
            let ratios = rows.iter().map(|row| row.ratio(allocator, to, metric));
            Estimate::mean(&ratios.collect::<Option<Vec<_>>>()?)
        };
        Estimate::mean(&self.workloads(over).map(of_workload).collect::<Option<Vec<_>>>()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binaries::Profile;

    const RUST: &[Kind] = &[Kind::Synthetic, Kind::Application];

    /// Runs of a thousand million operations, so that their seconds are their `TIME`.
    fn runs(runs: &[(&str, &str, f64)]) -> Vec<Run> {
        let run = |(&(workload, allocator, seconds), round): (&(&str, &str, f64), _)| {
            let (threads, profile) = (Some(1), Profile::Release);
            let operations = Some(1_000_000_000);
            Run {
                case: Case { workload: workload.into(), threads, scale: 1.0, profile },
                allocator: allocator.into(),
                version: String::new(),
                round,
                measured: Measured { operations, seconds, peak_rss: 1, ..Measured::default() },
            }
        };
        runs.iter().zip(0..).map(run).collect()
    }

    #[test]
    fn medians_of_odd_and_even_numbers_of_rounds() {
        let runs = runs(&[9.0, 1.0, 2.0, 4.0].map(|seconds| ("trees", "glibc", seconds)));
        let median = |rounds| Summary::of(runs.iter().take(rounds)).rows[0].median("glibc", TIME);
        assert_eq!([median(1), median(3), median(4)], [Some(9.0), Some(2.0), Some(3.0)]);
    }

    #[test]
    fn means_are_geometric_and_need_every_case() {
        let runs = runs(&[
            ("trees", "mimalloc", 1.0),
            ("trees", "glibc", 8.0),
            ("trees", "jemalloc", 1.0),
            ("json", "mimalloc", 2.0),
            ("json", "glibc", 1.0),
        ]);
        let summary = Summary::of(runs.iter());
        let mean =
            |allocator, over| summary.mean(allocator, "mimalloc", TIME, over).map(Estimate::value);
        assert!((mean("glibc", RUST).unwrap() - 2.0).abs() < 1e-9);
        assert!((mean("glibc", &[Kind::Application]).unwrap() - 0.5).abs() < 1e-9);
        assert_eq!(mean("jemalloc", RUST), None);
        assert_eq!(mean("glibc", &[Kind::Application, Kind::Preloaded]), None);
    }

    #[test]
    fn a_workload_counts_once_at_any_number_of_thread_counts() {
        let pair = |workload, seconds| [(workload, "mimalloc", 1.0), (workload, "glibc", seconds)];
        let the_loop = pair("malloc-realloc", 0.25);
        let mut runs = runs(&[the_loop, the_loop, the_loop, pair("trees", 16.0)].concat());
        runs.iter_mut().enumerate().for_each(|(index, run)| run.case.threads = Some(1 + index / 2));
        let mean = Summary::of(runs.iter()).mean("glibc", "mimalloc", TIME, &[Kind::Synthetic]);
        assert_eq!(mean.unwrap().to_string(), "2.000");
    }

    #[test]
    fn a_slow_round_does_not_widen_the_interval() {
        let round = |seconds| [("trees", "mimalloc", seconds), ("trees", "glibc", 2.0 * seconds)];
        let mut runs = runs(&[1.0, 5.0, 2.0].map(round).concat());
        runs.iter_mut().zip(0..).for_each(|(run, index)| run.round = index / 2);
        let ratio = Summary::of(runs.iter()).rows[0].ratio("glibc", "mimalloc", TIME);
        assert_eq!(ratio.unwrap().to_string(), "2.000 (2.00-2.00)");
    }
}
