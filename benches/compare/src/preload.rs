//! Runs a program under `LD_PRELOAD`, and checks what it printed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use workloads::{Load, available_cpus};

use crate::binaries::{Binary, package_folder, target_folder};
use crate::commands::{output_of, printed};
use crate::programs::Program;
use crate::race::{self, Finish};
use crate::redis::Client;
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

/// Makes these programs' inputs, and runs their own scripts.
pub fn prepare<'a>(programs: impl Iterator<Item = &'a Program>) -> Result<()> {
    let script = |name| Command::new(package_folder().join("preloaded").join(name));
    let mut programs = programs.peekable();
    if programs.peek().is_some() {
        output_of(script("prepare.sh").arg(folder()?).envs(ENVIRONMENT))?;
    }
    for setup in programs.filter_map(|program| program.setup) {
        output_of(script(setup).current_dir(folder()?))?;
    }
    Ok(())
}

fn hash(output: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    output.hash(&mut hasher);
    hasher.finish()
}

/// A program at one size, and the output that it must have under every allocator.
pub struct Job {
    program: &'static Program,
    command: String,
    operations: usize,
    expected: u64,
}

impl Job {
    /// Runs the program once with nothing preloaded, which also brings its files into memory.
    pub fn new(program: &'static Program, case: &Case, timeout: Duration) -> Result<Self> {
        let threads = case.threads.unwrap_or(1);
        let count =
            Load { threads, cpus: available_cpus(), scale: case.scale }.share(program.count);
        let command = program.command.replace("{threads}", &threads.to_string());
        let is_counted = command.contains("{count}") || program.requests.is_some();
        let job = Self {
            program,
            command: command.replace("{count}", &count.to_string()),
            operations: if is_counted { count * threads } else { 1 },
            expected: 0,
        };
        let output = job
            .race(&[None], timeout)?
            .remove(0)
            .and_then(|finish| printed(&finish.output))
            .with_context(|| format!("{} does not run; is it installed?", program.name))?;
        ensure!(!output.is_empty(), "{} printed nothing to compare", program.name);
        Ok(Self { expected: hash(&output), ..job })
    }

    /// Runs the program once on each of these in turns. `None` preloads nothing.
    pub fn race(
        &self,
        binaries: &[Option<&Binary>],
        timeout: Duration,
    ) -> Result<Vec<Result<Finish>>> {
        let (mut commands, mut clients) = (Vec::new(), Vec::new());
        for &binary in binaries {
            let requests =
                self.program.requests.map(|file| anyhow::Ok(fs::read(folder()?.join(file))?));
            let client = requests.transpose()?.map(|bytes| Client::start(bytes, self.operations));
            commands.push(self.command(binary, client.as_ref())?);
            clients.push(client);
        }
        let with_replies = |(finish, client): (Result<Finish>, Option<Client>)| {
            let (replies, mut finish) = (client.map(Client::replies), finish?);
            if let Some(replies) = replies.filter(|_| finish.output.status.success()) {
                finish.output.stdout = replies?;
            }
            Ok(finish)
        };
        Ok(race::run(commands, timeout).into_iter().zip(clients).map(with_replies).collect())
    }

    fn command(&self, binary: Option<&Binary>, client: Option<&Client>) -> Result<Command> {
        let mut words = self.command.split(' ').map(|word| match client {
            Some(client) if word == "{socket}" => client.socket.as_os_str(),
            _ => word.as_ref(),
        });
        let (mut command, folder) = (Command::new(words.next().unwrap_or_default()), folder()?);
        command.args(words).envs(ENVIRONMENT).current_dir(&folder);
        if let Some(binary) = binary {
            let ours = ["usage.so"].into_iter().chain(self.program.adapter);
            let libraries = ours.map(|name| folder.join(name)).chain([binary.library()?]);
            command.env("LD_PRELOAD", env::join_paths(libraries)?);
            command.envs(binary.allocator.environment.iter().copied());
        }
        Ok(command)
    }

    pub fn measured(&self, binary: &Binary, finish: &Finish) -> Result<Measured> {
        let output = printed(&finish.output)?;
        ensure!(hash(&output) == self.expected, "its output differs from that without preloading");
        let errors = String::from_utf8_lossy(&finish.output.stderr);
        let usage: Measured = serde_json::from_str(&errors).with_context(|| errors.to_string())?;
        ensure!(binary.library()?.ends_with(&usage.mode), "its malloc came from {}", usage.mode);
        Ok(Measured { operations: Some(self.operations as u64), ..usage })
    }
}

#[cfg(test)]
mod tests {
    use std::process::{ExitStatus, Output};

    use super::*;
    use crate::allocators::ALLOCATORS;
    use crate::binaries::Profile;
    use crate::kind::Kind;

    #[test]
    fn a_run_counts_only_with_the_right_output_from_the_right_allocator() {
        let job = Job {
            program: Program::named("lua").unwrap(),
            command: String::new(),
            operations: 1,
            expected: hash("42"),
        };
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
