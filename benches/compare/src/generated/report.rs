//! The generated workloads on which coreheap has a cliff, and those on which it does worst.

use std::path::Path;

use workloads::Plan;

use super::figures::{Figures, PEERS, Row, SHORT_CALL_MS};
use crate::allocators::COREHEAP;
use crate::report::markdown::{figure, table};

struct Measure {
    title: &'static str,
    figure: fn(&Figures) -> Option<f64>,
    /// The most that coreheap may take, given the middle one of the peers' figures.
    limit: fn(f64) -> f64,
    /// The contestant's workload that gives the figure.
    workload: &'static str,
}

const MEASURES: [Measure; 3] = [
    Measure {
        title: "CPU time in ms: at most 1.5 times the middle peer's",
        figure: |figures| Some(figures.cpu_ms),
        limit: |middle| 1.5 * middle,
        workload: "generated",
    },
    Measure {
        title: "Peak RSS in MiB: at most 1.5 times the middle peer's, plus 16",
        figure: |figures| Some(figures.peak_mib),
        limit: |middle| 1.5 * middle + 16.0,
        workload: "generated",
    },
    Measure {
        title: "Longest call in CPU ms: notable above twice the middle peer's, and above 2",
        figure: |figures| figures.longest_call_ms,
        limit: |middle| 2.0 * middle.max(SHORT_CALL_MS),
        workload: "longest-call",
    },
];

impl Measure {
    fn of(&self, row: &Row, allocator: &str) -> Option<f64> {
        row.get(allocator).and_then(self.figure)
    }

    /// Zero where the peers' calls were not timed, since coreheap had no long one.
    fn middle(&self, row: &Row) -> f64 {
        let mut peers = PEERS.map(|peer| self.of(row, peer).unwrap_or(0.0));
        peers.sort_by(f64::total_cmp);
        peers[PEERS.len() / 2]
    }

    /// coreheap's figure as a share of its limit.
    fn share(&self, row: &Row) -> Option<f64> {
        Some(self.of(row, COREHEAP)? / (self.limit)(self.middle(row)))
    }

    fn misses(&self, row: &Row) -> bool {
        self.share(row) > Some(1.0)
    }

    fn cell(&self, row: &Row, allocator: &str) -> String {
        let value = self.of(row, allocator);
        let gave_up = value.is_some() && row[allocator].is_estimate;
        format!("{}{}", if gave_up { "~" } else { "" }, figure(value))
    }

    fn list(&self, rows: &[(usize, Row)], count: usize, binary: &Path) -> String {
        let mut ranked: Vec<_> =
            rows.iter().filter_map(|(seed, row)| Some((self.share(row)?, *seed, row))).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let allocators = || [COREHEAP].into_iter().chain(PEERS);
        let lines = ranked.iter().take(count).map(|&(share, seed, row)| {
            let start = [format!("{seed}: {}", Plan::new(seed)), figure(share)];
            start.into_iter().chain(allocators().map(|name| self.cell(row, name))).collect()
        });
        format!(
            "## {}\n\n{}\n\n{}\
             One alone: `{} {} --seed {}`\n\n",
            self.title,
            missing_seeds(rows, |row| self.misses(row)),
            table(
                ["Seed and workload", "Share of the limit"].into_iter().chain(allocators()),
                lines
            ),
            binary.display(),
            self.workload,
            ranked.first().map_or(0, |entry| entry.1),
        )
    }
}

/// Names every seed that misses, in the form that `--seeds` takes.
fn missing_seeds(rows: &[(usize, Row)], misses: impl Fn(&Row) -> bool) -> String {
    let missing = rows.iter().filter(|(_, row)| misses(row));
    let seeds: Vec<_> = missing.map(|(seed, _)| seed.to_string()).collect();
    let colon = if seeds.is_empty() { "" } else { ": " };
    format!("{} of {} miss{colon}{}.", seeds.len(), rows.len(), seeds.join(","))
}

fn is_cliff(row: &Row) -> bool {
    let [time, peak, _] = &MEASURES;
    time.misses(row) || peak.misses(row)
}

pub fn worst(rows: &[(usize, Row)], count: usize, binary: &Path) -> String {
    let lists = MEASURES.iter().map(|measure| measure.list(rows, count, binary));
    format!(
        "# Generated workloads\n\n{}\n\nNo cliff, in time or in peak RSS: {}\n\n{}\
         `~` marks a run that was so slow that it ended early. Its time is scaled up to the whole work.\n",
        crate::machine::describe(),
        missing_seeds(rows, is_cliff),
        lists.collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The peers take 20, 80 and 32 ms and MiB.
    fn row(cpu_ms: f64, peak_mib: f64) -> Row {
        let figures = |cpu_ms, peak_mib| Figures {
            cpu_ms,
            is_estimate: false,
            peak_mib,
            faults: 0,
            longest_call_ms: None,
        };
        let peers = PEERS.into_iter().zip([20.0, 80.0, 32.0].map(|both| figures(both, both)));
        let all = peers.chain([(COREHEAP, figures(cpu_ms, peak_mib))]);
        all.map(|(name, figures)| (name.into(), figures)).collect()
    }

    #[test]
    fn a_cliff_is_half_as_much_again_as_the_middle_peer_with_16_mib_to_spare() {
        let rows = [(5, row(48.0, 64.0)), (6, row(48.1, 1.0)), (7, row(1.0, 64.1))];
        assert_eq!(missing_seeds(&rows, is_cliff), "2 of 3 miss: 6,7.");
        assert_eq!(missing_seeds(&rows[..1], is_cliff), "0 of 1 miss.");
    }
}
