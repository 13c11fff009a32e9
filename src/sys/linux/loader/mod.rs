//! What a profile, and C++'s operators, need to know of the program's surroundings.

#[cfg(all(feature = "c-library", target_pointer_width = "64"))]
mod exports;

use core::ffi::{CStr, c_int, c_void};
use core::mem::MaybeUninit;
use core::ops::Range;
use core::{ptr, slice};

use super::keeping_errno;

/// Writes the working directory to the start of `buffer`, and returns its length.
pub(crate) fn working_directory(buffer: &mut [u8]) -> Option<usize> {
    // A raw call, because libc's may allocate.
    // SAFETY: `buffer` is writable for its length.
    let len = keeping_errno(|| unsafe {
        libc::syscall(libc::SYS_getcwd, buffer.as_mut_ptr(), buffer.len())
    });
    usize::try_from(len).ok()?.checked_sub(1).filter(|_| buffer.starts_with(b"/"))
}

/// Calls `read` with the name of the exported function around `address`. It takes the dynamic
/// loader's lock.
pub(crate) fn with_exported_name<T>(address: usize, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
    let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: any address may be asked about, and `found` is writable and valid as zeroes.
    let name = keeping_errno(|| unsafe {
        libc::dladdr(ptr::without_provenance(address), found.as_mut_ptr());
        found.assume_init().dli_sname
    });
    // The name lies in the library, which another thread may unload at any moment. The kernel makes
    // the copy, since it answers a bad address with an error.
    let mut copy = [0u8; 1024];
    let to = libc::iovec { iov_base: copy.as_mut_ptr().cast(), iov_len: copy.len() };
    let from = libc::iovec { iov_base: name.cast_mut().cast(), iov_len: copy.len() };
    // SAFETY: `to` is writable for its length.
    let len =
        keeping_errno(|| unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) });
    let name = CStr::from_bytes_until_nul(copy.get(..usize::try_from(len).ok()?)?).ok()?;
    Some(read(name.to_bytes()))
}

#[cfg(target_pointer_width = "64")]
type ProgramHeader = libc::Elf64_Phdr;
#[cfg(target_pointer_width = "32")]
type ProgramHeader = libc::Elf32_Phdr;

/// The program or a library, while the loader keeps it in place.
pub(crate) struct Object<'a> {
    /// Empty for the program, with glibc.
    pub(crate) path: &'a [u8],
    base: usize,
    headers: &'a [ProgramHeader],
}

/// A part of an object that is executable, in whole pages.
pub(crate) struct Code {
    pub(crate) addresses: Range<usize>,
    pub(crate) file_offset: usize,
    /// What the loader has added to the addresses in the file.
    pub(crate) base: usize,
}

impl Object<'_> {
    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, &ProgramHeader)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.base.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header)
        })
    }

    pub(crate) fn code(&self) -> impl Iterator<Item = Code> {
        let page = super::page_size();
        let code = self.segments(libc::PT_LOAD).filter(|(_, at)| at.p_flags & libc::PF_X != 0);
        code.map(move |(Range { start, end }, header)| Code {
            addresses: start - start % page..end.next_multiple_of(page),
            file_offset: header.p_offset as usize / page * page,
            base: self.base,
        })
    }

    /// The hash by which tools match a stripped file with its debug information.
    pub(crate) fn build_id(&self) -> Option<&[u8]> {
        self.segments(libc::PT_NOTE).find_map(|(range, header)| {
            let mut loaded = self.segments(libc::PT_LOAD);
            loaded.find(|(part, _)| part.start <= range.start && range.end <= part.end)?;
            // SAFETY: the range is loaded for as long as `self` lives, and nobody writes to notes.
            let notes = unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(range.start), range.len())
            };
            build_id_in(notes, (header.p_align as usize).max(4))
        })
    }
}

/// A note is the lengths of its name and its value, its kind, the name and the value.
fn build_id_in(mut notes: &[u8], align: usize) -> Option<&[u8]> {
    const BUILD_ID: usize = 3;
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_end, len, kind) = (word(0)?.checked_add(12)?, word(4)?, word(8)?);
        let value = notes.get(name_end.checked_next_multiple_of(align)?..)?;
        if kind == BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
            return value.get(..len);
        }
        notes = value.get(len.checked_next_multiple_of(align)?..)?;
    }
}

/// Visits the program and then each library, until `visit` returns something. It takes a lock of
/// the loader's, which a thread may take twice.
pub(crate) fn find_in_objects<T>(mut visit: impl FnMut(Object<'_>) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(Object<'_>) -> bool;
    unsafe extern "C" fn each(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: libc describes a loaded object, and passes on the pointer from below.
        unsafe {
            let (name, headers) = ((*info).dlpi_name, (*info).dlpi_phdr);
            let object = Object {
                path: if name.is_null() { b"" } else { CStr::from_ptr(name).to_bytes() },
                base: (*info).dlpi_addr as usize,
                headers: ptr::slice_from_raw_parts(headers, (*info).dlpi_phnum.into())
                    .as_ref()
                    .unwrap_or_default(),
            };
            (*visit.cast::<Visit<'_>>())(object).into()
        }
    }
    let mut found = None;
    let mut visit: Visit<'_> = &mut |object| {
        found = visit(object);
        found.is_some()
    };
    // SAFETY: `each` takes its last argument for what it is.
    keeping_errno(|| unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) });
    found
}

/// Writes the path of the program to the start of `buffer`, and returns its length.
pub(crate) fn program_path(buffer: &mut [u8]) -> Option<usize> {
    // SAFETY: the name is a C string, and `buffer` is writable for its length.
    let len = keeping_errno(|| unsafe {
        libc::readlink(c"/proc/self/exe".as_ptr(), buffer.as_mut_ptr().cast(), buffer.len())
    });
    usize::try_from(len).ok()
}

/// Writes the system's words for an error to `buffer`. Unlike `io::Error`, it needs no heap.
pub(crate) fn describe_error(code: c_int, buffer: &mut [u8]) -> Option<&str> {
    // SAFETY: `buffer` is writable for its length.
    keeping_errno(|| unsafe { libc::strerror_r(code, buffer.as_mut_ptr().cast(), buffer.len()) });
    CStr::from_bytes_until_nul(buffer).ok()?.to_str().ok()
}

#[cfg(all(target_pointer_width = "64", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) use unwinding::{is_never_unloaded, prepare_to_unwind, unwind_index};

#[cfg(all(target_pointer_width = "64", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod unwinding;
