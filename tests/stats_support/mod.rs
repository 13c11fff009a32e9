//! Runs a test in a process of its own: the heap's figures and settings belong to the whole process.

use std::process::Command;
use std::time::Duration;
use std::{env, fs, process, thread};

const MARK: &str = "STATS_TEST_CHILD";

/// The harness allocates after it has started a test's thread, which would disturb exact figures.
fn let_the_harness_settle() {
    let stat = format!("/proc/self/task/{}/stat", process::id());
    // With one CPU the test is on the harness's own thread.
    let is_another =
        fs::read_link("/proc/thread-self").is_ok_and(|it| !it.ends_with(process::id().to_string()));
    while is_another && fs::read_to_string(&stat).is_ok_and(|it| !it.contains(") S ")) {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Runs `body` in a new process with these variables, and returns its stderr. In that process it
/// does not return.
pub fn in_child(variables: &[(&str, &str)], body: impl FnOnce()) -> String {
    if env::var_os(MARK).is_some() {
        let_the_harness_settle();
        body();
        println!("{MARK} finished");
        process::exit(0);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    for (name, _) in env::vars_os() {
        if name == "HEAP_COUNT" || name.to_string_lossy().starts_with("COREHEAP_") {
            command.env_remove(name);
        }
    }
    let output = command
        .args([thread::current().name().unwrap(), "--exact", "--nocapture", "--include-ignored"])
        .envs(variables.iter().copied())
        .env(MARK, "1")
        .output()
        .unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    let has_finished = String::from_utf8_lossy(&output.stdout).contains(MARK);
    assert!(output.status.success() && has_finished, "{variables:?}: {}\n{stderr}", output.status);
    stderr
}
