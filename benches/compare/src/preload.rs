//! Runs a program under `LD_PRELOAD`, and checks what it printed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use workloads::{Load, available_cpus};

use crate::binaries::{Binary, package_folder, target_folder};
use crate::commands::{output_of, printed};
use crate::programs::Program;
use crate::race::Finish;
use crate::results::{Case, Measured};

/// The system's own programs, without the user's settings and with the same hashes in each run.
const ENVIRONMENT: [(&str, &str); 5] = [
    ("PATH", "/usr/bin:/bin"),
    ("LC_ALL", "C"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("PERL_HASH_SEED", "1"),
    ("PYTHONHASHSEED", "1"),
];

fn folder() -> Result<PathBuf> {
    Ok(target_folder()?.join("preloaded"))
}

/// Makes the programs' inputs.
pub fn prepare() -> Result<()> {
    let mut script = Command::new(package_folder().join("preloaded/prepare.sh"));
    output_of(script.arg(folder()?).envs(ENVIRONMENT)).map(drop)
}

fn hash(output: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    output.hash(&mut hasher);
    hasher.finish()
}

/// A program at one size, and the output that it must have under every allocator.
pub struct Job {
    words: Vec<String>,
    operations: usize,
    expected: u64,
}

impl Job {
    /// Runs the program once with nothing preloaded, which also brings its files into memory.
    pub fn new(program: &Program, case: &Case) -> Result<Self> {
        let threads = case.threads.unwrap_or(1);
        let count =
            Load { threads, cpus: available_cpus(), scale: case.scale }.share(program.count);
        let command = program.command.replace("{threads}", &threads.to_string());
        let words = command.replace("{count}", &count.to_string());
        let job = Self {
            words: words.split(' ').map(str::to_owned).collect(),
            operations: if command.contains("{count}") { count * threads } else { 1 },
            expected: 0,
        };
        let output = output_of(&mut job.plain()?)
            .with_context(|| format!("{} does not run; is it installed?", program.name))?;
        ensure!(!output.is_empty(), "{} printed nothing to compare", program.name);
        Ok(Self { expected: hash(&output), ..job })
    }

    fn plain(&self) -> Result<Command> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).envs(ENVIRONMENT).current_dir(folder()?);
        Ok(command)
    }

    pub fn command(&self, binary: &Binary) -> Result<Command> {
        let mut libraries = folder()?.join("usage.so").into_os_string();
        if let Some(library) = binary.library()? {
            libraries.extend([":".as_ref(), library.as_os_str()]);
        }
        let mut command = self.plain()?;
        command.env("LD_PRELOAD", libraries);
        Ok(command)
    }

    pub fn measured(&self, binary: &Binary, finish: &Finish) -> Result<Measured> {
        let output = printed(&finish.output)?;
        ensure!(hash(&output) == self.expected, "its output differs from that without preloading");
        let errors = String::from_utf8_lossy(&finish.output.stderr);
        let usage: Measured = serde_json::from_str(&errors).with_context(|| errors.to_string())?;
        let library = binary.library()?.unwrap_or("libc.so.6".into());
        ensure!(library.ends_with(&usage.mode), "its malloc came from {}", usage.mode);
        Ok(Measured { operations: Some(self.operations as u64), ..usage })
    }
}

#[cfg(test)]
mod tests {
    use std::process::{ExitStatus, Output};
    use std::time::Duration;

    use super::*;
    use crate::allocators::ALLOCATORS;
    use crate::binaries::Profile;
    use crate::kind::Kind;

    #[test]
    fn a_run_counts_only_with_the_right_output_from_the_right_allocator() {
        let job = Job { words: Vec::new(), operations: 1, expected: hash("42") };
        let binary =
            Binary { allocator: &ALLOCATORS[0], profile: Profile::Release, kind: Kind::Loop };
        let counts = |stdout: &str, library: &str| {
            let usage = Measured { mode: library.into(), ..Measured::default() };
            let stderr = serde_json::to_vec(&usage).unwrap();
            let output = Output { status: ExitStatus::default(), stdout: stdout.into(), stderr };
            job.measured(&binary, &Finish { output, running_time: Duration::ZERO }).is_ok()
        };
        assert!(counts("42", "libcoreheap.so"));
        assert!(!counts("43", "libcoreheap.so"));
        assert!(!counts("42", "libc.so.6"));
    }
}
