//! Describes where the results were measured.

use std::process::Command;
use std::{env, fs};

use crate::commands::output_of;

/// Variables with these in their names change how some allocator is built or behaves.
const SETTINGS: [&str; 6] =
    ["MALLOC", "HEAP", "GLIBC_TUNABLES", "LD_PRELOAD", "RUSTFLAGS", "CARGO_PROFILE_"];

pub fn describe() -> String {
    let settings: Vec<_> = env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
        .filter(|(name, _)| SETTINGS.iter().any(|setting| name.contains(setting)))
        .map(|(name, value)| format!("`{name}={}`", value.to_string_lossy()))
        .collect();
    let memory = field("/proc/meminfo", "MemTotal")
        .and_then(|total| total.trim_end_matches(" kB").parse::<f64>().ok());
    let huge_pages = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").ok();
    let huge_pages = huge_pages.and_then(|modes| Some(modes.split(['[', ']']).nth(1)?.to_owned()));
    let parts = [
        field("/proc/cpuinfo", "model name"),
        Some(format!("{} CPUs", workloads::available_cpus())),
        memory.map(|kib| format!("{:.0} GiB", kib / f64::from(1 << 20))),
        output_of(Command::new("uname").arg("-srm")).ok(),
        huge_pages.map(|mode| format!("transparent huge pages `{mode}`")),
        output_of(Command::new("rustc").arg("--version")).ok(),
        output_of(Command::new("cc").arg("--version"))
            .ok()
            .and_then(|text| text.lines().next().map(str::to_owned)),
        Some(if settings.is_empty() { "default settings".into() } else { settings.join(" ") }),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// The value of the first `name: value` line.
fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let (_, value) = text.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim().to_owned())
}
