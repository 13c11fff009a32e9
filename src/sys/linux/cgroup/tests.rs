extern crate std;

use core::cell::Cell;
use core::ffi::CStr;
use std::collections::BTreeSet;
use std::format;
use std::io::Read;
use std::vec::Vec;

use super::files::{LONGEST, Visit, VisitIn, split_lines};
use super::*;

const TWO: &str = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
const NONE: usize = usize::MAX;

/// Files with their text. Each folder that they lie in also has a `cgroup.procs`.
struct Fake<'a> {
    files: Vec<(&'a str, &'a str)>,
    listings: Cell<usize>,
}

impl<'a> Fake<'a> {
    fn new(groups: &'a str, mounts: &'a str, others: &[(&'a str, &'a str)]) -> Self {
        let procfs = [("/proc/self/cgroup", groups), ("/proc/self/mountinfo", mounts)];
        Self { files: [&procfs, others].concat(), listings: Cell::new(0) }
    }
}

impl Files for Fake<'_> {
    fn lines(&self, path: &CStr, visit: Visit<'_>) -> bool {
        let path = path.to_str().unwrap();
        let Some((_, text)) = self.files.iter().find(|(name, _)| *name == path) else {
            let has_files = |folder| self.files.iter().any(|(name, _)| name.starts_with(folder));
            return path.strip_suffix("cgroup.procs").is_some_and(has_files);
        };
        let mut text = text.as_bytes();
        split_lines(|room| text.by_ref().take(100).read(room).unwrap(), visit);
        true
    }

    fn folders(&self, path: &mut Path, visit: VisitIn<'_>) {
        self.listings.set(self.listings.get() + 1);
        let folder = format!("{}/", str::from_utf8(path.bytes()).unwrap());
        let names = self.files.iter().filter_map(|it| it.0.strip_prefix(&folder)?.split_once('/'));
        let names = BTreeSet::from_iter(names.map(|(name, _)| name));
        _ = names.into_iter().try_for_each(|name| visit(path, name.as_bytes()));
    }
}

fn limit(groups: &str, mounts: &str, limits: &[(&str, &str)]) -> Option<usize> {
    limit_in(&Fake::new(groups, mounts, limits), &mut Path::new())
}

#[test]
fn a_mount_that_cannot_be_reached_is_passed_over() {
    let mounts = TWO.replace("/cg ", "/covered ") + TWO;
    assert_eq!(limit("0::/a\n", &mounts, &[("/cg/a/memory.max", "7\n")]), Some(7));
}

#[test]
fn a_namespace_over_the_hosts_mount_is_searched_for_once() {
    let (mount, ids) = (TWO.replace(" / ", " /../.. "), format!("0\n{}\n", std::process::id()));
    let tree = [
        ("/cg/a/a/app/memory.max", "1\n"),
        ("/cg/a/a/app/cgroup.procs", "0\n"),
        ("/cg/pod/box/app/cgroup.procs", &ids),
        ("/cg/pod/memory.max", "7\n"),
    ];
    let (files, mut last) = (Fake::new("0::/app\n", &mount, &tree), Path::new());
    for _ in 0..2 {
        assert_eq!((limit_in(&files, &mut last), files.listings.get()), (Some(7), 3));
    }
    assert_eq!(limit("0::/../box/app\n", &mount, &tree), Some(7));
    assert_eq!(limit("0::/app\n", &mount, &tree[..2]), None);
}

#[test]
fn the_real_folders_are_listed() {
    let (mut path, mut names) = (Path::new(), BTreeSet::new());
    path.replace_from(0, &[b"/proc/self"]).unwrap();
    System::default().folders(&mut path, &mut |_, name| {
        names.insert(name.to_vec());
        ControlFlow::Continue(())
    });
    let entries = std::fs::read_dir("/proc/self").unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.file_type().unwrap().is_dir());
    assert_eq!(names, folders.map(|entry| entry.file_name().into_encoded_bytes()).collect());
}

#[test]
fn the_lowest_of_max_and_high_on_any_level_holds() {
    let names =
        ["/cg/a/b/memory.max", "/cg/a/b/memory.high", "/cg/a/memory.high", "/cg/memory.max"];
    for lowest in names {
        let limits = names.map(|name| (name, if name == lowest { "5\n" } else { "9\n" }));
        assert_eq!(limit("0::/a/b\n", TWO, &limits), Some(5), "{lowest}");
    }
    assert_eq!(limit("0::/a/b\n", TWO, &names.map(|name| (name, "max\n"))), Some(NONE));
    assert_eq!(limit("0::/a\n", TWO, &[("/memory.max", "5\n"), (names[0], "5\n")]), Some(NONE));
}

#[test]
fn a_namespace_has_its_group_at_the_mount_point() {
    let limits = [("/cg/memory.max", "7\n")];
    assert_eq!(limit("0::/\n", TWO, &limits), Some(7));
    assert_eq!(limit("0::/../other\n", TWO, &limits), None);
}

#[test]
fn version_1_wins_where_it_has_the_controller() {
    let mounts = format!(
        "{TWO}1 2 0:3 / /cpu rw - cgroup cgroup rw,cpu\n1 2 0:4 / /mem rw - cgroup none rw,memory\n"
    );
    let limits = [
        ("/cg/memory.max", "1\n"),
        ("/mem/a/b/memory.limit_in_bytes", "9223372036854771712\n"),
        ("/mem/a/memory.limit_in_bytes", "7\n"),
    ];
    for groups in ["0::/\n4:memory:/a/b\n", "5:cpu:/\n4:blkio,memory:/a/b\n0::/\n"] {
        assert_eq!(limit(groups, &mounts, &limits), Some(7));
        assert_eq!(limit(groups, &mounts, &limits[..2]), Some(NONE));
    }
}

#[test]
fn a_container_mounts_a_part_of_the_tree() {
    let mount = |root, at| format!("1 2 0:4 {root} {at} ro - cgroup cgroup rw,memory\n");
    let overlay = format!("1 2 0:1 / / rw - overlay overlay {}\n", "x".repeat(3 * LONGEST));
    let mounts = overlay + &mount("/pod", "/wrong") + &mount(r"/pod\134x2d1", r"/my\040cg");
    let limits = [("/my cg/app/memory.limit_in_bytes", "7\n")];
    assert_eq!(limit("4:memory:/pod\\x2d1/app\n", &mounts, &limits), Some(7));
}

#[test]
fn version_1_tells_of_a_limit_above_the_part_that_is_mounted() {
    let mount = "1 2 0:4 /task/app /cg ro - cgroup cgroup rw,memory\n";
    let limits = [
        ("/cg/memory.limit_in_bytes", "9223372036854771712\n"),
        ("/cg/memory.stat", "rss 1\nhierarchical_memory_limit 7\nhierarchical_memsw_limit 3\n"),
    ];
    assert_eq!(limit("4:memory:/task/app\n", mount, &limits), Some(7));
}

#[test]
fn what_is_missing_or_too_long_gives_no_answer() {
    let limits = [("/cg/memory.max", "7\n")];
    assert_eq!(limit("", TWO, &limits), None);
    assert_eq!(limit("0::/\n", "", &limits), None);
    assert_eq!(limit(&format!("0::/{}\n", "a".repeat(LONGEST - 6)), TWO, &limits), None);
}
