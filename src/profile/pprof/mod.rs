//! pprof's format, `profile.proto`. Nothing here allocates.
//!
//! The sample types and the label are those of Go's heap profiles, which the tools know. A name is
//! written as its index in the table of strings, and the parts of a profile may come in any order.

mod wire;

use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use wire::Fields;
pub(super) use wire::in_stored_gzip;

use super::mappings::{Mapping, Mappings};
use super::sampling::Totals;

/// The allocator's frames and the standard library's, for pprof to drop once it has their names.
/// It drops all that they call too, so nothing here may call back into the program.
const DROPPED_FRAMES: &str = concat!(
    "(__rustc::)?__rust_(alloc|alloc_zeroed|realloc)|",
    "<?(coreheap::|alloc::(alloc|raw_vec)::).*|",
    "alloc::(vec::Vec|string::String)(<.*>)?::(with_capacity|reserve|push).*|",
    "alloc::vec::from_elem.*|<u8 as alloc::vec::spec_from_elem::.*|",
    "(__libc_)?(malloc|calloc|realloc|reallocarray|memalign|valloc|pvalloc)|",
    "coreheap_heap_malloc|posix_memalign|aligned_alloc|[mr]allocx|operator new.*",
);

/// Those of ours that do call back into the program.
const KEPT_FRAMES: &str = "<?coreheap::heaps::handle::(Heap>?::scope|InHeap).*";

/// The number of a string, a mapping, a function or a location.
pub(super) type Id = u64;

pub(super) struct Encoder<'a> {
    out: Fields<'a>,
    strings: Id,
    mappings: Id,
    functions: Id,
    locations: Id,
    size_label: Id,
    heap_label: Id,
}

impl<'a> Encoder<'a> {
    /// `interval` is the mean of the bytes between samples.
    pub(super) fn new(
        out: &'a mut dyn Write,
        time: SystemTime,
        interval: usize,
    ) -> io::Result<Self> {
        let mut this = Self {
            out: Fields(out),
            strings: 0,
            mappings: 0,
            functions: 0,
            locations: 0,
            size_label: 0,
            heap_label: 0,
        };
        this.string(b"")?;
        let (count, bytes) = (this.string(b"count")?, this.string(b"bytes")?);
        (this.size_label, this.heap_label) = (bytes, this.string(b"heap")?);
        for (tag, kind, unit) in [
            (1, "alloc_objects", count),
            (1, "alloc_space", bytes),
            (1, "inuse_objects", count),
            (1, "inuse_space", bytes),
            (11, "space", bytes),
        ] {
            let kind = this.string(kind.as_bytes())?;
            this.out.nested(tag, |value_type| value_type.numbers(&[(1, kind), (2, unit)]))?;
        }
        let nanoseconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        this.out.numbers(&[(9, nanoseconds), (12, interval as u64)])?;
        Ok(this)
    }

    /// Has pprof take the allocator's frames off the stacks.
    pub(super) fn drop_our_frames(&mut self) -> io::Result<()> {
        let dropped = self.string(DROPPED_FRAMES.as_bytes())?;
        let kept = self.string(KEPT_FRAMES.as_bytes())?;
        self.out.numbers(&[(7, dropped), (8, kept)])
    }

    pub(super) fn string(&mut self, text: &[u8]) -> io::Result<Id> {
        self.string_from(|out| out.write_all(text))
    }

    fn string_from(&mut self, write: impl Fn(&mut dyn Write) -> io::Result<()>) -> io::Result<Id> {
        self.out.nested(6, |string| write(string.0))?;
        self.strings += 1;
        Ok(self.strings - 1)
    }

    /// Call it for each of the [`Mappings`], in order. pprof looks for the symbols that one lacks.
    pub(super) fn mapping(&mut self, mapping: &Mapping<'_>, has_symbols: bool) -> io::Result<()> {
        let in_hex = |out: &mut dyn Write| {
            mapping.build_id.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
        };
        self.mappings += 1;
        let fields = [
            (1, self.mappings),
            (2, mapping.addresses.start as u64),
            (3, mapping.addresses.end as u64),
            (4, mapping.file_offset as u64),
            (5, self.string(mapping.path)?),
            (6, self.string_from(in_hex)?),
            (7, has_symbols.into()),
        ];
        self.out.nested(3, |mapping| mapping.numbers(&fields))
    }

    /// pprof demangles a name that is the same as the system's name.
    pub(super) fn mangled_function(&mut self, name: &[u8]) -> io::Result<Id> {
        let name = self.string(name)?;
        self.function_with([(2, name), (3, name)])
    }

    pub(super) fn function(&mut self, name: &str, file: &str) -> io::Result<Id> {
        let (name, file) = (self.string(name.as_bytes())?, self.string(file.as_bytes())?);
        self.function_with([(2, name), (4, file)])
    }

    fn function_with(&mut self, [first, second]: [(u64, Id); 2]) -> io::Result<Id> {
        self.functions += 1;
        let fields = [(1, self.functions), first, second];
        self.out.nested(5, |function| function.numbers(&fields))?;
        Ok(self.functions)
    }

    /// `lines` are the functions at the address, innermost first, and the line in each.
    pub(super) fn location(
        &mut self,
        mappings: &Mappings,
        address: usize,
        lines: &[(Id, u32)],
    ) -> io::Result<Id> {
        self.locations += 1;
        let mapping = mappings.iter().position(|mapping| mapping.addresses.contains(&address));
        let mapping = mapping.map_or(0, |index| index as Id + 1);
        let fields = [(1, self.locations), (2, mapping), (3, address as u64)];
        self.out.nested(4, |location| {
            location.numbers(&fields)?;
            lines.iter().try_for_each(|&(function, number)| {
                location.nested(4, |line| line.numbers(&[(1, function), (2, number.into())]))
            })
        })?;
        Ok(self.locations)
    }

    pub(super) fn sample(&mut self, locations: &[Id], totals: &Totals) -> io::Result<()> {
        let Totals { allocated, live, size_limit, heap } = *totals;
        let values = [allocated.blocks, allocated.bytes, live.blocks, live.bytes];
        // pprof subtracts only samples whose labels are equal, so this one must never change.
        let label = [(1, self.size_label), (3, size_limit)];
        self.out.nested(2, |sample| {
            sample.nested(1, |list| locations.iter().try_for_each(|&id| list.varint(id)))?;
            sample.nested(2, |list| {
                values.iter().try_for_each(|&value| list.varint(value.round() as u64))
            })?;
            if heap != 0 {
                sample.nested(3, |id| id.numbers(&[(1, self.heap_label), (3, heap.into())]))?;
            }
            sample.nested(3, |size| size.numbers(&label))
        })
    }
}
