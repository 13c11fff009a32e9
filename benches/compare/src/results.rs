//! The raw results: `results.jsonl`, with one line for each machine and one for each run.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::binaries::Profile;

const FILE: &str = "results.jsonl";

/// What the allocators are compared on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub workload: String,
    /// `None` for a memory case, which has its own threads.
    pub threads: Option<usize>,
    pub scale: f64,
    pub profile: Profile,
}

impl Case {
    pub fn label(&self) -> String {
        let threads = self.threads.map(|threads| format!("/{threads}"));
        let scale = (self.scale != 1.0).then(|| format!(" at scale {}", self.scale));
        format!("{}{}{}", self.workload, threads.unwrap_or_default(), scale.unwrap_or_default())
    }
}

/// What a contestant prints about its own run. Sizes are in bytes.
#[derive(Default, Serialize, Deserialize)]
pub struct Measured {
    /// The result of a timed workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operations: Option<u64>,
    /// The result of a memory case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rss: Option<u64>,
    /// These two come from a run whose calls were timed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_call_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p9999_call_ns: Option<u64>,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_rss: u64,
    pub faults: u64,
    pub mode: String,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub case: Case,
    pub allocator: String,
    pub version: String,
    /// When its round of this case began, in microseconds since 1970. Runs that share this are
    /// compared with each other.
    pub round: u64,
    #[serde(flatten)]
    pub measured: Measured,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line<R> {
    Machine { machine: String },
    Run(R),
}

#[derive(Default)]
pub struct Results {
    pub machines: Vec<String>,
    pub runs: Vec<Run>,
}

impl Results {
    pub fn exist_in(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let text = fs::read_to_string(&path).with_context(|| path.display().to_string())?;
        let mut results = Self::default();
        for (line, number) in text.lines().zip(1..) {
            let place = || format!("{}, line {number}, is not a result", path.display());
            match serde_json::from_str::<Line<Run>>(line).with_context(place)? {
                Line::Machine { machine } => results.add_machine(machine),
                Line::Run(run) => results.runs.push(run),
            }
        }
        Ok(results)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let machines = self.machines.iter().cloned().map(|machine| Line::Machine { machine });
        let mut text = String::new();
        for line in machines.chain(self.runs.iter().map(Line::Run)) {
            text += &serde_json::to_string(&line)?;
            text.push('\n');
        }
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(folder.join(FILE), text))
            .with_context(|| format!("cannot write to {}", folder.display()))
    }

    pub fn add_machine(&mut self, machine: String) {
        if !self.machines.contains(&machine) {
            self.machines.push(machine);
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.machines.into_iter().for_each(|machine| self.add_machine(machine));
        self.runs.extend(other.runs);
    }
}
