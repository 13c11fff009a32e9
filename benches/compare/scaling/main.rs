//! Counts locks and shared writes on many pretended CPUs. `docs/scaling.md` has the method.

mod counts;
mod usage;
mod wandering;

use std::ffi::CStr;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, thread};

use lexopt::prelude::*;
use machine::{fake_clock, fake_cpus};
use usage::{cpu_time_ms, usage};
use workloads::{Group, Load, WORKLOADS, Workload};

#[global_allocator]
static ALLOC: whitebox::CoreHeap = whitebox::CoreHeap;

const USAGE: &str = "\
Prints a table of lock acquisitions and shared writes per thousand operations.

Usage: scaling [--cpus 2,16,256] [--scale 0.03] [WORKLOAD... | --wandering]
  --cpus   the numbers of CPUs to pretend, each with one thread
  --scale  each thread's work, as a share of what the comparison suite gives it
  --wandering  instead measures two threads that keep moving among the CPUs";

/// Workloads that hold tens of MiB or more for each thread, and the most CPUs that they get.
const MOST_CPUS: [(&str, usize); 5] =
    [("trees", 64), ("replace-medium", 64), ("grow-large", 16), ("json", 64), ("string-maps", 64)];

/// The variable that tells a child how many CPUs it has.
const CPUS: &CStr = c"SCALING_CPUS";

/// The runtime allocates before `main`, and the heap reads the machine then.
#[used]
#[unsafe(link_section = ".init_array")]
static PRETEND: extern "C" fn() = {
    extern "C" fn pretend() {
        // SAFETY: the name is a C string, and so is any value.
        let cpus =
            unsafe { machine::getenv(CPUS.as_ptr()).as_ref().map(|text| machine::atoi(text)) };
        if let Some(cpus) = cpus {
            fake_cpus::set_count(cpus as usize);
            fake_clock::stop();
        }
    }
    pretend
};

/// Moves the clock as if each of so many threads had had a real CPU: by the CPU time, shared among them.
fn keep_time(threads: usize) -> ! {
    let mut passed = 0;
    loop {
        thread::sleep(Duration::from_millis(4));
        let now = cpu_time_ms(&usage()) / threads as u64;
        fake_clock::pass(now.saturating_sub(passed));
        passed = now.max(passed);
    }
}

/// Prints one row. The first run makes the arenas and fills the caches, and only the second counts.
fn measure(workload: &Workload, cpus: usize, scale: f64) {
    thread::spawn(move || keep_time(cpus));
    // With fewer than ten pairs of buffers it would never reach its largest size.
    let scale = if workload.name == "grow-large" { scale.max(0.34) } else { scale };
    let load = Load { threads: cpus, cpus, scale };
    (workload.run)(load);
    counts::start();
    let operations = (workload.run)(load);
    let cells = counts::read().map(|count| rounded(count as f64 * 1000.0 / operations as f64));
    println!("| {} | {cpus} | {} |", workload.name, cells.join(" | "));
}

/// To two significant digits, or to a whole number.
fn rounded(rate: f64) -> String {
    let decimals = if rate == 0.0 { 0.0 } else { (1.0 - rate.log10().floor()).max(0.0) };
    format!("{rate:.*}", decimals as usize)
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let (mut cpus, mut scale, mut chosen) = (vec![2, 16, 256], 0.03, Vec::new());
    let mut is_wandering = false;
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("cpus") => {
                cpus =
                    parser.value()?.parse_with(|list| list.split(',').map(str::parse).collect())?
            }
            Long("scale") => scale = parser.value()?.parse()?,
            Long("wandering") => is_wandering = true,
            Long("help") | Short('h') => {
                println!("{USAGE}");
                return Ok(());
            }
            Value(name) => {
                let workload = WORKLOADS.iter().find(|workload| name == workload.name);
                chosen.push(workload.ok_or(format!("there is no workload {name:?}"))?);
            }
            _ => return Err(argument.unexpected().into()),
        }
    }
    if !cpus.iter().all(|cpus| (1..=1024).contains(cpus)) || !(1e-6..1e6).contains(&scale) {
        return Err("--cpus takes 1 to 1024, and --scale a number above 0".into());
    }
    if chosen.is_empty() {
        chosen.extend(WORKLOADS.iter().filter(|workload| workload.group != Group::HeldOut));
    }
    if let Ok(cpus) = env::var(CPUS.to_str()?) {
        let cpus: usize = cpus.parse()?;
        assert_eq!(whitebox::heap_count(), cpus.div_ceil(2).min(128), "the heap saw the real CPUs");
        if is_wandering {
            thread::spawn(|| keep_time(2));
            println!("| {cpus} | {} |", wandering::measure(cpus, scale).join(" | "));
        } else {
            measure(chosen[0], cpus, scale);
        }
        return Ok(());
    }

    if is_wandering {
        println!("| CPUs | {} |", wandering::HEADINGS.join(" | "));
        println!("|{}", "--:|".repeat(1 + wandering::HEADINGS.len()));
        return cpus.into_iter().try_for_each(|cpus| run_child("--wandering", cpus, scale));
    }
    println!("| Workload | CPUs | {} |", counts::HEADINGS.join(" | "));
    println!("|---|{}", "--:|".repeat(1 + counts::HEADINGS.len()));
    for workload in chosen {
        let most = MOST_CPUS.iter().find(|(name, _)| *name == workload.name);
        let mut counts: Vec<usize> =
            cpus.iter().map(|&cpus| most.map_or(cpus, |most| cpus.min(most.1))).collect();
        counts.dedup();
        counts.into_iter().try_for_each(|cpus| run_child(workload.name, cpus, scale))?;
    }
    Ok(())
}

/// Has a new process, and so a new heap, print one row.
fn run_child(what: &str, cpus: usize, scale: f64) -> Result<(), Box<dyn std::error::Error>> {
    let mut child = Command::new(env::current_exe()?);
    // The rseq sequences see the real CPUs. The portable path fills and empties its caches alike.
    child.env(CPUS.to_str()?, cpus.to_string()).env("COREHEAP_RSEQ", "off");
    let status = child.args([what, "--scale", &scale.to_string()]).status()?;
    if status.success() { Ok(()) } else { Err(format!("{what} failed on {cpus} CPUs").into()) }
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("scaling: {error}\n\n{USAGE}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
