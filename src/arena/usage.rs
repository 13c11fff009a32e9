//! Reading a stripe's figures.

use super::bin::Bin;
use super::stripe::Stripe;
use crate::size_class::SizeClass;

/// The figures of a bin, or of a stripe's large blocks and spare runs, all from one moment.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    /// The bytes in blocks that the program or a cache holds, and in the dirty pages around them.
    pub(crate) used: usize,
    pub(crate) active: usize,
    /// The bytes of free slots, or of spare runs.
    pub(crate) free: usize,
    /// About how many of the active bytes could go back to the system.
    pub(crate) idle: usize,
    pub(crate) came_home: usize,
    pub(crate) lock_waits: u32,
}

impl Bin {
    pub(crate) fn usage(&self, class: SizeClass) -> Usage {
        let ((free, used), idle) =
            (self.free_and_used(class.geometry()), self.idle_bytes(class.geometry()));
        Usage { used, active: self.dirty, free, idle, came_home: self.came_home, lock_waits: 0 }
    }
}

impl Stripe {
    pub(crate) fn bin_usage(&self, class: SizeClass) -> Usage {
        let bin = self.bin(class).lock();
        Usage { lock_waits: self.bin(class).raw().waits(), ..bin.usage(class) }
    }

    pub(crate) fn run_usage(&self) -> Usage {
        let (runs, lock_waits) = (self.runs.lock(), self.runs.raw().waits());
        let (used, free) = (runs.large_bytes, runs.spare_bytes());
        Usage { used, active: used, free, idle: 0, came_home: runs.came_home, lock_waits }
    }
}
