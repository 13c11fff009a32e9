//! Settings are read as people type them, and a bad one gets one clear line.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::child::Child;
use crate::support::linux::measure::cpu_count;
use crate::support::runner::Case;
use crate::support::setup::DEFAULT;

pub fn cases() -> Vec<Case> {
    cases![
        [DEFAULT] => [
            good_values_are_understood,
            blank_means_unset,
            bad_values_get_one_line,
            odd_bytes_stay_on_their_line,
            each_bad_variable_gets_its_own_line,
            an_unknown_name_gets_the_nearest,
        ],
    ]
}

fn stderr_with(variables: &[(&str, &[u8])]) -> String {
    let set =
        |child: Child, &(name, value): &(&str, &[u8])| child.env(name, OsStr::from_bytes(value));
    let outcome = variables.iter().fold(Child::new(|| print!("ran")), set).run();
    assert!(outcome.status.success() && outcome.stdout == "ran", "{outcome}");
    outcome.stderr
}

/// The value in use, as the report at exit gives it, and the complaints before that report.
fn reading(name: &str, value: &str) -> (String, Vec<String>) {
    let stderr = stderr_with(&[("COREHEAP_STATS", b"on"), (name, value.as_bytes())]);
    let (complaints, report) =
        stderr.lines().partition::<Vec<_>, _>(|line| line.contains(" is not "));
    let mut words = report.iter().flat_map(|line| line.split_whitespace());
    let used = words.find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).expect(&stderr);
    (used.into(), complaints.into_iter().map(String::from).collect())
}

fn good_values_are_understood() {
    let on = ["on", "ON", "1", "true", "Yes", " on\r"];
    let off = ["off", "Off", "0", "FALSE", "no", "'off'"];
    let spellings: &[(&str, &str, &[&str])] = &[
        ("HEAP_COUNT", "4", &["4", " 4 ", "4\r", "\t4\n", "04", "+4", "\"4\"", "\u{feff}4\u{a0}"]),
        ("HEAP_COUNT", "1", &["1"]),
        ("HEAP_COUNT", "128", &["128"]),
        ("COREHEAP_CACHE", "512KiB", &["512K", "512k", "512 KB", "512KiB\r", "524288", "0.5M"]),
        ("COREHEAP_CACHE", "1536KiB", &["1.5m", "1.5 MiB"]),
        ("COREHEAP_CACHE", "0", &["0", "0K", "off"]),
        ("COREHEAP_DECAY", "250ms", &["250ms", "250 MS", "0.25s", " .25 sec\r"]),
        ("COREHEAP_DECAY", "120s", &["2m", "2 minutes", "120S"]),
        ("COREHEAP_DECAY", "0s", &["0", "0ms"]),
        ("COREHEAP_DECAY", "never", &["never", "NEVER", "off"]),
        ("COREHEAP_BACKGROUND", "on", &on),
        ("COREHEAP_BACKGROUND", "off", &off),
        ("COREHEAP_THP", "on", &["on", "always"]),
        ("COREHEAP_THP", "off", &["off", "never"]),
        ("COREHEAP_RSEQ", "off", &off),
    ];
    for &(name, meant, values) in spellings {
        for value in values {
            assert_eq!(reading(name, value), (meant.into(), vec![]), "{name}={value:?}");
        }
    }
}

fn default_of(name: &str) -> String {
    match name {
        "HEAP_COUNT" => cpu_count().div_ceil(2).min(128).to_string(),
        "COREHEAP_CACHE" => "2MiB".into(),
        "COREHEAP_DECAY" => "1s".into(),
        _ => "auto".into(),
    }
}

/// Each variable, what it accepts, and values that it does not.
const VARIABLES: [(&str, &str, &[&str]); 6] = [
    ("HEAP_COUNT", "a whole number from 1 to 128", &["four", "2.5", "4 5", "0x10"]),
    ("COREHEAP_CACHE", "a size such as 512K or 2MiB, or 0", &["big", "-1M", "1,5m", "250ms"]),
    ("COREHEAP_DECAY", "a time such as 250ms or 5s, 0, or never", &["soon", "5", "-1s", "2MiB"]),
    ("COREHEAP_BACKGROUND", "auto, on or off", &["maybe", "2"]),
    ("COREHEAP_THP", "auto, on or off", &["of"]),
    ("COREHEAP_RSEQ", "auto, on or off", &["on off"]),
];

fn blank_means_unset() {
    for (name, ..) in VARIABLES {
        for value in ["", " \r", "Auto"] {
            assert_eq!(reading(name, value), (default_of(name), vec![]), "{name}={value:?}");
        }
    }
}

fn bad_values_get_one_line() {
    let check = |name: &str, accepted: &str, value: &str, used: &str| {
        let line = format!("coreheap: {name}=\"{value}\" is not {accepted}; using {used}");
        assert_eq!(reading(name, value), (used.into(), vec![line]));
    };
    for (name, accepted, values) in VARIABLES {
        values.iter().for_each(|value| check(name, accepted, value, &default_of(name)));
    }
    let (name, accepted, _) = VARIABLES[0];
    for (value, nearest) in [("0", "1"), ("-3", "1"), ("129", "128"), (&"9".repeat(45), "128")] {
        check(name, accepted, value, nearest);
    }
}

fn odd_bytes_stay_on_their_line() {
    let (long, cut) = ("x".repeat(5000), "x".repeat(48) + "...");
    let values = [(&b"a\nb\x1b"[..], r"a\nb\x1b"), (b"\xff", r"\xff"), (long.as_bytes(), &cut)];
    for (value, shown) in values {
        let line =
            format!("coreheap: COREHEAP_THP=\"{shown}\" is not auto, on or off; using auto\n");
        assert_eq!(stderr_with(&[("COREHEAP_THP", value)]), line);
    }
}

fn each_bad_variable_gets_its_own_line() {
    let stderr = stderr_with(&VARIABLES.map(|(name, _, values)| (name, values[0].as_bytes())));
    let names = stderr.lines().map(|line| line.strip_prefix("coreheap: ")?.split('=').next());
    assert!(names.eq(VARIABLES.map(|(name, ..)| Some(name))), "{stderr}");
}

fn an_unknown_name_gets_the_nearest() {
    for (name, nearest) in [
        ("COREHEAP_HARDLIMIT", "COREHEAP_HARD_LIMIT"),
        ("COREHEAP_HEAP_COUNT", "HEAP_COUNT"),
        ("COREHEAP_SOFT_LIMIT", "COREHEAP_LIMIT"),
        ("COREHEAP_DECAY_MS", "COREHEAP_DECAY"),
        ("COREHEAP_PROFILE_INTERVALL", "COREHEAP_PROFILE_INTERVAL"),
        ("coreheap_stats", "COREHEAP_STATS"),
    ] {
        let line = format!("coreheap: {name} is not a setting; the nearest is {nearest}\n");
        assert_eq!(stderr_with(&[(name, b"1")]), line);
    }
    assert_eq!(stderr_with(&[("COREHEAPS", b"1"), ("MY_COREHEAP_LIMIT", b"1")]), "");
}
