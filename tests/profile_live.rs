//! A process that goes on running can be profiled: cheaply, on an interval, on a signal, and after `fork`.
#![cfg(all(feature = "profile-core", target_os = "linux", not(feature = "tiny")))]

mod stats_support;

use std::collections::HashSet;
use std::hint::black_box;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use coreheap::profile::{self, View};
use stats_support::in_child;

#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

const MIB: usize = 1 << 20;

#[inline(never)]
fn site(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(size))
}

/// The same for a test and its child.
fn directory() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(thread::current().name().unwrap())
}

/// Runs `body` in a process that writes profiles of this name. Returns their names, and its stderr.
fn files_of(name: &str, variable: (&str, &str), body: impl FnOnce()) -> (Vec<String>, String) {
    if env::var_os("COREHEAP_PROFILE").is_none() {
        _ = fs::remove_dir_all(directory());
        fs::create_dir_all(directory()).unwrap();
    }
    let path = directory().join(name);
    let stderr = in_child(&[("COREHEAP_PROFILE", path.to_str().unwrap()), variable], body);
    let files = fs::read_dir(directory()).unwrap().map(|file| file.unwrap().file_name());
    let mut names: Vec<_> = files.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    (names, stderr)
}

fn unpacked(gzip: &[u8]) -> io::Result<String> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(gzip).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Waits until the file is a whole profile.
fn wait_for(path: &Path) -> String {
    let began = Instant::now();
    loop {
        match fs::read(path).and_then(|gzip| unpacked(&gzip)) {
            Ok(text) if text.contains("inuse_space") => return text,
            _ => assert!(began.elapsed().as_secs() < 120, "{path:?} was not written"),
        }
        thread::sleep(Duration::from_millis(5));
    }
}

fn signal_and_wait_for(path: &Path) {
    // SAFETY: the signal has the allocator's handler.
    unsafe { libc::kill(libc::getpid(), libc::SIGUSR2) };
    wait_for(path);
}

fn status_kib(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// Allocates from `2^depth` different stacks.
#[inline(never)]
fn branch(depth: u32) {
    if depth == 0 {
        return drop(site(64 * MIB));
    }
    branch(black_box(depth - 1));
    branch(black_box(depth - 1));
    black_box(());
}

#[test]
fn a_dump_of_8192_stacks_takes_no_heap_and_under_2_mib() {
    in_child(&[], || {
        profile::start().unwrap();
        branch(13);
        let mut file = Vec::with_capacity(4 * MIB);
        file.resize(4 * MIB, 1);
        file.clear();
        fs::write("/proc/self/clear_refs", "5").unwrap();
        let before = status_kib("VmRSS:");
        // Any request that missed the cache would now abort.
        coreheap::set_hard_limit(Some(1));
        let result = profile::dump(&mut file);
        coreheap::set_hard_limit(None);
        let growth = status_kib("VmHWM:").saturating_sub(before);
        result.unwrap();
        assert!(growth < 2048, "{growth} KiB");
        assert!(unpacked(&file).unwrap().len() > 8192 * 30);
    });
}

fn limit_data(bytes: libc::rlim_t) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is readable.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limit) }, 0);
}

#[test]
fn a_dump_that_fails_is_an_error() {
    in_child(&[], || {
        profile::start().unwrap();
        let _kept = site(64 * MIB);
        let full = profile::dump(fs::File::create("/dev/full").unwrap());
        assert_eq!(full.unwrap_err().kind(), io::ErrorKind::StorageFull);
        limit_data(1);
        let starved = profile::dump(io::sink());
        limit_data(libc::RLIM_INFINITY);
        assert_eq!(starved.unwrap_err().kind(), io::ErrorKind::OutOfMemory);
        profile::dump(io::sink()).unwrap();
    });
}

#[test]
fn short_of_memory_a_snapshot_and_the_last_file_do_without_debug_information() {
    let (files, stderr) = files_of("heap", ("COREHEAP_STATS", "off"), || {
        site(32 * MIB).leak();
        limit_data((status_kib("VmData:") as libc::rlim_t + (8 << 10)) << 10);
        let largest = &profile::snapshot().sites_by(View::Live)[0];
        assert!(largest.live_bytes >= 32 << 20 && largest.function.contains("+0x"), "{largest:?}");
    });
    assert_eq!((files, stderr), (vec!["heap".into()], String::new()));
    let profile = wait_for(&directory().join("heap"));
    assert!(profile.contains("12profile_live4site") && !profile.contains("profile_live.rs"));
}

#[test]
fn an_idle_process_writes_numbered_files_on_an_interval() {
    let (files, stderr) = files_of("heap.%n", ("COREHEAP_PROFILE_INTERVAL", " 50 MS"), || {
        _ = wait_for(&directory().join("heap.3"));
    });
    assert!(files.len() >= 4 && stderr.is_empty(), "{files:?} {stderr}");
    (1..=files.len()).for_each(|number| _ = wait_for(&directory().join(format!("heap.{number}"))));
}

#[test]
fn each_signal_gives_one_file_and_exit_another() {
    let (files, stderr) = files_of("%n", ("COREHEAP_PROFILE_SIGNAL", "sigusr2"), || {
        signal_and_wait_for(&directory().join("1"));
        signal_and_wait_for(&directory().join("2"));
    });
    assert_eq!((files.join(" "), stderr), ("1 2 3".into(), String::new()));
}

#[test]
fn a_child_whose_name_has_its_id_samples_and_reports_for_itself() {
    #[inline(never)]
    fn only_in_the_child() {
        black_box(Vec::<u8>::with_capacity(64 * MIB)).leak();
    }
    let (files, stderr) = files_of("%p.%n", ("COREHEAP_PROFILE_SIGNAL", "USR2"), || {
        let directory = directory();
        let file = |id: u32, number: u32| directory.join(format!("{id}.{number}"));
        signal_and_wait_for(&file(process::id(), 1));
        let mut status = -1;
        // SAFETY: the test's other thread is only waiting, so the child may do anything.
        let child = unsafe { libc::fork() };
        if child == 0 {
            only_in_the_child();
            signal_and_wait_for(&file(process::id(), 1));
            process::exit(0);
        }
        // SAFETY: `status` is writable.
        assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
        assert!(wait_for(&file(child as u32, 2)).contains("only_in_the_child"));
    });
    assert_eq!((files.len(), stderr), (4, String::new()), "{files:?}");
}

/// Runs `body` in the child of a `fork`, and asserts that it returns true.
fn in_fork(body: impl FnOnce() -> bool) {
    let mut status = -1;
    // SAFETY: the child uses only the heap and system calls, and `status` is writable.
    unsafe {
        match libc::fork() {
            0 => libc::_exit((!body()).into()),
            child => assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0)),
        }
    }
}

#[test]
fn a_handler_that_the_program_installs_later_never_runs_while_it_blocks_the_signal() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    extern "C" fn handler(_: libc::c_int) {
        HAS_RUN.store(true, Ordering::Relaxed);
    }
    let (_, stderr) = files_of("%p", ("COREHEAP_PROFILE_SIGNAL", "USR2"), || {
        let directory = directory();
        // SAFETY: zeroes are an empty set, and the handler is safe at any moment.
        in_fork(|| unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGUSR2);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            signal_and_wait_for(&directory.join(process::id().to_string()));
            thread::sleep(Duration::from_millis(300));

            libc::signal(libc::SIGUSR2, handler as extern "C" fn(_) as libc::sighandler_t);
            libc::kill(libc::getpid(), libc::SIGUSR2);
            thread::sleep(Duration::from_secs(3));
            let was_kept_out = !HAS_RUN.load(Ordering::Relaxed);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
            was_kept_out && HAS_RUN.load(Ordering::Relaxed)
        });
    });
    assert_eq!(
        stderr,
        "coreheap: COREHEAP_PROFILE_SIGNAL: the program has replaced the handler; \
         choose another signal\n"
    );
}

#[test]
fn a_file_that_is_written_again_and_again_is_always_whole_and_keeps_its_mode() {
    let (files, stderr) = files_of("heap", ("COREHEAP_PROFILE_INTERVAL", "10ms"), || {
        let path = directory().join("heap");
        branch(10);
        wait_for(&path);
        let mode = || fs::metadata(&path).unwrap().permissions().mode() & 0o777;
        // A draft that is under way has the mode from before.
        while mode() != 0o600 {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
            let changed = fs::metadata(&path).unwrap().modified().unwrap();
            while fs::metadata(&path).unwrap().modified().unwrap() == changed {
                thread::yield_now();
            }
        }
        let mut versions = HashSet::new();
        while versions.len() < 30 {
            let gzip = fs::read(&path).unwrap();
            assert!(unpacked(&gzip).unwrap().contains("inuse_space"));
            versions.insert(gzip);
        }
        assert_eq!(mode(), 0o600);
    });
    assert_eq!((files, stderr), (vec!["heap".into()], String::new()));
}

#[test]
fn fork_does_not_wait_for_a_file_that_is_slow_to_write() {
    let (_, stderr) = files_of("%p.%n", ("COREHEAP_PROFILE_SIGNAL", "USR2"), || {
        let directory = directory();
        let first_file = || directory.join(format!("{}.1", process::id()));
        assert!(process::Command::new("mkfifo").arg(first_file()).status().unwrap().success());
        // The profile is longer than the pipe holds.
        branch(13);
        // SAFETY: the signal has the allocator's handler, and the alarm ends a test that hangs.
        unsafe { (libc::alarm(120), libc::kill(libc::getpid(), libc::SIGUSR2)) };
        let mut pipe = fs::File::open(first_file()).unwrap();
        in_fork(|| {
            signal_and_wait_for(&first_file());
            true
        });
        let mut gzip = Vec::new();
        pipe.read_to_end(&mut gzip).unwrap();
        assert!(unpacked(&gzip).unwrap().len() > 8192 * 30);
    });
    assert_eq!(stderr, "");
}

#[test]
fn a_path_that_cannot_be_written_gets_one_line_however_often_it_is_tried() {
    let (files, stderr) = files_of("missing/heap", ("COREHEAP_PROFILE_INTERVAL", "10ms"), || {
        thread::sleep(Duration::from_millis(200));
    });
    assert!(files.is_empty() && stderr.lines().count() == 1, "{stderr}");
    assert!(
        stderr.ends_with("missing/heap\": No such file or directory (os error 2)\n"),
        "{stderr}"
    );
}

#[test]
fn a_bad_value_gets_one_line() {
    for (name, value, accepted, used) in [
        ("INTERVAL", "30", "a time of at least 10ms, such as 30s or 5m", "none"),
        ("SIGNAL", "KILL", "USR1, USR2, HUP, PROF, URG, WINCH or RTMIN+n", "none"),
        ("SAMPLE", "0", "a size such as 64K or 2MiB", "512KiB"),
    ] {
        let name = format!("COREHEAP_PROFILE_{name}");
        let stderr = in_child(&[("COREHEAP_PROFILE", "/dev/null"), (&name, value)], || ());
        assert_eq!(
            stderr,
            format!("coreheap: {name}=\"{value}\" is not {accepted}; using {used}\n")
        );
    }
    let stderr = in_child(&[("COREHEAP_PROFILE_INTERVAL", "1s")], || ());
    assert!(
        stderr.contains("is not of use without COREHEAP_PROFILE or COREHEAP_STATS"),
        "{stderr}"
    );
}

#[test]
fn a_shorter_sampling_interval_is_more_exact() {
    in_child(&[("COREHEAP_PROFILE_SAMPLE", "1k")], || {
        assert_eq!((profile::sample_interval(), profile::is_running()), (1024, false));
        profile::start().unwrap();
        assert!(profile::is_running());
        let blocks = || profile::snapshot().sites()[0].allocated_blocks;
        // One standard deviation is 1%. At the default interval it would be 23%.
        (0..100_000).for_each(|_| drop(site(100)));
        let estimate = blocks();
        assert!(estimate.abs_diff(100_000) < 6000, "{estimate}");
        profile::set_sample_interval(0);
        (0..1000).for_each(|_| drop(site(100)));
        assert!(blocks().abs_diff(estimate + 1000) <= 1);
        profile::stop();
        assert!(!profile::is_running());
    });
}

#[test]
fn the_table_can_be_ordered_by_live_bytes() {
    #[inline(never)]
    fn leak() {
        black_box(Vec::<u8>::with_capacity(32 * MIB)).leak();
    }
    in_child(&[], || {
        profile::start().unwrap();
        drop(site(96 * MIB));
        leak();
        let profile = profile::snapshot();
        assert!(profile.sites()[0].function.ends_with("site"));
        let table = format!("{:.1}", profile.table(View::Live));
        let words: Vec<_> = table.split_whitespace().collect();
        assert_eq!(
            words[..10].join(" "),
            "live share blocks typical allocated site 32.0 MiB 100.0% 1"
        );
        assert!(words[14].ends_with("leak"), "{table}");
    });
}

#[test]
fn a_program_that_is_started_adds_its_id_to_the_name_and_one_that_takes_over_does_not() {
    use std::os::unix::process::CommandExt;
    let (names, _) = files_of("heap", ("UNRELATED", ""), || {
        let mut again = process::Command::new(env::current_exe().unwrap());
        again.args(env::args_os().skip(1));
        match env::var("ROLE").as_deref() {
            Err(_) => panic!("{}", again.env("ROLE", "service").exec()),
            Ok("service") => {
                let mut helper = again.env("ROLE", "helper").spawn().unwrap();
                assert!(helper.wait().unwrap().success());
                wait_for(&directory().join(format!("heap.{}", helper.id())));
                assert!(!directory().join("heap").exists());
            }
            Ok(_) => {}
        }
    });
    assert!(names.len() == 2 && names[0] == "heap", "{names:?}");
}

#[test]
fn the_first_refusal_by_the_hard_limit_writes_a_profile() {
    let (names, stderr) = files_of("heap.%n", ("COREHEAP_HARD_LIMIT", "64M"), || {
        let _held = site(40 * MIB);
        for _ in 0..2 {
            assert!(Vec::<u8>::new().try_reserve(black_box(40 * MIB)).is_err());
        }
        let first = unpacked(&fs::read(directory().join("heap.1")).unwrap()).unwrap();
        assert!(first.contains("site"));
    });
    assert_eq!(names, ["heap.1", "heap.2"]);
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
}
