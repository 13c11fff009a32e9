//! Looking a name up in one loaded object.
//!
//! `dlsym` will not do. It cannot see a library that was opened with `RTLD_LOCAL` without a handle,
//! and getting one allocates, while this is needed when memory has run out.

use core::ffi::{CStr, c_char};
use core::ptr::with_exposed_provenance as at;

use object::elf::{DT_GNU_HASH, DT_HASH, DT_STRTAB, DT_SYMTAB, DynamicTag, gnu_hash};

use super::Object;

impl Object<'_> {
    /// Whether the code at `address` is this object's.
    pub(crate) fn holds(&self, address: usize) -> bool {
        self.code().any(|code| code.addresses.contains(&address))
    }

    /// The address of what this object exports under `name`.
    pub(crate) fn export(&self, name: &CStr) -> Option<usize> {
        let symbols = at::<libc::Elf64_Sym>(self.table(DT_SYMTAB)?);
        let names = at::<c_char>(self.table(DT_STRTAB)?);
        // SAFETY: the loader relies on the same tables, and the indexes come from them.
        let definition = |index: usize| unsafe {
            let symbol = &*symbols.add(index);
            (symbol.st_shndx != 0 && CStr::from_ptr(names.add(symbol.st_name as usize)) == name)
                .then(|| self.base.wrapping_add(symbol.st_value as usize))
        };
        let table = self.table(DT_GNU_HASH);
        let words = at::<u32>(table.or_else(|| self.table(DT_HASH))?);
        // SAFETY: as above.
        let word = |index: usize| unsafe { words.add(index).read() } as usize;
        if table.is_none() {
            // The older kind of table is rare, and its second word is the number of symbols.
            return (0..word(1)).find_map(definition);
        }
        // A header of four words, a filter of double words, the buckets, and the chains.
        let (bucket_count, first_hashed, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let hash = gnu_hash(name.to_bytes()) as usize;
        let start = word(buckets + hash.checked_rem(bucket_count)?);
        for index in (start != 0).then_some(start)?.. {
            // The symbol's hash, with the low bit set in the last of a chain.
            let link = word(buckets + bucket_count + index - first_hashed);
            let found = (link | 1 == hash | 1).then(|| definition(index)).flatten();
            if found.is_some() || link & 1 != 0 {
                return found;
            }
        }
        None
    }

    /// The address that an entry of the dynamic section gives.
    fn table(&self, tag: DynamicTag) -> Option<usize> {
        let entries = at::<[usize; 2]>(self.segments(libc::PT_DYNAMIC).next()?.0.start);
        // SAFETY: the section is loaded, and ends with an entry whose tag is zero.
        let entries = (0..).map(|index| unsafe { entries.add(index).read() });
        let [_, address] =
            entries.take_while(|&[kind, _]| kind != 0).find(|&[kind, _]| kind == tag.0 as usize)?;
        // Only some loaders have added the base, and not for every object.
        Some(if address < self.base { self.base + address } else { address })
    }
}
