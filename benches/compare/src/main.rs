//! Builds the workloads on each allocator, runs them interleaved, and writes tables and plots.

mod allocators;
mod binaries;
mod commands;
mod generated;
mod kind;
mod machine;
mod options;
mod plan;
mod preload;
mod programs;
mod race;
mod redis;
mod report;
mod results;
mod run;
mod suite;

use anyhow::{Result, ensure};
use clap::Parser;

use options::Options;
use programs::Program;
use results::Results;

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(folders) = &options.merge {
        let mut results = Results::default();
        for folder in folders {
            results.merge(Results::load(folder)?);
        }
        results.save(&options.out)?;
        return report::write(&results, &options.out);
    }

    if let Some(seeds) = options.seeds() {
        return generated::compare(&seeds, &options);
    }

    let heats = plan::heats(&options);
    ensure!(!heats.is_empty(), "these allocators and profiles run none of these workloads");
    if !options.no_build {
        preload::prepare(heats.iter().filter_map(|heat| Program::named(&heat.case.workload)))?;
        for binary in plan::binaries(&heats) {
            binary.build(options.baseline.as_deref())?;
        }
    }
    if options.build_only {
        return Ok(());
    }

    let append = options.append && Results::exist_in(&options.out);
    let mut results = if append { Results::load(&options.out)? } else { Results::default() };
    let failures = run::interleaved(&heats, &options, &mut results)?;
    report::write(&results, &options.out)?;
    ensure!(failures.is_empty(), "these runs failed:\n{}", failures.join("\n"));
    Ok(())
}
