//! The process: its environment and stderr.

use core::ffi::CStr;
use core::{ptr, slice};

use windows_sys::Win32::Storage::FileSystem::WriteFile;
use windows_sys::Win32::System::Console::{GetStdHandle, STD_ERROR_HANDLE};
use windows_sys::Win32::System::Environment::{
    FreeEnvironmentStringsA, GetEnvironmentStrings, GetEnvironmentVariableA,
};

use super::{keeping_last_error, memory};
use crate::sys::Purpose;

/// Calls `read` with the value of an environment variable, in the system's code page.
pub(crate) fn with_variable<T>(name: &CStr, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
    // It returns the length of the value if that fits, and otherwise the room that it needs.
    let get = |buffer, size: usize| {
        // SAFETY: `name` ends in a NUL, and each call below passes a buffer of the size that it
        // names.
        keeping_last_error(|| unsafe {
            GetEnvironmentVariableA(name.as_ptr().cast(), buffer, size as u32) as usize
        })
    };
    let size = get(ptr::null_mut(), 0).next_multiple_of(memory::page_size());
    let buffer = (size != 0).then(|| memory::map(size, 1, Purpose::Block))??;
    let len = get(buffer.as_ptr(), size);
    // SAFETY: the mapping is new, and nobody else knows of it.
    unsafe {
        let result = (len < size).then(|| read(slice::from_raw_parts(buffer.as_ptr(), len)));
        memory::unmap(buffer, size);
        result
    }
}

/// Shows the name of each variable, in capitals, since letter case makes no difference here.
pub(crate) fn for_each_variable_name(visit: &mut dyn FnMut(&[u8])) {
    // SAFETY: the block is null, or a copy of ours that holds C strings up to an empty one.
    keeping_last_error(|| unsafe {
        let block = GetEnvironmentStrings();
        if block.is_null() {
            return;
        }
        let mut entry = block;
        while let len @ 1.. = CStr::from_ptr(entry.cast()).count_bytes() {
            let text = slice::from_raw_parts_mut(entry, len);
            text.make_ascii_uppercase();
            text.split(|&byte| byte == b'=').take(1).for_each(&mut *visit);
            entry = entry.add(len + 1);
        }
        FreeEnvironmentStringsA(block);
    });
}

/// Writes as much of `bytes` as stderr will take.
pub(crate) fn write_stderr(bytes: &[u8]) {
    // SAFETY: `bytes` is readable for its length. With no stderr, the call fails.
    keeping_last_error(|| unsafe {
        let stderr = GetStdHandle(STD_ERROR_HANDLE);
        WriteFile(stderr, bytes.as_ptr(), bytes.len() as u32, &mut 0, ptr::null_mut())
    });
}

pub(crate) fn abort() -> ! {
    // Every Rust program for Windows links a C runtime, for `memcpy`.
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}

/// There is no `fork`.
pub(crate) fn on_fork(
    _before: extern "C" fn(),
    _in_parent: extern "C" fn(),
    _in_child: extern "C" fn(),
) {
}
