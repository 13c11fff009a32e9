//! The functions of `<stdlib.h>` and `<malloc.h>`, with the behaviour that glibc documents for them.
//!
//! A function that glibc builds on another calls that one through `bound`. No other calls an
//! exported name, which the dynamic loader may bind elsewhere. The slow halves are `extern "C"`
//! because that cannot unwind, which lets the fast halves jump to them.

use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

use super::info::{self, Info};
use super::{aligned_layout, blocks, bound, fail, or_no_memory, plain_layout, tuning};
use crate::shortcuts::C;
use crate::sys::{as_malloc, callers, memory, message};

/// Sets the heap up at load time, ahead of the constructors that have no priority.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static START: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = {
    unsafe extern "C" fn start(_: c_int, _: *const *const c_char, variables: *const *const c_char) {
        as_malloc::unwrapped::find();
        // SAFETY: this is a constructor, and that is its third argument.
        unsafe { as_malloc::with_environment(variables, blocks::start) };
        callers::find_loader();
        #[cfg(all(
            feature = "c-library",
            any(target_arch = "x86_64", target_arch = "aarch64"),
            target_pointer_width = "64",
            panic = "unwind"
        ))]
        super::operators::survey();
    }
    start
};

/// Defines a function under its standard name, and under glibc's second name for it.
macro_rules! export {
    ($(fn $name:ident $(, glibc $alias:ident)?: $parameters:tt $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $parameters $(-> $result)? $body

        export!(@alias [$($alias)?] $parameters $(-> $result)? $body);
    )*};
    (@alias [] $($rest:tt)*) => {};
    (@alias [$alias:ident] $($rest:tt)*) => {
        #[cfg(target_env = "gnu")]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $alias $($rest)*
    };
}

// These second names skip the shortcuts. If their code were the same, the compiler would merge each
// with its first name, and `bound` could then get the wrong one.
export!(@alias [__libc_malloc] (size: usize) -> *mut u8 {
    // SAFETY: no preconditions.
    unsafe { allocate_slow(size, MaybeUninit::uninit()) }
});
export!(@alias [__libc_calloc] (count: usize, size: usize) -> *mut u8 {
    // SAFETY: no preconditions.
    unsafe { allocate_zeroed_slow(count, size) }
});
export!(@alias [__libc_realloc] (pointer: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { reallocate_slow(pointer, size) }
});
export!(@alias [__libc_free] (pointer: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { release_slow(pointer) }
});

export! {
    fn malloc: (size: usize) -> *mut u8 {
        let hit = C.admit_size(size).and_then(plain_layout).and_then(blocks::try_allocate);
        // SAFETY: no preconditions.
        hit.unwrap_or_else(|| unsafe { allocate_slow(size, MaybeUninit::uninit()) })
    }

    fn calloc: (count: usize, size: usize) -> *mut u8 {
        let layout = count.checked_mul(size).and_then(|all| plain_layout(C.admit_size(all)?));
        let hit = layout.and_then(blocks::try_allocate_zeroed);
        // SAFETY: no preconditions.
        hit.unwrap_or_else(|| unsafe { allocate_zeroed_slow(count, size) })
    }

    fn realloc: (pointer: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            if C.admits_pointer(pointer)
                && let Some(layout) = C.admit_size(size).and_then(plain_layout)
                && let Some(resized) = blocks::try_reallocate(pointer, layout)
            {
                return resized;
            }
            reallocate_slow(pointer, size)
        }
    }

    fn free: (pointer: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            if !(C.admits_pointer(pointer) && blocks::try_free(pointer)) {
                release_slow(pointer);
            }
        }
    }

    fn reallocarray, glibc __libc_reallocarray:
        (pointer: *mut u8, count: usize, size: usize) -> *mut u8
    {
        let Some(size) = count.checked_mul(size) else { return fail(libc::ENOMEM) };
        // SAFETY: the caller's promise.
        unsafe { bound::realloc(pointer, size) }
    }

    // The sizes go unused. The block is looked up to check it, and a wrong size then does no harm.
    fn free_sized: (pointer: *mut u8, _size: usize) {
        // SAFETY: the caller's promise.
        unsafe { bound::free(pointer) }
    }

    fn free_aligned_sized: (pointer: *mut u8, _align: usize, _size: usize) {
        // SAFETY: the caller's promise.
        unsafe { bound::free(pointer) }
    }

    // Programs that were linked before glibc 2.26 may call it, and glibc's would take our block.
    fn cfree: (pointer: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { bound::free(pointer) }
    }

    fn posix_memalign: (result: *mut *mut u8, align: usize, size: usize) -> c_int {
        if !align.is_power_of_two() || align < size_of::<usize>() {
            return libc::EINVAL;
        }
        let pointer = aligned_layout(size, align).map_or(ptr::null_mut(), blocks::allocate);
        if pointer.is_null() {
            return libc::ENOMEM;
        }
        // SAFETY: the caller's promise.
        unsafe { result.write(pointer) };
        0
    }

    fn aligned_alloc: (align: usize, size: usize) -> *mut u8 {
        if align.is_power_of_two() { allocate_aligned(size, align) } else { fail(libc::EINVAL) }
    }

    // glibc rounds the alignment up, and programs count on it.
    fn memalign, glibc __libc_memalign: (align: usize, size: usize) -> *mut u8 {
        match align.checked_next_power_of_two() {
            Some(align) => allocate_aligned(size, align),
            None => fail(libc::EINVAL),
        }
    }

    fn valloc, glibc __libc_valloc: (size: usize) -> *mut u8 {
        allocate_aligned(size, memory::page_size())
    }

    fn pvalloc, glibc __libc_pvalloc: (size: usize) -> *mut u8 {
        let layout = aligned_layout(size, memory::page_size());
        or_no_memory(layout.map(|layout| layout.pad_to_align()), blocks::allocate)
    }

    fn malloc_usable_size: (pointer: *mut u8) -> usize {
        // SAFETY: the caller's promise.
        NonNull::new(pointer).map_or(0, |pointer| unsafe { blocks::usable_size(pointer) })
    }

    fn malloc_trim: (_pad: usize) -> c_int {
        tuning::trim().into()
    }

    // It succeeds even for a parameter that means nothing here: programs would give up on 0.
    fn mallopt, glibc __libc_mallopt: (parameter: c_int, value: c_int) -> c_int {
        tuning::set(parameter, value);
        1
    }

    fn mallinfo2: () -> Info<usize> {
        Info::now(|bytes| bytes)
    }

    fn mallinfo, glibc __libc_mallinfo: () -> Info<c_int> {
        Info::now(|bytes| bytes.try_into().unwrap_or(c_int::MAX))
    }

    fn malloc_stats: () {
        crate::backend::with_stats(|stats| message::report(format_args!("{stats}")));
    }

    fn malloc_info: (options: c_int, stream: *mut libc::FILE) -> c_int {
        if options != 0 {
            fail(libc::EINVAL);
            return -1;
        }
        // SAFETY: the caller's promise.
        unsafe { info::write_xml(stream) }.map_or(-1, |()| 0)
    }
}

passing_caller!(fn allocate_slow(size: usize, _unused: MaybeUninit<usize>) => allocate_for);
passing_caller!(fn allocate_zeroed_slow(count: usize, size: usize) => allocate_zeroed_for);
passing_caller!(fn reallocate_slow(pointer: *mut u8, size: usize) => reallocate_for);

unsafe extern "C" fn allocate_for(size: usize, _: MaybeUninit<usize>, caller: usize) -> *mut u8 {
    callers::serve(caller, move || or_no_memory(plain_layout(size), blocks::allocate))
}

unsafe extern "C" fn allocate_zeroed_for(count: usize, size: usize, caller: usize) -> *mut u8 {
    let layout = count.checked_mul(size).and_then(plain_layout);
    callers::serve(caller, move || or_no_memory(layout, blocks::allocate_zeroed))
}

fn allocate_aligned(size: usize, align: usize) -> *mut u8 {
    or_no_memory(aligned_layout(size, align), blocks::allocate)
}

/// # Safety
/// `pointer` is null, or a live block that is not used again.
#[cold]
#[inline(never)]
pub(super) unsafe extern "C" fn release_slow(pointer: *mut u8) {
    if let Some(pointer) = NonNull::new(pointer) {
        // SAFETY: the caller's promise.
        unsafe { blocks::free(pointer) }
    }
}

/// # Safety
/// `pointer` is null or a live block.
unsafe extern "C" fn reallocate_for(pointer: *mut u8, size: usize, caller: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    callers::serve(caller, move || unsafe {
        match NonNull::new(pointer) {
            None => or_no_memory(plain_layout(size), blocks::allocate),
            Some(old) if size == 0 => {
                blocks::free(old);
                ptr::null_mut()
            }
            Some(old) => or_no_memory(plain_layout(size), |layout| {
                let new = blocks::reallocate(old, layout);
                // Without memory for a smaller block, the old one will do.
                if new.is_null() && size <= blocks::usable_size(old) { pointer } else { new }
            }),
        }
    })
}
