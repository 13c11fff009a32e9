//! Failing as C++ does, for a `new` that hides no other definition.
//!
//! The runtime is then in a library that was opened later, as in an interpreter's extension, or it
//! is linked statically, and the linker has left out its operators in favour of ours.

use core::ffi::{CStr, c_void};
use core::mem::transmute;
use core::ptr;

use crate::sys::loader::{self, Object};
use crate::sys::{message, process};

pub(super) fn is_runtime(object: &Object<'_>) -> bool {
    let file = object.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    file.starts_with(b"libstdc++") || file.starts_with(b"libc++")
}

/// What a shared runtime defines under `name`, or null.
pub(super) fn definition(name: &CStr) -> *mut c_void {
    let address =
        loader::find_in_objects(|object| is_runtime(&object).then(|| object.export(name))?);
    ptr::with_exposed_provenance_mut(address.unwrap_or(0))
}

/// Defines the list of what is needed from a static runtime. A program exports only what a library
/// refers to, hence the weak references. The section is kept although nothing reads it.
macro_rules! needed {
    ($($name:literal),*) => {
        const NEEDED: [&[u8]; [$($name),*].len()] = [$(concat!($name, "\0").as_bytes()),*];
        core::arch::global_asm!(
            ".pushsection .data.rel.ro.coreheap_cxx, \"awR\"",
            ".balign 8",
            $(concat!(".weak ", $name), concat!(".quad ", $name),)*
            ".popsection",
        );
    };
}

needed!(
    "_ZSt15get_new_handlerv",
    "__cxa_allocate_exception",
    "__cxa_throw",
    "_ZTVSt9bad_alloc",
    "_ZTISt9bad_alloc"
);

fn find(name: &[u8]) -> Option<*mut c_void> {
    let name = CStr::from_bytes_with_nul(name).ok()?;
    loader::find_in_objects(|object| object.export(name)).map(ptr::with_exposed_provenance_mut)
}

/// Returns whether there was a handler. It may throw.
pub(super) fn call_new_handler() -> bool {
    type GetHandler = extern "C" fn() -> Option<extern "C-unwind" fn()>;
    let [get_handler, ..] = NEEDED;
    // SAFETY: that is the type of `std::get_new_handler`.
    let get_handler =
        find(get_handler).map(|get| unsafe { transmute::<*mut c_void, GetHandler>(get) });
    get_handler.and_then(|get| get()).map(|handler| handler()).is_some()
}

/// A program that lacks the means to throw it has none to catch it, and ends.
pub(super) fn throw_bad_alloc() -> ! {
    type Allocate = extern "C" fn(usize) -> *mut *mut c_void;
    type Throw = extern "C-unwind" fn(*mut *mut c_void, *mut c_void, *const c_void) -> !;
    if let [_, Some(allocate), Some(throw), Some(vtable), Some(type_info)] = NEEDED.map(find) {
        // SAFETY: these are the types that the Itanium ABI gives. A `bad_alloc` is one pointer, to
        // the third word of its vtable, and needs no destructor.
        unsafe {
            let exception = transmute::<*mut c_void, Allocate>(allocate)(size_of::<usize>());
            exception.write(vtable.byte_add(2 * size_of::<usize>()));
            transmute::<*mut c_void, Throw>(throw)(exception, type_info, ptr::null());
        }
    }
    message::report(format_args!("operator new: out of memory"));
    process::abort()
}
