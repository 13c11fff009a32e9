//! Runs the contestants, one process at a time.

use std::path::Path;
use std::process::Command;
use std::time::UNIX_EPOCH;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::allocators::Allocator;
use crate::commands::{output_of, printed};
use crate::options::Options;
use crate::plan::{self, Heat};
use crate::preload::Job;
use crate::programs::Program;
use crate::results::{Measured, Results, Run};
use crate::{machine, race};

/// Runs every heat once a round, so that a slow spell of the machine hits all allocators alike.
/// Saves the results after each round, and returns the runs that failed.
pub fn interleaved(
    heats: &[Heat],
    options: &Options,
    results: &mut Results,
) -> Result<Vec<String>> {
    check_ready(heats)?;
    let job = |heat: &Heat| {
        Program::named(&heat.case.workload)
            .map(|program| Job::new(program, &heat.case, options.time_limit()))
            .transpose()
    };
    let jobs = heats.iter().map(job).collect::<Result<Vec<_>>>()?;
    results.add_machine(machine::describe());
    let runs_per_round: usize = heats.iter().map(|heat| heat.allocators.len()).sum();
    let progress = progress_bar(runs_per_round * options.rounds())?;
    let mut failures = Vec::new();
    for _ in 0..options.rounds() {
        for (heat, job) in heats.iter().zip(&jobs) {
            // Another allocator goes first in each round, also in one that is appended later.
            let count = heat.allocators.len();
            let first = results.runs.iter().filter(|run| run.case == heat.case).count() / count;
            let order: Vec<_> =
                heat.allocators.iter().copied().cycle().skip(first).take(count).collect();
            progress.set_message(heat.case.label());
            let round = UNIX_EPOCH.elapsed()?.as_micros() as u64;
            let measured = match job {
                Some(job) => measure_preloaded(heat, job, &order, options)?,
                None => measure(heat, &order, options)?,
            };
            for (allocator, measured) in order.iter().zip(measured) {
                match measured {
                    Ok(measured) => results.runs.push(Run {
                        case: heat.case.clone(),
                        allocator: allocator.name.into(),
                        version: heat.binary(allocator).version()?,
                        round,
                        measured,
                    }),
                    Err(error) => {
                        let name = format!("{} on {}", heat.case.label(), allocator.name);
                        progress.suspend(|| eprintln!("{name} failed: {error:#}"));
                        failures.push(name);
                    }
                }
            }
            progress.inc(count as u64);
        }
        results.save(&options.out)?;
    }
    progress.finish_and_clear();
    Ok(failures)
}

pub fn progress_bar(steps: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left  {msg}")?;
    Ok(ProgressBar::new(steps as u64).with_style(style))
}

/// Fails before the first run rather than minutes later.
fn check_ready(heats: &[Heat]) -> Result<()> {
    for binary in plan::binaries(heats) {
        binary.version()?;
    }
    let needs_wrk = heats.iter().any(Heat::needs_wrk);
    ensure!(
        !needs_wrk || Command::new("wrk").arg("--version").output().is_ok(),
        "the server workload needs `wrk`: install it, or choose others with --workloads"
    );
    Ok(())
}

/// One round of a heat: a result for each of the allocators.
fn measure(
    heat: &Heat,
    allocators: &[&'static Allocator],
    options: &Options,
) -> Result<Vec<Result<Measured>>> {
    let takes_turns = heat.can_take_turns() && !options.no_turns;
    let command = |&allocator: &&'static Allocator| -> Result<Command> {
        let path = heat.binary(allocator).path()?;
        let mut command = if takes_turns { Command::new(path) } else { limited(&path, options) };
        command.arg(&heat.case.workload).envs(allocator.environment.iter().copied());
        let mut scale = heat.case.scale;
        if let Some(threads) = heat.case.threads {
            command.args(["--threads", &threads.to_string()]);
            scale *= allocator.share;
        }
        command.args(["--scale", &scale.to_string()]);
        Ok(command)
    };
    let commands = allocators.iter().map(command).collect::<Result<Vec<_>>>()?;
    if !takes_turns {
        let alone = |mut command| Ok(serde_json::from_str(&output_of(&mut command)?)?);
        return Ok(commands.into_iter().map(alone).collect());
    }
    let measured = |finish: Result<race::Finish>| {
        let race::Finish { output, running_time } = finish?;
        // The process's own clock ran on while it was stopped.
        let seconds = running_time.as_secs_f64();
        Ok(Measured { seconds, ..serde_json::from_str(&printed(&output)?)? })
    };
    Ok(race::run(commands, options.time_limit()).into_iter().map(measured).collect())
}

/// The same for a preloaded program. It has no clock of its own, so without turns it races alone.
fn measure_preloaded(
    heat: &Heat,
    job: &Job,
    allocators: &[&'static Allocator],
    options: &Options,
) -> Result<Vec<Result<Measured>>> {
    let binaries: Vec<_> = allocators.iter().map(|allocator| heat.binary(allocator)).collect();
    let mut finishes = Vec::new();
    for racers in binaries.chunks(if options.no_turns { 1 } else { binaries.len() }) {
        let racers: Vec<_> = racers.iter().map(Some).collect();
        finishes.extend(job.race(&racers, options.time_limit())?);
    }
    let measured = |(finish, binary): (Result<race::Finish>, _)| {
        let finish = finish?;
        let seconds = finish.running_time.as_secs_f64();
        Ok(Measured { seconds, ..job.measured(binary, &finish)? })
    };
    Ok(finishes.into_iter().zip(&binaries).map(measured).collect())
}

/// A command that runs `program` until the timeout at most.
pub fn limited(program: &Path, options: &Options) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--foreground", "--verbose", &options.timeout.to_string()]).arg(program);
    command
}
