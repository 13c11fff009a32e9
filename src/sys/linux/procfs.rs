//! What only the files in `/proc` and `/sys` can tell.

use core::ffi::CStr;
use core::mem::MaybeUninit;

use crate::sys::OtherThreads;

/// The start of a file. These are raw calls, because libc's are cancellation points.
pub(super) fn read<'a>(path: &CStr, text: &'a mut [u8]) -> Option<&'a [u8]> {
    let flags = libc::O_RDONLY | libc::O_CLOEXEC;
    // SAFETY: the path is a C string, `text` is writable for its length, and the file is ours.
    let len = unsafe {
        let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags);
        if file < 0 {
            return None;
        }
        let len = libc::syscall(libc::SYS_read, file, text.as_mut_ptr(), text.len());
        libc::syscall(libc::SYS_close, file);
        len
    };
    text.get(..usize::try_from(len).ok()?)
}

fn number(digits: &[u8]) -> Option<usize> {
    core::str::from_utf8(digits).ok()?.parse().ok()
}

/// It opens nothing: a descriptor of ours could take a number that the program counts on getting.
pub(in crate::sys) fn other_threads() -> Option<OtherThreads> {
    // The folder has two links, and one for each thread.
    let others = links_to(c"/proc/self/task")?.checked_sub(3)?;
    // A main thread that has called `pthread_exit` is still counted, but has no root any more.
    let main_has_ended = others != 0 && !read_link(c"/proc/self/root", &mut [0]);
    Some(OtherThreads { count: others - usize::from(main_has_ended), main_has_ended })
}

fn links_to(path: &CStr) -> Option<usize> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the path is a C string. `status` is writable, and is read only if it was filled.
    unsafe {
        // A raw call where the kernel's record is libc's, since a wrapper of `stat` may be our
        // caller.
        #[cfg(all(
            target_pointer_width = "64",
            any(target_arch = "x86_64", target_arch = "aarch64")
        ))]
        let result = {
            const NEWFSTATAT: libc::c_long = if cfg!(target_arch = "x86_64") { 262 } else { 79 };
            libc::syscall(NEWFSTATAT, libc::AT_FDCWD, path.as_ptr(), status.as_mut_ptr(), 0)
        };
        #[cfg(not(all(
            target_pointer_width = "64",
            any(target_arch = "x86_64", target_arch = "aarch64")
        )))]
        let result = libc::stat(path.as_ptr(), status.as_mut_ptr());
        (result == 0).then(|| status.assume_init().st_nlink as usize)
    }
}

/// Reads the start of a symbolic link, and returns whether it could.
pub(super) fn read_link(path: &CStr, text: &mut [u8]) -> bool {
    let (start, len) = (text.as_mut_ptr(), text.len());
    // SAFETY: the path is a C string, and `text` is writable for its length.
    unsafe { libc::syscall(libc::SYS_readlinkat, libc::AT_FDCWD, path.as_ptr(), start, len) > 0 }
}

pub(super) fn possible_cpus() -> Option<usize> {
    end_of_list(read(c"/sys/devices/system/cpu/possible", &mut [0; 512])?)
}

/// One more than the last number of a line like `0-3,8-11`.
fn end_of_list(line: &[u8]) -> Option<usize> {
    number(line.strip_suffix(b"\n")?.rsplit(|byte| !byte.is_ascii_digit()).next()?)?.checked_add(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_cpus_counts_only_if_it_was_read_to_its_end() {
        assert_eq!(end_of_list(b"0\n"), Some(1));
        assert_eq!(end_of_list(b"0-3,8-11\n"), Some(12));
        assert_eq!(end_of_list(b"0-3,8-1"), None);
        assert_eq!(end_of_list(b"\n"), None);
    }
}
