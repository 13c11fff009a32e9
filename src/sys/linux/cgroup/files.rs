//! Reading files and folders with nothing but the stack.
//!
//! These are raw calls, because libc's are cancellation points.

use core::cell::Cell;
use core::ffi::{CStr, c_int, c_long};
use core::ops::ControlFlow;

use crate::sys::unix::errno;

/// The longest line that is read, and the longest path.
pub(super) const LONGEST: usize = 1024;

pub(super) type Visit<'a> = &'a mut dyn FnMut(&[u8]) -> ControlFlow<()>;
pub(super) type VisitIn<'a> = &'a mut dyn FnMut(&mut Path, &[u8]) -> ControlFlow<()>;

pub(super) trait Files {
    /// Shows the lines of a file to a visitor, until that has seen enough. Returns whether the file
    /// could be opened.
    fn lines(&self, path: &CStr, visit: Visit<'_>) -> bool;
    /// The same for the names of the folders in a folder. The visitor may change the path.
    fn folders(&self, path: &mut Path, visit: VisitIn<'_>);
}

/// The real files.
#[derive(Default)]
pub(super) struct System {
    /// Whether a file was missed for lack of descriptors or memory.
    pub(super) has_run_out: Cell<bool>,
}

impl System {
    fn open(&self, path: &CStr) -> Option<File> {
        const FLAGS: c_int = libc::O_RDONLY | libc::O_CLOEXEC;
        // SAFETY: the path is a C string.
        let file = unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), FLAGS) };
        if file < 0 && matches!(errno(), libc::EMFILE | libc::ENFILE | libc::ENOMEM) {
            self.has_run_out.set(true);
        }
        (file >= 0).then(|| File(file))
    }
}

impl Files for System {
    fn lines(&self, path: &CStr, visit: Visit<'_>) -> bool {
        let Some(file) = self.open(path) else { return false };
        split_lines(|room| file.fill(libc::SYS_read, room), visit);
        true
    }

    fn folders(&self, path: &mut Path, visit: VisitIn<'_>) {
        if let Some(folder) = path.join("").and_then(|path| self.open(path)) {
            let read = |room: &mut [u8]| folder.fill(libc::SYS_getdents64, room);
            split_folders(read, &mut |name| visit(path, name));
        }
    }
}

struct File(c_long);

impl File {
    /// `call` is `read` or `getdents64`. An error counts as the end.
    fn fill(&self, call: c_long, room: &mut [u8]) -> usize {
        // SAFETY: both calls take these arguments, and `room` is writable for its length.
        let len = unsafe { libc::syscall(call, self.0, room.as_mut_ptr(), room.len()) };
        usize::try_from(len).unwrap_or(0)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }
}

/// Visits the folders among the `linux_dirent64` records that `read` supplies.
fn split_folders(read: impl Fn(&mut [u8]) -> usize, visit: Visit<'_>) -> Option<()> {
    /// Room for a record with the longest name, aligned as one.
    #[repr(align(8))]
    struct Records([u8; 280]);
    let mut buffer = Records([0; 280]);
    loop {
        let len = Some(read(&mut buffer.0)).filter(|&len| len != 0)?;
        let mut records = buffer.0.get(..len)?;
        // An inode and an offset come before the record's length, the type and the name.
        while let Some([low, high, kind, name @ ..]) = records.get(16..) {
            let name = CStr::from_bytes_until_nul(name).ok()?.to_bytes();
            if *kind == libc::DT_DIR && !matches!(name, b"." | b"..") {
                visit(name).continue_value()?;
            }
            records = records.get(usize::from(u16::from_ne_bytes([*low, *high])).max(1)..)?;
        }
    }
}

/// Visits each whole line that `read` supplies, but for those that are too long.
pub(super) fn split_lines(
    mut read: impl FnMut(&mut [u8]) -> usize,
    visit: Visit<'_>,
) -> Option<()> {
    let (mut buffer, mut kept, mut is_cut) = ([0; LONGEST], 0, false);
    loop {
        let end = kept + Some(read(buffer.get_mut(kept..)?)).filter(|&len| len != 0)?;
        let mut lines = buffer.get(..end)?.split(|&byte| byte == b'\n');
        kept = lines.next_back()?.len();
        for line in lines {
            if !core::mem::take(&mut is_cut) {
                visit(line).continue_value()?;
            }
        }
        if kept == LONGEST {
            (kept, is_cut) = (0, true);
        }
        buffer.copy_within(end - kept..end, 0);
    }
}

pub(super) struct Path {
    bytes: [u8; LONGEST],
    pub(super) len: usize,
}

impl Path {
    pub(super) const fn new() -> Self {
        Self { bytes: [0; LONGEST], len: 0 }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }

    pub(super) fn push(&mut self, more: impl Iterator<Item = u8>) -> Option<()> {
        for byte in more {
            *self.bytes.get_mut(self.len)? = byte;
            self.len += 1;
        }
        Some(())
    }

    /// Keeps the first `len` bytes, and adds `parts`.
    pub(super) fn replace_from(&mut self, len: usize, parts: &[&[u8]]) -> Option<()> {
        self.len = len;
        self.push(parts.iter().copied().flatten().copied())
    }

    /// The path of a file in this folder. `name` starts with a slash.
    pub(super) fn join(&mut self, name: &str) -> Option<&CStr> {
        let len = self.len;
        let fits = self.push(name.bytes().chain([0]));
        self.len = len;
        fits.and_then(|()| CStr::from_bytes_until_nul(&self.bytes).ok())
    }
}
