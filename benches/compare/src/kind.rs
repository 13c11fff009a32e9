//! The kinds of workload.

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Synthetic,
    Application,
    HeldOut,
    Preloaded,
    Loop,
    Memory,
}

/// The name that chooses all workloads of a kind, and what they are.
pub const GROUPS: [(Kind, &str, &str); 6] = [
    (Kind::Synthetic, "synthetic", "the Rust workloads that do little but allocate"),
    (Kind::Application, "applications", "the Rust libraries and the server"),
    (Kind::HeldOut, "held-out", "Rust programs that coreheap is not tuned on"),
    (Kind::Preloaded, "preloaded", "the system's interpreters and tools, under LD_PRELOAD"),
    (Kind::Loop, "loops", "C and C++ loops of bare calls, under LD_PRELOAD"),
    (Kind::Memory, "memory", "the cases that measure RSS, from small-program on"),
];

impl Kind {
    /// Whether it runs when no workload is named.
    pub fn is_default(self) -> bool {
        !matches!(self, Self::HeldOut | Self::Memory)
    }

    /// The feature that a contestant needs for it.
    pub fn feature(self) -> Option<&'static str> {
        match self {
            Self::Application => Some("applications"),
            Self::HeldOut => Some("held-out"),
            _ => None,
        }
    }

    pub fn is_preloaded(self) -> bool {
        matches!(self, Self::Preloaded | Self::Loop)
    }
}
