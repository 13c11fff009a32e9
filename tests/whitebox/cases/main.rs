//! The tests that need the inside of the allocator. Each case has a process, and so a heap, to itself.

#[cfg(target_os = "linux")]
extern crate machine as libc;

#[cfg(target_os = "linux")]
#[path = "."]
mod linux {
    #[macro_use]
    pub mod isolation;

    pub mod caches;
    pub mod checker;
    pub mod decay;
    pub mod failures;
    pub mod misuse;
    pub mod model;
    pub mod properties;
    pub mod sandbox;
    pub mod script;
    pub mod sequences;
    pub mod settings;
    pub mod threads;

    /// Bytes that the seed decides.
    pub fn seeded(seed: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        bytes
    }
}
#[cfg(target_os = "linux")]
use linux::*;

fn main() {
    #[cfg(target_os = "linux")]
    isolation::run(&[
        caches::TESTS,
        checker::TESTS,
        decay::TESTS,
        failures::TESTS,
        misuse::TESTS,
        properties::TESTS,
        sandbox::TESTS,
        sequences::TESTS,
        threads::TESTS,
    ]);
}
