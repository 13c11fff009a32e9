//! The replaceable functions, as the dynamic loader has bound them.
//!
//! A program may have a `malloc` of its own and still inherit the preload. Whatever is built on
//! these functions must then reach the program's.

use core::ffi::c_int;

/// The function with this exported name. The compiler would call our own definition, or inline it.
/// An address in data is filled in by the loader, and the volatile read keeps it there.
macro_rules! bound {
    ($function:path as $type:ty) => {{
        static ADDRESS: $type = $function;
        // SAFETY: it is a static, and nothing writes to it.
        unsafe { (&raw const ADDRESS).read_volatile() }
    }};
}

macro_rules! replaceable {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        /// # Safety
        /// As for C's function.
        #[inline]
        pub(super) unsafe fn $name($($argument: $type),*) $(-> $result)? {
            unsafe extern "C" {
                fn $name($($argument: $type),*) $(-> $result)?;
            }
            let function = bound!($name as unsafe extern "C" fn($($type),*) $(-> $result)?);
            // SAFETY: the caller's promise.
            unsafe { function($($argument),*) }
        }
    )*};
}

replaceable! {
    fn malloc(size: usize) -> *mut u8;
    fn calloc(count: usize, size: usize) -> *mut u8;
    fn realloc(pointer: *mut u8, size: usize) -> *mut u8;
    fn free(pointer: *mut u8);
    fn posix_memalign(result: *mut *mut u8, align: usize, size: usize) -> c_int;
    fn malloc_usable_size(pointer: *mut u8) -> usize;
}

/// A block for `layout`, or null.
pub(super) fn allocate(layout: core::alloc::Layout) -> *mut u8 {
    let mut pointer = core::ptr::null_mut();
    // SAFETY: `pointer` is writable. After a failure it is as it was.
    unsafe {
        if layout.align() <= super::LEAST_ALIGN {
            return malloc(layout.size());
        }
        posix_memalign(&mut pointer, layout.align(), layout.size());
    }
    pointer
}
