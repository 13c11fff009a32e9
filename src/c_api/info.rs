//! The heap's statistics, in glibc's terms.

use core::fmt::{self, Write};

use crate::Stats;
use crate::backend::with_stats;

/// `struct mallinfo2`, or with `int` fields `struct mallinfo`. The names are glibc's.
#[derive(Default)]
#[repr(C)]
pub(super) struct Info<T> {
    arena: T,
    ordblks: T,
    smblks: T,
    hblks: T,
    hblkhd: T,
    usmblks: T,
    fsmblks: T,
    uordblks: T,
    fordblks: T,
    keepcost: T,
}

impl<T: Default> Info<T> {
    /// Callers add `hblkhd` to `arena` and to `uordblks`. Here those two already include large
    /// blocks, so `hblkhd` is 0.
    pub(super) fn now(field: impl Fn(usize) -> T) -> Self {
        with_stats(|stats| Self {
            arena: field(stats.committed),
            uordblks: field(stats.allocated),
            fordblks: field(stats.committed.saturating_sub(stats.allocated)),
            fsmblks: field(stats.cached),
            keepcost: field(stats.committed.saturating_sub(stats.active)),
            ..Self::default()
        })
    }
}

/// Writes the document of `malloc_info`, with glibc's elements, as for a single heap.
///
/// # Safety
/// `stream` is open for writing.
pub(super) unsafe fn write_xml(stream: *mut libc::FILE) -> fmt::Result {
    with_stats(|stats| describe(stats, Stream(stream)))
}

fn describe(stats: &Stats, mut out: Stream) -> fmt::Result {
    let totals = |out: &mut Stream| {
        let cached_blocks: usize = stats.size_classes().map(|class| class.cached_blocks).sum();
        let free_blocks: usize = stats.size_classes().map(|class| class.free_blocks).sum();
        let rest = stats.committed.saturating_sub(stats.allocated + stats.cached);
        writeln!(out, r#"<total type="fast" count="{cached_blocks}" size="{}"/>"#, stats.cached)?;
        writeln!(out, r#"<total type="rest" count="{free_blocks}" size="{rest}"/>"#)?;
        writeln!(out, r#"<system type="current" size="{}"/>"#, stats.committed)?;
        writeln!(out, r#"<system type="max" size="{}"/>"#, stats.peak_committed)?;
        writeln!(out, r#"<aspace type="total" size="{}"/>"#, stats.mapped)?;
        writeln!(out, r#"<aspace type="mprotect" size="{}"/>"#, stats.mapped)
    };
    out.write_str("<malloc version=\"1\">\n<heap nr=\"0\">\n<sizes>\n")?;
    for class in stats.size_classes() {
        let (size, count) = (class.size, class.cached_blocks + class.free_blocks);
        if count != 0 {
            let total = size * count;
            writeln!(out, r#"<size from="{size}" to="{size}" total="{total}" count="{count}"/>"#)?;
        }
    }
    out.write_str("</sizes>\n")?;
    totals(&mut out)?;
    out.write_str("</heap>\n<total type=\"mmap\" count=\"0\" size=\"0\"/>\n")?;
    totals(&mut out)?;
    out.write_str("</malloc>\n")
}

/// A stream that is open for writing. A failure leaves its cause in `errno`.
struct Stream(*mut libc::FILE);

impl Write for Stream {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the type's invariant, and `text` is readable for its length.
        let written = unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), self.0) };
        if written == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}
