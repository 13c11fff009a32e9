//! From return addresses to functions and lines.

use core::ops::Range;
use core::ptr;
use std::collections::BTreeMap;
use std::format;
use std::string::String;
use std::vec::Vec;

use crate::profile::mappings::{LOOKING_UP, Mapping, Mappings};
use crate::sys::loader;

/// One call. Inlining gives several the same address.
pub(super) struct Frame {
    /// Inside the call instruction.
    pub(super) address: usize,
    pub(super) function: String,
    /// Whether that name is from the symbol table of its file.
    pub(super) has_symbol: bool,
    /// Only with debug information.
    pub(super) file: Option<String>,
    pub(super) line: Option<u32>,
}

pub(super) struct Symbols {
    pub(super) frames: Vec<Frame>,
    /// Each return address's part of `frames`, innermost first.
    by_address: BTreeMap<usize, Range<usize>>,
}

impl Symbols {
    pub(super) fn of(return_addresses: impl Iterator<Item = usize>, mappings: &Mappings) -> Self {
        let mut by_address = BTreeMap::new();
        by_address.extend(return_addresses.map(|at| (at, 0..0)));
        let (mut frames, has_room) = (Vec::new(), super::Profile::has_room_for_symbols());
        // In order, so that each library's debug information is read once.
        for (&return_address, range) in &mut by_address {
            let (start, address) = (frames.len(), return_address - 1);
            if has_room {
                look_up(return_address, &mut frames);
            }
            if frames.len() == start {
                let function = name_without_symbols(address, mappings);
                frames.push(Frame { address, function, has_symbol: false, file: None, line: None });
            }
            *range = start..frames.len();
        }
        let _looking_up = LOOKING_UP.lock();
        backtrace::clear_symbol_cache();
        Self { frames, by_address }
    }

    /// The frames of a stack, from the innermost that is the program's own. So a profile names the
    /// line that grew a `Vec`, and not the same few lines of the standard library for everything.
    pub(super) fn stack(&self, return_addresses: &[usize]) -> Vec<usize> {
        let mut stack: Vec<_> =
            return_addresses.iter().flat_map(|address| self.by_address[address].clone()).collect();
        // Beneath this call there may be a program's wrapper around the allocator.
        let entry = stack.iter().position(|&at| self.frames[at].is_entry_point()).unwrap_or(0);
        if let Some(own) = stack[entry..].iter().position(|&at| self.frames[at].is_programs()) {
            stack.drain(..entry + own);
        }
        stack
    }
}

fn look_up(return_address: usize, frames: &mut Vec<Frame>) {
    let _looking_up = LOOKING_UP.lock();
    backtrace::resolve(ptr::with_exposed_provenance_mut(return_address), |symbol| {
        frames.extend(symbol.name().map(|name| Frame {
            address: return_address - 1,
            function: format!("{name:#}"),
            has_symbol: true,
            file: symbol.filename().map(|file| file.to_string_lossy().into_owned()),
            line: symbol.lineno(),
        }));
    });
}

/// For code that is stripped, or was loaded after `backtrace` listed the libraries.
fn name_without_symbols(address: usize, mappings: &Mappings) -> String {
    let exported = loader::with_exported_name(address, |name| {
        format!("{:#}", backtrace::SymbolName::new(name))
    });
    let in_file = |mapping: Mapping<'_>| {
        let file = mapping.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let file = String::from_utf8_lossy(file);
        format!("{file}+{:#x}", address - mapping.addresses.start + mapping.file_offset)
    };
    exported
        .or_else(|| {
            mappings.iter().find(|mapping| mapping.addresses.contains(&address)).map(in_file)
        })
        .unwrap_or_else(|| format!("{address:#x}"))
}

impl Frame {
    fn is_entry_point(&self) -> bool {
        let name = self.function.trim_start_matches("__rustc::");
        matches!(name, "__rust_alloc" | "__rust_alloc_zeroed" | "__rust_realloc")
    }

    /// Whether it is neither the allocator's nor the standard library's.
    pub(super) fn is_programs(&self) -> bool {
        const C_NAMES: &str = "malloc calloc realloc reallocarray posix_memalign aligned_alloc \
                               memalign valloc pvalloc mallocx rallocx coreheap_heap_malloc";
        const OUR_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");
        let c_name = self.function.trim_start_matches("__libc_");
        let is_library_file = |file: &str| {
            ["/rustc/", "/rust/deps/", OUR_SOURCES].iter().any(|start| file.starts_with(start))
                || file.contains("/rustlib/src/rust/library/")
                || file.contains("/include/c++/")
        };
        !(self.is_entry_point()
            || C_NAMES.split(' ').any(|name| name == c_name)
            || c_name.starts_with("operator new")
            || is_library_function(&self.function)
            || self.file.as_deref().is_some_and(is_library_file))
    }
}

/// A method is classed by the crate of its type, or by that of its trait if the type is in no
/// crate.
fn is_library_function(name: &str) -> bool {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let start = name.split_once("::").map_or("", |(start, _)| start);
    // Line tables give a bare name with its type arguments, and C++ one with its parameters.
    let is_bare = start.split(['<', '(']).rev().skip(1).any(|before| before.ends_with(is_in_word));
    let first_crate =
        start.rsplit(|letter| !is_in_word(letter)).next().filter(|_| !is_bare).unwrap_or("");
    matches!(first_crate, "alloc" | "core" | "std" | "hashbrown" | "coreheap" | "__rustc")
}

#[cfg(test)]
mod tests {
    use super::is_library_function;

    #[test]
    fn a_method_belongs_to_the_crate_of_its_type() {
        for name in [
            "alloc::raw_vec::finish_grow",
            "<alloc::vec::Vec<app::Row> as core::clone::Clone>::clone",
            "<T as alloc::string::ToString>::to_string",
            "<&mut [u8] as std::io::Write>::write",
        ] {
            assert!(is_library_function(name), "{name}");
        }
        for name in [
            "main",
            "app::alloc::new",
            "my_core::f",
            "<app::Row as core::clone::Clone>::clone",
            "load<alloc::string::String>",
            "parse(std::string const&)",
        ] {
            assert!(!is_library_function(name), "{name}");
        }
    }
}
