//! Any bytes as the value of each variable. The fuzz targets use it too.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsRawFd, FromRawFd};

use whitebox::whitebox::{SettingsRead, read_settings};

const VARIABLES: [&str; 10] = [
    "HEAP_COUNT",
    "COREHEAP_CACHE",
    "COREHEAP_DECAY",
    "COREHEAP_BACKGROUND",
    "COREHEAP_THP",
    "COREHEAP_RSEQ",
    "COREHEAP_BYPASS",
    "COREHEAP_STATS",
    "COREHEAP_LIMIT",
    "COREHEAP_HARD_LIMIT",
];

/// The settings where this is the only variable, and what went to stderr.
fn read(name: &str, value: &[u8]) -> (SettingsRead, String) {
    unsafe extern "C" {
        static mut environ: *const *const u8;
    }
    // `setenv` would keep a copy of every value for ever.
    let entry = [name.as_bytes(), b"=", value, b"\0"].concat();
    let only = [entry.as_ptr(), std::ptr::null()];
    // SAFETY: no other thread uses the environment or stderr, and both are put back.
    let (settings, mut file) = unsafe {
        let file = File::from_raw_fd(libc::memfd_create(c"stderr".as_ptr(), 0));
        let (stderr, before) = (File::from_raw_fd(libc::dup(2)), environ);
        libc::dup2(file.as_raw_fd(), 2);
        environ = only.as_ptr();
        let settings = std::panic::catch_unwind(read_settings);
        environ = before;
        libc::dup2(stderr.as_raw_fd(), 2);
        (settings, file)
    };
    let mut said = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut said)).unwrap();
    (settings.unwrap_or_else(|_| panic!("{said}")), said)
}

/// The number that `text` is, if `suffix` follows it and the standard library can read it.
fn number(text: &[u8], suffix: &str) -> Option<u128> {
    str::from_utf8(text).ok()?.strip_suffix(suffix)?.parse::<u64>().ok().map(u128::from)
}

pub fn run(input: &[u8]) {
    libc::fake_cpus::set_count(16);
    let value = input.split(|&byte| byte == 0).next().unwrap();
    let disguised = [b" \t", &value.to_ascii_uppercase()[..], b" \r"].concat();
    let (default, _) = read("UNRELATED", b"");
    for name in VARIABLES {
        let (settings, said) = read(name, value);
        assert!((1..=128).contains(&settings.arenas));
        if let Some(line) = said.strip_suffix('\n') {
            assert!(line.starts_with(&format!("coreheap: {name}=")), "{said}");
            assert!(line.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{said}");
            let is_clamped = name == "HEAP_COUNT" && [1, 128].contains(&settings.arenas);
            assert!(settings == default || is_clamped, "{said}");
        } else {
            assert_eq!(said, "");
        }
        let (same, said_too) = read(name, &disguised);
        assert_eq!(
            (&same, said_too.is_empty()),
            (&settings, said.is_empty()),
            "case or spaces count"
        );

        for (variable, suffix, unit) in [
            ("HEAP_COUNT", "", 1),
            ("COREHEAP_CACHE", "", 1),
            ("COREHEAP_CACHE", "k", 1 << 10),
            ("COREHEAP_CACHE", "m", 1 << 20),
            ("COREHEAP_DECAY", "ms", 1),
            ("COREHEAP_DECAY", "s", 1000),
            ("COREHEAP_DECAY", "m", 60_000),
        ] {
            let Some(number) = number(value, suffix).filter(|_| variable == name) else { continue };
            let exact = number * unit;
            match name {
                "HEAP_COUNT" => assert_eq!(settings.arenas as u128, exact.clamp(1, 128)),
                "COREHEAP_CACHE" => {
                    assert_eq!(settings.cache, exact.try_into().unwrap_or(usize::MAX))
                }
                _ => assert_eq!(settings.decay_ms, exact.try_into().ok()),
            }
        }
    }
}
