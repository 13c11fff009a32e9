//! The settings. A [`Config`] is what was asked for: the program's defaults, and over them the
//! environment. [`InForce`] is what holds now, on this machine and after the setters, and
//! [`Settings`] is a copy of that for anyone to read.

mod config;
mod limit;
mod snapshot;
mod values;

pub use config::Config;
pub use snapshot::Settings;
pub use values::Switch;
pub(crate) use values::{Decay, Sharing, Size};

// The tiny heap has nothing to set, so it has only the types above.
#[cfg(not(tiny_backend))]
pub(crate) mod environment;
#[cfg(not(tiny_backend))]
mod in_force;
#[cfg(not(tiny_backend))]
pub(crate) use in_force::InForce;
