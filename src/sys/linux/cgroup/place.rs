//! Finding the folder of the process's group, among the mounts of the tree.

use core::ops::ControlFlow::{self, Break, Continue};

use super::files::{Files, Path};
use crate::sys::unix::exit::process_id;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    One,
    Two,
}

/// Where a group's files are.
pub(super) struct Place {
    pub(super) version: Version,
    /// How much of the folder's path is the mount point.
    pub(super) mount_len: usize,
}

/// Writes the group's folder to `path`, which holds the last one that was found, or nothing.
pub(super) fn find(files: &dyn Files, path: &mut Path) -> Option<Place> {
    let mut group = Path::new();
    let version = find_group(files, &mut group)?;
    let mut found = None;
    files.lines(c"/proc/self/mountinfo", &mut |line| {
        found = Mount::parse(line, version).and_then(|it| it.reach(files, group.bytes(), path));
        stop_if(found.is_some())
    });
    found.map(|mount_len| Place { version, mount_len })
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { Break(()) } else { Continue(()) }
}

fn lists_memory(list: &[u8]) -> bool {
    list.split(|&byte| byte == b',').any(|item| item == b"memory")
}

/// Finds the group that has the memory controller. A machine may mount both versions, and then
/// version 2 has it only if version 1 does not.
fn find_group(files: &dyn Files, group: &mut Path) -> Option<Version> {
    let mut found = None;
    files.lines(c"/proc/self/cgroup", &mut |line| {
        let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
        let (version, name) = match (fields.next(), fields.next()) {
            (Some(b""), Some(name)) => (Version::Two, name),
            (Some(controllers), Some(name)) if lists_memory(controllers) => (Version::One, name),
            _ => return Continue(()),
        };
        found = group.replace_from(0, &[without_last_slash(name)]).map(|()| version);
        stop_if(version == Version::One)
    });
    found
}

/// A mount of the tree that has the memory controller. Both fields are escaped.
struct Mount<'a> {
    /// The group at its top. A container has only its own part of the tree mounted.
    root: &'a [u8],
    point: &'a [u8],
}

impl<'a> Mount<'a> {
    fn parse(line: &'a [u8], version: Version) -> Option<Self> {
        let mut fields = line.split(|&byte| byte == b' ');
        let (root, point) = (without_last_slash(fields.nth(3)?), fields.next()?);
        let mut fields = fields.skip_while(|&field| field != b"-");
        let is_right = match (version, fields.nth(1)?, fields.nth(1)?) {
            (Version::One, b"cgroup", options) => lists_memory(options),
            (Version::Two, b"cgroup2", _) => true,
            _ => false,
        };
        is_right.then_some(Self { root, point })
    }

    /// Writes the group's folder under this mount to `path`, if it is there and nothing covers it.
    /// Returns the length of the mount point.
    fn reach(&self, files: &dyn Files, group: &[u8], path: &mut Path) -> Option<usize> {
        let ((root_ups, root), (group_ups, group)) = (split_ups(self.root), split_ups(group));
        let (root_len, mount_len) = (unescaped(root).count(), unescaped(self.point).count());
        let (top, below) = group.split_at_checked(root_len)?;
        if !unescaped(root).eq(top.iter().copied()) || !matches!(below, [] | [b'/', ..]) {
            return None;
        }
        // The mount is from outside the process's namespace, which hides this many names.
        let hidden = root_ups.checked_sub(group_ups).filter(|&ups| ups == 0 || root.is_empty())?;
        let is_last_one_here =
            path.bytes().iter().copied().take(mount_len).eq(unescaped(self.point))
                && path.bytes().get(mount_len) == Some(&b'/');
        if hidden != 0 && is_last_one_here && has_this_process(files, path) {
            return Some(mount_len);
        }
        path.len = 0;
        path.push(unescaped(self.point))?;
        let is_there = if hidden == 0 {
            path.push(below.iter().copied())?;
            files.lines(path.join("/cgroup.procs")?, &mut |_| Break(()))
        } else {
            /// Each level takes a descriptor and some stack.
            const DEEPEST: usize = 10;
            hidden <= DEEPEST && search(files, path, hidden, below)
        };
        is_there.then_some(mount_len)
    }
}

/// Tries each folder that lies `depth` levels under `path`, with `below` added, until one lists
/// this process. That one is left in `path`.
fn search(files: &dyn Files, path: &mut Path, depth: usize, below: &[u8]) -> bool {
    let (len, mut is_found) = (path.len, false);
    if depth == 0 {
        return path.replace_from(len, &[below]).is_some() && has_this_process(files, path);
    }
    files.folders(path, &mut |path, name| {
        is_found = path.replace_from(len, &[b"/", name]).is_some()
            && search(files, path, depth - 1, below);
        stop_if(is_found)
    });
    is_found
}

fn has_this_process(files: &dyn Files, folder: &mut Path) -> bool {
    let (Some(list), id) = (folder.join("/cgroup.procs"), process_id()) else { return false };
    let mut is_listed = false;
    files.lines(list, &mut |line| {
        is_listed = str::from_utf8(line).is_ok_and(|line| line.parse() == Ok(id));
        stop_if(is_listed)
    });
    is_listed
}

/// Groups are named from the root of the process's namespace. Returns how many levels a name goes
/// up from there, and the rest of it.
fn split_ups(mut name: &[u8]) -> (usize, &[u8]) {
    let mut ups = 0;
    while let Some(rest @ ([] | [b'/', ..])) = name.strip_prefix(b"/..") {
        (ups, name) = (ups + 1, rest);
    }
    (ups, name)
}

fn without_last_slash(path: &[u8]) -> &[u8] {
    path.strip_suffix(b"/").unwrap_or(path)
}

/// `mountinfo` writes white space and backslashes as a backslash and three octal digits.
fn unescaped(field: &[u8]) -> impl Iterator<Item = u8> {
    let mut bytes = field.iter().copied();
    core::iter::from_fn(move || match bytes.next()? {
        b'\\' => Some(bytes.by_ref().take(3).fold(0, |byte, digit| byte << 3 | digit & 7)),
        byte => Some(byte),
    })
}
