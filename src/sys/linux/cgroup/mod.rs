//! The memory limit of the process's control group, in either version of the kernel's interface.
//!
//! It is read inside an allocation, so nothing here allocates. A path that is too long gives no
//! answer.

mod files;
mod place;
#[cfg(test)]
mod tests;

use core::cell::UnsafeCell;
use core::ops::ControlFlow;
use core::sync::atomic::{AtomicBool, Ordering};

use files::{Files, Path, System};
use place::{Place, Version};

use super::keeping_errno;

/// The folder that was found last, which spares a search of the tree.
struct LastFolder {
    is_in_use: AtomicBool,
    path: UnsafeCell<Path>,
}

// SAFETY: only the thread that has set `is_in_use` touches the path.
unsafe impl Sync for LastFolder {}

static LAST: LastFolder =
    LastFolder { is_in_use: AtomicBool::new(false), path: UnsafeCell::new(Path::new()) };

/// The lowest limit of the cgroup and of those above it, or `usize::MAX` if they have none. Version
/// 2 tells only of those that are mounted. `None` if the files cannot be read.
pub(crate) fn memory_limit() -> Option<usize> {
    let read = |path: &mut Path| {
        let files = System::default();
        keeping_errno(|| limit_in(&files, path)).filter(|_| !files.has_run_out.get())
    };
    // Acquire and Release: the flag is a lock, for which nobody waits.
    if LAST.is_in_use.swap(true, Ordering::Acquire) {
        return read(&mut Path::new());
    }
    // SAFETY: this thread has set the flag.
    let limit = read(unsafe { &mut *LAST.path.get() });
    LAST.is_in_use.store(false, Ordering::Release);
    limit
}

fn limit_in(files: &dyn Files, folder: &mut Path) -> Option<usize> {
    let Place { version, mount_len } = place::find(files, folder)?;
    // Each file, and what comes before the limit on its line.
    let mut sources: &[(&str, &str)] = match version {
        Version::One => {
            &[("/memory.stat", "hierarchical_memory_limit "), ("/memory.limit_in_bytes", "")]
        }
        Version::Two => &[("/memory.max", ""), ("/memory.high", "")],
    };
    let (mut lowest, mut path) = (usize::MAX, Path::new());
    path.replace_from(0, &[folder.bytes()])?;
    loop {
        for (name, label) in sources {
            files.lines(path.join(name)?, &mut |line| {
                let Some(value) = line.strip_prefix(label.as_bytes()) else {
                    return ControlFlow::Continue(());
                };
                lowest = lowest.min(limit_on(value).unwrap_or(usize::MAX));
                ControlFlow::Break(())
            });
        }
        // The group's own statistics cover the groups above it, whose own are slow to read.
        if let [("/memory.stat", _), others @ ..] = sources {
            sources = others;
        }
        match path.bytes().get(mount_len..)?.iter().rposition(|&byte| byte == b'/') {
            Some(slash) => path.len = mount_len + slash,
            None => return Some(lowest),
        }
    }
}

/// For no limit, version 2 has `max`, and version 1 a number near `i64::MAX`.
fn limit_on(line: &[u8]) -> Option<usize> {
    let bytes: u64 = str::from_utf8(line).ok()?.parse().ok()?;
    usize::try_from(bytes).ok().filter(|_| bytes < 1 << 62)
}
