//! The operating system and the processor, behind one interface.
//!
//! Nothing here allocates from the heap, and every function leaves `errno` as it found it.

#[cfg(not(no_os))]
pub(crate) mod fence;
#[cfg(not(no_os))]
pub(crate) mod message;
#[cfg(not(no_os))]
#[cfg_attr(no_rseq, allow(dead_code, reason = "some of the calls are not made"))]
pub(crate) mod probe;
#[cfg(not(no_os))]
pub(crate) mod thread_pointer;
#[cfg(target_arch = "wasm32")]
pub(crate) mod wasm;

// These two have one interface.
#[cfg(all(unix, not(no_os)))]
pub(crate) mod unix;
#[cfg(all(windows, not(no_os)))]
mod windows;
#[cfg(all(unix, not(no_os)))]
pub(crate) use unix::{
    barrier, clock, cpu, exit, futex, library, memory, process, system_heap, thread,
};
#[cfg(all(windows, not(no_os)))]
pub(crate) use windows::{
    barrier, clock, cpu, exit, futex, library, memory, process, system_heap, thread,
};

// `unix` leaves to one of these, as `os`, what differs between its systems.
#[cfg(all(unix, not(any(no_os, plain_posix))))]
mod linux;
#[cfg(all(feature = "profile-core", target_os = "linux"))]
pub(crate) use linux::loader;
#[cfg(all(feature = "override", target_os = "linux"))]
pub(crate) use linux::{as_malloc, callers, lone_thread};
#[cfg(all(unix, not(any(no_os, plain_posix))))]
pub(crate) use linux::{cgroup, signal};
#[cfg(target_os = "macos")]
mod macos;
#[cfg(plain_posix)]
#[cfg_attr(target_os = "macos", allow(dead_code, reason = "`macos` does some things better"))]
mod posix;
#[cfg(all(unix, not(any(no_os, plain_posix))))]
use linux as os;
#[cfg(target_os = "macos")]
use macos as os;
#[cfg(all(plain_posix, not(target_os = "macos")))]
use posix as os;

#[cfg(any(plain_posix, all(windows, not(no_os))))]
mod plain_pages;
/// Only Linux has control groups.
#[cfg(any(plain_posix, all(windows, not(no_os))))]
pub(crate) mod cgroup {
    pub(crate) fn memory_limit() -> Option<usize> {
        None
    }
}

#[cfg(not(no_rseq))]
pub(crate) use linux::rseq;
#[cfg(all(no_rseq, not(no_os)))]
#[path = "no_rseq.rs"]
pub(crate) mod rseq;

/// Defines a static that has the loader call a function, before `main` or as a library is opened.
/// With ELF that is ahead of ordinary constructors, and so of their `fork` handlers.
/// It is not `#[used]`: whatever needs the call mentions the static, and nothing else links it in.
#[cfg(not(no_os))]
macro_rules! at_load {
    ($(#[$attribute:meta])* $visibility:vis static $name:ident = $function:expr;) => {
        $(#[$attribute])*
        #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
        #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
        #[cfg_attr(all(unix, not(target_vendor = "apple")), unsafe(link_section = ".init_array.00102"))]
        $visibility static $name: extern "C" fn() = $function;
    };
}
#[cfg(not(no_os))]
pub(crate) use at_load;

/// A CPU's number. It is not bounded by how many CPUs the process may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CpuId(pub(crate) u32);

impl CpuId {
    /// Ids below this get a cache of their own.
    pub(crate) const LIMIT: usize = crate::dimensions::MOST_CPUS;

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a new mapping is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Addresses alone. Each part must be committed before it is used.
    Addresses,
    /// Room to grow into, much of which may never be touched.
    Reserve,
    /// One block that was asked for. The system may refuse a size that it could never back.
    Block,
    /// Addresses that other pages will be moved to. They are never touched, and are not charged.
    Placeholder,
}

/// The live threads that a process has besides the one that asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OtherThreads {
    /// Windows tells only whether there are any, which counts as `usize::MAX`.
    pub(crate) count: usize,
    /// If so, the process lives for as long as any other thread does. Only Linux tells.
    pub(crate) main_has_ended: bool,
}

/// The size of the pages that the system should back a range with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    SmallPages,
    HugePages,
}

/// What the system has counted for the whole process.
#[derive(Clone, Copy, Debug, Default)]
#[cfg(not(no_os))]
pub(crate) struct Paging {
    /// The page faults that read no file. It wraps.
    pub(crate) faults: usize,
    /// The highest RSS so far, in bytes.
    pub(crate) peak_rss: usize,
}

/// What came of asking to lengthen a mapping where it lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(any(windows, plain_posix), allow(dead_code, reason = "only Linux can"))]
pub(crate) enum Extension {
    Done,
    /// The addresses after it are taken, but it could be moved.
    NoRoom,
    /// The system will not lengthen or move this range.
    Refused,
}

/// The heads of one CPU's stacks, which the rseq sequences pop and push. The slots, an array of
/// `usize`, follow it directly.
///
/// The rules: a top is always the index of a slot. A stack holds the slots from its top up to the
/// first that is zero, and may grow down to its floor. Slot 0 is zero, so a top of 0 closes a
/// stack: it is then both empty and full. The floor and the slots are written only by whoever has
/// the top: a sequence that then commits, or a thread that closed the stack and has yet to open it.
#[repr(C)]
pub(crate) struct StackHeads {
    pub(crate) tops: [core::sync::atomic::AtomicU32; Self::COUNT],
    pub(crate) floors: [core::sync::atomic::AtomicU32; Self::COUNT],
}

impl StackHeads {
    pub(crate) const COUNT: usize = 104;
}
