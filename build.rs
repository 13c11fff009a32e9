//! Names, for `#[cfg]`, the ways in which a build differs from the default one on x86-64 Linux.
//!
//! Its release build sets none of them.

use std::env;

/// The systems that `src/sys` supports, besides Apple's.
const SYSTEMS: &[&str] = &[
    "android",
    "dragonfly",
    "freebsd",
    "illumos",
    "linux",
    "netbsd",
    "openbsd",
    "solaris",
    "windows",
];

fn target_is(key: &str, any_of: &[&str]) -> bool {
    env::var(format!("CARGO_CFG_TARGET_{key}")).is_ok_and(|value| any_of.contains(&&*value))
}

/// `cfg(target_feature = "atomics")` cannot tell: a stable compiler hides the feature even when it is
/// on, as for `wasm32-wasip1-threads`.
fn may_have_wasm_atomics() -> bool {
    let mentions = |name, word| env::var(name).is_ok_and(|value| value.contains(word));
    mentions("CARGO_CFG_TARGET_FEATURE", "atomics")
        || mentions("TARGET", "threads")
        || mentions("CARGO_ENCODED_RUSTFLAGS", "atomics")
        || mentions("CARGO_ENCODED_RUSTFLAGS", "bleeding-edge")
}

/// The packages that compile this source for other targets call it too.
pub fn main() {
    let has_os = target_is("FAMILY", &["unix", "windows"])
        && (target_is("OS", SYSTEMS) || target_is("VENDOR", &["apple"]))
        && !target_is("VENDOR", &["uwp", "win7"]);
    // `--cfg plain_posix` has Linux use that module too, so that it can be tested.
    let is_plain_posix = has_os && !target_is("OS", &["android", "linux", "windows"])
        || env::var_os("CARGO_CFG_PLAIN_POSIX").is_some();
    let has_rseq = has_os
        && !is_plain_posix
        && target_is("OS", &["linux"])
        && target_is("ENV", &["gnu", "musl"])
        && target_is("ARCH", &["x86_64", "aarch64"])
        && target_is("POINTER_WIDTH", &["64"])
        && target_is("ENDIAN", &["little"]);

    let conditions = [
        // Memory is WebAssembly's or the user's, and locks spin.
        ("no_os", !has_os),
        // The tiny heap is behind `CoreHeap`, and the per-CPU heap is left out.
        ("tiny_backend", !has_os || env::var_os("CARGO_FEATURE_TINY").is_some()),
        // A Unix without Linux's system calls.
        ("plain_posix", is_plain_posix),
        // WebAssembly without atomics, where no lock is needed.
        ("one_thread", target_is("ARCH", &["wasm32"]) && !may_have_wasm_atomics()),
        // Inlined entry points would be compiled with the program, which is not optimised.
        ("dev_profile", env::var("PROFILE").is_ok_and(|profile| profile == "debug")),
        // The caches always use the portable path.
        ("no_rseq", !has_rseq),
    ];
    println!("cargo::rerun-if-changed=build.rs");
    for (name, _) in conditions.into_iter().filter(|&(_, holds)| holds) {
        println!("cargo::rustc-cfg={name}");
    }
}
