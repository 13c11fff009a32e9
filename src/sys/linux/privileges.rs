//! What a thread may do that the other threads of its process may not.

use core::ffi::CStr;

use super::procfs::read_link;

/// What cannot be read counts as the same. Nothing here opens a file.
pub(in crate::sys) fn is_like_main() -> bool {
    macro_rules! in_both {
        ($($name:literal),*) => {
            [$((
                concat!("/proc/self/ns/", $name, "\0"),
                concat!("/proc/thread-self/ns/", $name, "\0"),
            )),*]
        };
    }
    // The threads of a process always share their namespaces of users, process ids and time.
    let namespaces = in_both!["cgroup", "ipc", "mnt", "net", "uts"];
    // SAFETY: no preconditions.
    let main = unsafe { libc::getpid() };
    agree(capabilities(main), capabilities(0))
        && namespaces.iter().all(|(main, own)| agree(namespace(main), namespace(own)))
}

fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}

/// The effective, permitted and inheritable sets of a thread, or of this one for 0.
fn capabilities(thread: libc::pid_t) -> Option<[u32; 6]> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, mut sets) = ([VERSION_3, thread.cast_unsigned()], [0u32; 6]);
    // SAFETY: both are writable, and laid out as this version has them.
    let result = unsafe { libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) };
    (result == 0).then_some(sets)
}

/// A text like `net:[4026531840]`.
fn namespace(link: &str) -> Option<[u8; 32]> {
    let mut name = [0; 32];
    read_link(CStr::from_bytes_with_nul(link.as_bytes()).ok()?, &mut name).then_some(name)
}
