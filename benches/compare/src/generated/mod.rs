//! Runs generated workloads on coreheap and three peers, and lists where coreheap does worst.

mod figures;
mod report;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use workloads::{Plan, ROUNDS};

use self::figures::{Figures, PEERS, Row, SHORT_CALL_MS};
use crate::allocators::{ALLOCATORS, COREHEAP};
use crate::binaries::{Binary, Profile};
use crate::commands::output_of;
use crate::kind::Kind;
use crate::options::Options;
use crate::results::Measured;
use crate::run;

const RAW: &str = "generated.json";
const REPORT: &str = "generated.md";

struct Contestant<'a> {
    name: &'static str,
    path: PathBuf,
    options: &'a Options,
}

impl<'a> Contestant<'a> {
    fn ready(name: &'static str, options: &'a Options) -> Result<Self> {
        let path = match &options.subject {
            Some(path) if name == COREHEAP => path.clone(),
            _ => {
                let allocator = ALLOCATORS.iter().find(|known| known.name == name).context(name)?;
                let binary = Binary { allocator, profile: Profile::Release, kind: Kind::Synthetic };
                if !options.no_build {
                    binary.build(None)?;
                }
                binary.version()?;
                binary.path()?
            }
        };
        let path = path.canonicalize().with_context(|| path.display().to_string())?;
        Ok(Self { name, path, options })
    }

    fn runs(&self, workload: &str, seed: usize) -> Result<Vec<Measured>> {
        let mut command = run::limited(&self.path, self.options);
        command.args([workload, "--seed", &seed.to_string()]);
        let run = |_| Ok(serde_json::from_str(&output_of(&mut command)?)?);
        (0..self.options.rounds()).map(run).collect()
    }

    fn figures(&self, seed: usize) -> Result<Figures> {
        let runs = self.runs("generated", seed)?;
        let done = |run: &Measured| run.operations.unwrap_or(0) as f64 / ROUNDS as f64;
        let least = |figure: &dyn Fn(&Measured) -> f64| {
            runs.iter().map(figure).fold(f64::INFINITY, f64::min)
        };
        Ok(Figures {
            cpu_ms: least(&|run| run.cpu_seconds * 1e3 / done(run)),
            is_estimate: runs.iter().all(|run| done(run) < 1.0),
            peak_mib: least(&|run| run.peak_rss as f64 / f64::from(1 << 20)),
            faults: least(&|run| run.faults as f64) as u64,
            longest_call_ms: None,
        })
    }

    /// Adds to `row` what it lacks of this contestant, and returns the longest call.
    fn complete(&self, row: &mut Row, seed: usize, times_calls: bool) -> Result<Option<f64>> {
        let mut figures = row.get(self.name).copied().map_or_else(|| self.figures(seed), Ok)?;
        if times_calls && figures.longest_call_ms.is_none() {
            let runs = self.runs("longest-call", seed)?;
            let least = runs.iter().filter_map(|run| run.longest_call_ns).min();
            figures.longest_call_ms = least.map(|ns| ns as f64 / 1e6);
        }
        row.insert(self.name.into(), figures);
        Ok(figures.longest_call_ms)
    }
}

fn load(folder: &Path) -> Result<BTreeMap<usize, Row>> {
    let path = folder.join(RAW);
    let text = if path.exists() { fs::read_to_string(&path)? } else { "{}".into() };
    serde_json::from_str(&text).with_context(|| format!("{} holds no results", path.display()))
}

pub fn compare(seeds: &[usize], options: &Options) -> Result<()> {
    let subject = Contestant::ready(COREHEAP, options)?;
    let peers = PEERS.map(|name| Contestant::ready(name, options));
    let peers = peers.into_iter().collect::<Result<Vec<_>>>()?;
    if options.build_only {
        return Ok(());
    }
    let folder = &options.out;
    fs::create_dir_all(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    let mut saved = if options.keep_peers { load(folder)? } else { BTreeMap::new() };
    let (progress, mut rows, mut failures) = (run::progress_bar(seeds.len())?, vec![], vec![]);
    for &seed in progress.wrap_iter(seeds.iter()) {
        let row = saved.entry(seed).or_default();
        row.remove(COREHEAP);
        let outcome = subject.complete(row, seed, true).and_then(|longest| {
            let stalls = longest > Some(SHORT_CALL_MS);
            peers.iter().try_for_each(|peer| peer.complete(row, seed, stalls).map(drop))
        });
        match outcome {
            Ok(()) => rows.push((seed, row.clone())),
            Err(error) => failures.push(format!("seed {seed} ({}): {error:#}", Plan::new(seed))),
        }
        fs::write(folder.join(RAW), serde_json::to_string(&saved)?)?;
    }
    progress.finish_and_clear();
    let text = report::worst(&rows, options.worst, &subject.path);
    fs::write(folder.join(REPORT), &text)?;
    println!("{text}");
    ensure!(failures.is_empty(), "these runs failed:\n{}", failures.join("\n"));
    Ok(())
}
