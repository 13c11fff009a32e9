//! A snapshot as a table for people. Nothing here allocates.

use core::fmt::{self, Display, Formatter, Write};

use super::{ArenaStats, Stats};

impl Display for Stats {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (name, bytes, meaning) in [
            ("allocated", self.allocated, "live blocks"),
            ("cached", self.cached, "free blocks in the CPUs' caches"),
            ("active", self.active, "pages that those blocks keep in use"),
            ("committed", self.committed, "pages not given back to the system"),
            ("peak committed", self.peak_committed, "the most that has been"),
            ("reclaimable", self.reclaimable, "what a purge would give back"),
            ("returned", self.returned, "all that has gone back"),
            ("mapped", self.mapped, "address space"),
            ("metadata", self.metadata, "the allocator's own records"),
        ] {
            writeln!(out, "{name:<14} {:>11}  {meaning}", Bytes::of(bytes))?;
        }
        writeln!(out, "{:<14} {:>11}  requests past the hard limit", "refused", self.refused)?;
        writeln!(out, "{:<14} {:>11}", "cache waits", self.cache_waits)?;
        write!(out, "{:<14} {:>11}", "fast path", self.fast_path)?;
        self.arena_table(out)?;
        self.class_table(out)
    }
}

/// Starts a line, and fills it.
fn row(out: &mut Formatter<'_>, name: &dyn Display, cells: &[&dyn Display]) -> fmt::Result {
    write!(out, "\n{name:>10}")?;
    cells.iter().try_for_each(|cell| write!(out, " {cell:>13}"))
}

impl Stats {
    fn arena_table(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_char('\n')?;
        row(out, &"arena", &[&"CPUs", &"used", &"committed", &"came home", &"lock waits"])?;
        let mut idle = 0;
        for arena in self.arenas() {
            let ArenaStats { index, used, committed, came_home, lock_waits, .. } = arena;
            if committed == 0 && came_home == 0 && lock_waits == 0 {
                idle += 1;
                continue;
            }
            let (used, committed) = (Bytes::of(used), Bytes::of(committed));
            row(out, &index, &[&Cpus(&arena), &used, &committed, &came_home, &lock_waits])?;
        }
        if self.arenas().len() - idle > 1 {
            let sum =
                |of: fn(ArenaStats) -> usize| self.arenas().map(of).fold(0, usize::wrapping_add);
            let (used, committed) = (sum(|arena| arena.used), sum(|arena| arena.committed));
            let (came_home, waits) = (sum(|arena| arena.came_home), sum(|arena| arena.lock_waits));
            row(out, &"all", &[&"", &Bytes::of(used), &Bytes::of(committed), &came_home, &waits])?;
        }
        if idle != 0 {
            write!(out, "\n{:>10} {idle} of {}", "idle:", self.arenas().len())?;
        }
        Ok(())
    }

    fn class_table(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.size_classes().len() == 0 {
            return Ok(());
        }
        out.write_char('\n')?;
        row(out, &"size class", &[&"allocated", &"live blocks", &"cached blocks", &"free blocks"])?;
        let mut larger = self.allocated;
        for class in self.size_classes() {
            let (live, cached, free) = (class.live_blocks, class.cached_blocks, class.free_blocks);
            if live != 0 || cached != 0 || free != 0 {
                row(out, &class.size, &[&Bytes::of(class.allocated), &live, &cached, &free])?;
            }
            larger = larger.saturating_sub(class.allocated);
        }
        row(out, &"larger", &[&Bytes::of(larger)])
    }
}

/// A size, to a tenth of the largest binary unit that fits.
pub(crate) struct Bytes(pub(crate) u64);

impl Bytes {
    fn of(bytes: usize) -> Self {
        Self(bytes as u64)
    }
}

impl Display for Bytes {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let tenths =
            |power: u32| (u128::from(self.0) * 10 + (1 << (10 * power - 1))) >> (10 * power);
        let mut units = (1..).map(tenths).zip(["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
        match units.find(|&(tenths, _)| self.0 >= 1024 && tenths < 10240) {
            Some((tenths, unit)) => {
                align_right(out, format_args!("{}.{} {unit}", tenths / 10, tenths % 10))
            }
            None => align_right(out, format_args!("{} B", self.0)),
        }
    }
}

struct Cpus<'a>(&'a ArenaStats);

impl Display for Cpus<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let ArenaStats { cpus, cpu_ids: ids, .. } = self.0;
        let (first, last) = (ids.start, ids.end.saturating_sub(1));
        match *cpus {
            0 => out.pad("-"),
            1 => first.fmt(out),
            _ if *cpus == ids.len() => align_right(out, format_args!("{first}-{last}")),
            _ => align_right(out, format_args!("{cpus} in {first}-{last}")),
        }
    }
}

/// `Arguments` ignores the width, so the text is measured first.
fn align_right(out: &mut Formatter<'_>, text: fmt::Arguments<'_>) -> fmt::Result {
    struct Length(usize);

    impl Write for Length {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len();
            Ok(())
        }
    }

    let mut length = Length(0);
    length.write_fmt(text)?;
    let padding = out.width().unwrap_or(0).saturating_sub(length.0);
    write!(out, "{:padding$}{text}", "")
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::Bytes;

    #[test]
    fn sizes_round_into_the_next_unit() {
        for (bytes, text) in [
            (0, "0 B"),
            (1023, "1023 B"),
            (1024, "1.0 KiB"),
            (1587, "1.5 KiB"),
            (1588, "1.6 KiB"),
            ((1 << 20) - 1, "1.0 MiB"),
            (u32::MAX as usize, "4.0 GiB"),
        ] {
            assert_eq!(std::format!("{:>9}", Bytes::of(bytes)), std::format!("{text:>9}"));
        }
    }
}
