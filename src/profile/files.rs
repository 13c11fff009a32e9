//! The files that `COREHEAP_PROFILE` asks for.

use core::fmt;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::{self, Cursor, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;

use super::mappings::LONGEST_PATH;
use super::report::Profile;
use super::sampling::{self, MappedVec, Pages};
use crate::sync::Lock;
use crate::sys::{exit, loader, message, process};

/// Never held while a file is open, since `fork` waits for it.
pub(super) static FILES: Lock<Files> = Lock::new(Files::NONE);
/// Held while a file is written, so that `exit` does not cut in. `fork` does not wait for it.
static WRITER: Lock<Writer> = Lock::new(Writer { has_failed: false });

struct Writer {
    /// Whether the last file failed. A run of failures gets one line.
    has_failed: bool,
}

type StackPath = Cursor<[u8; LONGEST_PATH]>;
type Fill = fn(&mut dyn Write) -> io::Result<()>;

pub(super) struct Files {
    /// The directory that the program started in, if the name is relative.
    directory: MappedVec<u8>,
    /// Empty if no file is asked for.
    name: MappedVec<u8>,
    /// Whether the name is another process's, so that this one adds its id to it.
    is_inherited: bool,
    written: u64,
}

/// In the variable, this and a process's id come after a name that is that process's.
const OWNER_MARK: &[u8] = b"%o";

/// Starts to sample for files of this name. It allocates nothing.
pub(crate) fn arrange(name: &[u8]) {
    let (name, owner) = split_owner(name);
    match Files::named(name) {
        Some(mut files) => {
            if !files.has_own_name() {
                files.is_inherited = owner.is_some_and(|owner| owner != exit::process_id());
                if owner.is_none() {
                    claim(name);
                }
            }
            *FILES.lock() = files;
            sampling::start();
        }
        None => message::report(format_args!("no memory for COREHEAP_PROFILE")),
    }
}

fn split_owner(value: &[u8]) -> (&[u8], Option<u32>) {
    let digits = value.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (start, id) = value.split_at(value.len() - digits);
    let id = str::from_utf8(id).ok().and_then(|id| id.parse().ok());
    start.strip_suffix(OWNER_MARK).filter(|_| id.is_some()).map_or((value, None), |name| (name, id))
}

/// Marks the name as this process's, in the environment that the programs it starts will inherit.
/// A program that replaces it by `exec` has the same id, and so takes the name over.
fn claim(name: &[u8]) -> Option<()> {
    const START: &[u8] = b"COREHEAP_PROFILE=";
    /// Room for the mark, the id and a NUL.
    const END: usize = 16;
    let (mut entry, len) = (MappedVec::new_in(Pages), START.len() + name.len() + END);
    entry.try_reserve(len).ok()?;
    entry.resize(len, 0);
    let entry = entry.leak();
    let mut rest = &mut *entry;
    [START, name, OWNER_MARK].iter().try_for_each(|part| rest.write_all(part)).ok()?;
    write!(rest, "{}", exit::process_id()).ok()?;
    process::replace_variable(CStr::from_bytes_until_nul(entry).ok()?);
    Some(())
}

/// For the child of a `fork`. Returns whether it writes files too, which takes a name of its own.
pub(crate) fn continue_in_child() -> bool {
    let mut files = FILES.lock();
    let has_own_name = files.has_own_name();
    if has_own_name {
        files.written = 0;
    } else {
        *files = Files::NONE;
    }
    has_own_name
}

/// Writes the next file, if any is asked for. It has no lines, and takes nothing from the heap.
pub(crate) fn write_next() {
    WRITER.lock().write(super::dump::write);
}

/// Writes the last file, if any is asked for, with lines if there is memory for them.
pub(crate) fn write_last() {
    let mut writer = WRITER.lock();
    writer.write(|file| {
        sampling::stop();
        if Profile::has_room_for_symbols() {
            file.write_all(&super::snapshot().to_pprof())
        } else {
            super::dump::write(file)
        }
    });
    *FILES.lock() = Files::NONE;
}

/// # Safety
/// No other thread is alive.
pub(super) unsafe fn forget_writer() {
    // SAFETY: whichever other thread held it is gone, and its one flag is valid at any moment.
    unsafe { WRITER.raw().release() };
}

impl Writer {
    fn write(&mut self, fill: Fill) {
        let mut path = StackPath::new([0; LONGEST_PATH]);
        let Some(fits) = FILES.lock().next_path(&mut path) else { return };
        let result = fits.and_then(|()| replace(&path, fill));
        if let Err(error) = &result
            && !self.has_failed
        {
            let (path, reason) = (name_of(&path), Reason(error));
            message::report(format_args!(
                "COREHEAP_PROFILE: cannot write the heap profile to {path:?}: {reason}"
            ));
        }
        self.has_failed = result.is_err();
    }
}

fn name_of(path: &StackPath) -> &OsStr {
    OsStr::from_bytes(&path.get_ref()[..path.position() as usize])
}

/// Writes a draft and renames it. So no reader finds half a profile, and a process that is killed
/// meanwhile leaves its last one. What cannot be replaced, such as a pipe, is written in place.
fn replace(path: &StackPath, fill: Fill) -> io::Result<()> {
    let mut draft = path.clone();
    if let Some(mut file) = create_draft(&mut draft) {
        let is_renamed =
            fill(&mut file).map(|()| fs::rename(name_of(&draft), name_of(path)).is_ok());
        if matches!(is_renamed, Ok(true)) {
            return Ok(());
        }
        _ = fs::remove_file(name_of(&draft));
        is_renamed?;
    }
    fill(&mut File::create(name_of(path))?)
}

/// Turns the path of a plain file, or of none yet, into that of a new file beside it.
fn create_draft(path: &mut StackPath) -> Option<File> {
    let old = fs::symlink_metadata(name_of(path)).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return None;
    }
    write!(path, ".{}.tmp", exit::process_id()).ok()?;
    // A process that had this id may have been killed while it wrote.
    _ = fs::remove_file(name_of(path));
    let file = File::create_new(name_of(path)).ok()?;
    old.inspect(|old| _ = file.set_permissions(old.permissions()));
    Some(file)
}

impl Files {
    const NONE: Self = Self {
        directory: MappedVec::new_in(Pages),
        name: MappedVec::new_in(Pages),
        is_inherited: false,
        written: 0,
    };

    /// Whether the name differs for each process.
    fn has_own_name(&self) -> bool {
        self.name.windows(2).any(|pair| pair == b"%p")
    }

    fn named(name: &[u8]) -> Option<Self> {
        let mut files = Self::NONE;
        files.name.try_reserve(name.len()).ok()?;
        files.name.extend_from_slice(name);
        if !name.starts_with(b"/") {
            let directory = &mut files.directory;
            directory.try_reserve(LONGEST_PATH + 1).ok()?;
            directory.resize(LONGEST_PATH, 0);
            let len = loader::working_directory(directory);
            directory.truncate(len.unwrap_or(0));
            directory.extend(len.map(|_| b'/'));
        }
        Some(files)
    }

    /// `None` if no file is asked for.
    fn next_path(&mut self, path: &mut StackPath) -> Option<io::Result<()>> {
        self.written += 1;
        let write = || self.write_path(path).map_err(|_| ErrorKind::InvalidFilename.into());
        (!self.name.is_empty()).then(write)
    }

    /// In the name, `%p` stands for the process's id and `%n` for the file's number.
    fn write_path(&self, path: &mut dyn Write) -> io::Result<()> {
        path.write_all(&self.directory)?;
        let mut name = &self.name[..];
        loop {
            name = match name {
                [b'%', b'p', rest @ ..] => write!(path, "{}", exit::process_id()).map(|()| rest),
                [b'%', b'n', rest @ ..] => write!(path, "{}", self.written).map(|()| rest),
                [byte, rest @ ..] => path.write_all(&[*byte]).map(|()| rest),
                [] if self.is_inherited => return write!(path, ".{}", exit::process_id()),
                [] => return Ok(()),
            }?;
        }
    }
}

/// Shows an error as `io::Error` does, but without the heap.
struct Reason<'a>(&'a io::Error);

impl fmt::Display for Reason<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(code) = self.0.raw_os_error() else { return self.0.kind().fmt(out) };
        let mut buffer = [0; 128];
        let words = loader::describe_error(code, &mut buffer).unwrap_or_default();
        write!(out, "{words} (os error {code})")
    }
}
