//! The kinds of workload.

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Synthetic,
    Application,
    Preloaded,
    Loop,
    Memory,
}

/// The name that chooses all workloads of a kind, and what they are.
pub const GROUPS: [(Kind, &str, &str); 5] = [
    (Kind::Synthetic, "synthetic", "the Rust workloads that do little but allocate"),
    (Kind::Application, "applications", "the Rust libraries and the server"),
    (Kind::Preloaded, "preloaded", "the system's interpreters and tools, under LD_PRELOAD"),
    (Kind::Loop, "loops", "C and C++ loops of bare calls, under LD_PRELOAD"),
    (Kind::Memory, "memory", "the cases that measure RSS, from small-program on"),
];

impl Kind {
    pub fn is_preloaded(self) -> bool {
        matches!(self, Self::Preloaded | Self::Loop)
    }
}
