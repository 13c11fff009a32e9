//! What the programs in `bin/` and the modules in `wasm/` share. See `docs/small-targets.md`.

pub mod programs;
pub mod terminal;
pub mod workloads;
