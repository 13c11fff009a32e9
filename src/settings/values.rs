//! The small types that settings have, and how each is shown.

use core::fmt::{self, Display, Formatter};
use core::time::Duration;

/// A setting that can be forced either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "lowercase"))]
pub enum Switch {
    /// The allocator decides.
    #[default]
    Auto,
    /// Wherever the system allows it.
    On,
    /// Never.
    Off,
}

impl Display for Switch {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Auto => "auto",
            Self::On => "on",
            Self::Off => "off",
        })
    }
}

/// How long free memory stays before it goes back to the system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decay {
    AfterMs(u32),
    Never,
}

impl From<Option<Duration>> for Decay {
    /// It rounds up, so that only zero gives zero. Seven weeks and more is as good as never.
    fn from(time: Option<Duration>) -> Self {
        let ms = time.and_then(|time| u32::try_from(time.as_nanos().div_ceil(1_000_000)).ok());
        ms.map_or(Self::Never, Self::AfterMs)
    }
}

impl From<Decay> for Option<Duration> {
    fn from(decay: Decay) -> Self {
        if let Decay::AfterMs(ms) = decay { Some(Duration::from_millis(ms.into())) } else { None }
    }
}

/// How CPUs are dealt out to arenas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// `heaps[cpu / 2]`.
    Pairs,
    /// `heaps[cpu * arenas / cpus]`.
    Evenly,
    /// Evenly within each NUMA node. Set-up chooses it if the rule above would mix two.
    ByNode,
}

/// Shows a size exactly, as a variable would give it.
pub(crate) struct Size(pub(crate) Option<usize>);

impl Display for Size {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Some(bytes) = self.0 else { return out.write_str("off") };
        match bytes.trailing_zeros() {
            20.. if bytes != 0 => write!(out, "{}MiB", bytes >> 20),
            10.. if bytes != 0 => write!(out, "{}KiB", bytes >> 10),
            _ => write!(out, "{bytes}"),
        }
    }
}

/// Shows a time as a variable would give it.
pub(crate) struct Time(pub(crate) Option<Duration>);

impl Display for Time {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => out.write_str("never"),
            Some(time) if time.subsec_millis() == 0 => write!(out, "{}s", time.as_secs()),
            Some(time) => write!(out, "{}ms", time.as_millis()),
        }
    }
}
