//! Runs the models: all of them, or those named on the command line.

#![allow(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "the models use only part of the allocator"
)]

// The allocator's own source.
#[path = "../../src/arena/mod.rs"]
mod arena;
#[path = "../../src/cache/mod.rs"]
mod cache;
#[path = "../../src/free_block.rs"]
mod free_block;
#[path = "../../src/heap/mod.rs"]
mod heap;
#[path = "../../src/pages/mod.rs"]
mod pages;
#[path = "../../src/policy/mod.rs"]
mod policy;
#[path = "../../src/segments/mod.rs"]
mod segments;
#[path = "../../src/settings/mod.rs"]
mod settings;
#[path = "../../src/size_class.rs"]
mod size_class;
#[path = "../../src/stats/mod.rs"]
mod stats;
#[path = "../../src/sync/mod.rs"]
mod sync;
#[path = "../../src/units.rs"]
mod units;

// What it runs on here.
mod dimensions;
#[warn(dead_code, unused_imports)]
mod models;
mod shadow;
mod sys;

use std::process::ExitCode;
use std::time::Instant;

fn main() -> ExitCode {
    let names: Vec<String> = std::env::args().skip(1).collect();
    let known: Vec<&str> = models::ALL.iter().map(|model| model.name).collect();
    if names == ["--list"] {
        println!("{}", known.join("\n"));
        return ExitCode::SUCCESS;
    }
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("there is no model `{name}`; the models are: {}", known.join(", "));
        return ExitCode::from(2);
    }
    for model in models::ALL {
        if names.is_empty() || names.iter().any(|name| name == model.name) {
            eprint!("{:<24}", model.name);
            let started = Instant::now();
            let executions = model.check();
            eprintln!("ok {executions:>8} executions in {:.1} s", started.elapsed().as_secs_f32());
        }
    }
    ExitCode::SUCCESS
}
