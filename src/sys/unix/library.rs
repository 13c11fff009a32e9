//! The shared library that this code is part of, if it is in one.

use core::ffi::{c_char, c_int, c_void};
use core::mem::{self, MaybeUninit};
use core::ptr;

use super::{keeping_errno, optional_symbol, os};

pub(crate) struct Library {
    /// The loader's own string.
    path: *const c_char,
}

impl Library {
    /// `None` in the main program, where the system tells that apart. It takes the loader's lock.
    pub(crate) fn this() -> Option<Self> {
        if cfg!(target_feature = "crt-static") {
            return None;
        }
        keeping_errno(|| {
            let ours = image_at(image_at as *const () as usize)?;
            let main = os::main_program().and_then(image_at);
            main.is_none_or(|main| main.dli_fbase != ours.dli_fbase)
                .then_some(Self { path: ours.dli_fname })
        })
    }

    /// Keeps it loaded for the life of the process. It may allocate, and must not be called from
    /// within `malloc`, whose caller may be the loader.
    pub(crate) fn pin(self) {
        // `RTLD_NOLOAD` only finds the library, which is there. The handle is never closed.
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // Linking to it by name would draw a warning in every static program.
        let Some(dlopen) = optional_symbol(c"dlopen") else { return };
        type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
        // SAFETY: that is its type, and the path is a C string. `dlerror` clears an error that the
        // program must not see.
        keeping_errno(|| unsafe {
            if mem::transmute::<*mut c_void, Open>(dlopen.as_ptr())(self.path, flags).is_null() {
                libc::dlerror();
            }
        });
    }
}

/// Where the image that holds `address` begins. It takes the loader's lock.
#[cfg(all(feature = "override", target_os = "linux"))]
pub(in crate::sys) fn start_of_image_at(address: usize) -> Option<usize> {
    keeping_errno(|| image_at(address)).map(|image| image.dli_fbase.addr())
}

fn image_at(address: usize) -> Option<libc::Dl_info> {
    let mut image = MaybeUninit::uninit();
    // SAFETY: the address is only compared. `image` is writable, and is filled on success.
    unsafe {
        (libc::dladdr(ptr::without_provenance(address), image.as_mut_ptr()) != 0)
            .then(|| image.assume_init())
    }
}
