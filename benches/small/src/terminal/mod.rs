//! A model of a terminal's page list, and the pools that it is measured on.
//!
//! It repeats the experiments of two changes to the Ghostty terminal, which the pools follow:
//! <https://github.com/ghostty-org/ghostty/pull/14130> and
//! <https://github.com/ghostty-org/ghostty/pull/13865>.

mod baseline;
mod contestant;
mod model;

pub use baseline::LinkedPool;
pub use contestant::Contestant;
pub use model::{Buffer, RESERVED, TEXT_BYTES, Terminal, Text, written_when_fresh};
