//! C++'s `new` and `delete`, which save the calls by which the runtime's own reach `malloc`.
//!
//! They take the shortcuts only if nothing in the process replaces an operator or `malloc`. Otherwise,
//! and when memory runs out, each does what would have happened without it: it calls the definition
//! that it hides, or if there is none, the simpler form that the standard names.

mod catch;
mod runtime;

use core::alloc::Layout;
use core::ffi::{CStr, c_void};
use core::mem::transmute;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use super::symbols::release_slow;
use super::{LEAST_ALIGN, aligned_layout, blocks, bound, plain_layout};
use crate::shortcuts::{self, CXX};
use crate::sys::loader;

/// Set with Release and read with Acquire, which orders all else that [`survey`] writes.
static IS_SURVEYED: AtomicBool = AtomicBool::new(false);
static IS_MALLOC_OURS: AtomicBool = AtomicBool::new(false);
static IS_ANY_REPLACED: AtomicBool = AtomicBool::new(false);

struct Operator {
    name: &'static CStr,
    /// The definition that ours hides, in a library that was loaded with the program, or null.
    hidden: AtomicPtr<c_void>,
}

/// Finds out who else defines the operators. It runs in the library's constructor, or for an
/// operator that is called before that. Libraries that are opened later find ours first.
pub(super) fn survey() {
    if IS_SURVEYED.load(Acquire) {
        return;
    }
    let (mut is_after_us, mut has_other_malloc) = (false, false);
    loader::find_in_objects(|object| {
        if object.holds((survey as *const ()).addr()) {
            is_after_us = true;
            return None::<()>;
        }
        // Another allocator's operators go with its `malloc`, which ours hides.
        if is_after_us && object.export(c"malloc").is_some() {
            return None;
        }
        let replaceable = [c"malloc", c"free", c"aligned_alloc", c"posix_memalign"];
        has_other_malloc |=
            !is_after_us && replaceable.iter().any(|name| object.export(name).is_some());
        for operator in OPERATORS {
            let Some(address) = object.export(operator.name) else { continue };
            if !runtime::is_runtime(&object) {
                IS_ANY_REPLACED.store(true, Relaxed);
            }
            if is_after_us && operator.hidden.load(Relaxed).is_null() {
                operator.hidden.store(ptr::with_exposed_provenance_mut(address), Relaxed);
            }
        }
        None
    });
    IS_MALLOC_OURS.store(!has_other_malloc, Relaxed);
    IS_SURVEYED.store(true, Release);
    if are_all_ours() {
        shortcuts::open_for_cxx();
    }
}

fn are_all_ours() -> bool {
    survey();
    IS_MALLOC_OURS.load(Relaxed) && !IS_ANY_REPLACED.load(Relaxed)
}

/// Defines each operator in a module of its own. After `=>` comes the simpler form that it calls.
macro_rules! operators {
    ($($kind:ident $module:ident = $name:literal $parameters:tt $(=> $simpler:ident $passed:tt)?;)*) => {
        static OPERATORS: &[&Operator] = &[$(&$module::THIS),*];

        $(mod $module {
            use super::*;

            pub(super) static THIS: Operator = Operator {
                name: match CStr::from_bytes_with_nul(concat!($name, "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                },
                hidden: AtomicPtr::new(ptr::null_mut()),
            };

            $kind!($name $parameters $($simpler $passed)?);
        })*
    };
}

/// The slow path of any operator, up to where it is left with the standard's default.
macro_rules! defer {
    ($arguments:tt $($simpler:ident $passed:tt)?) => {
        // SAFETY: the pointer is null or this operator, and the caller's promise.
        unsafe {
            if let Some(hidden) = transmute::<*mut c_void, Option<Function>>(THIS.hidden.load(Relaxed)) {
                return hidden $arguments;
            }
        }
        $(if IS_ANY_REPLACED.load(Relaxed) {
            let simpler = bound!($simpler::exported as $simpler::Function);
            // SAFETY: the caller's promise.
            return unsafe { simpler $passed };
        })?
    };
}

/// The first of its arguments.
macro_rules! first {
    ($first:expr $(, $rest:expr)*) => {
        $first
    };
}

macro_rules! new {
    ($name:literal ($size:ident $(, aligned $align:ident)? $(, nothrow $tag:ident)?) $($simpler:tt)*) => {
        pub(super) type Function =
            unsafe extern "C-unwind" fn($size: usize $(, $align: usize)? $(, $tag: usize)?) -> *mut u8;

        #[unsafe(export_name = $name)]
        pub(super) unsafe extern "C-unwind" fn exported(
            $size: usize $(, $align: usize)? $(, $tag: usize)?
        ) -> *mut u8 {
            let is_plain = first!($($align,)? LEAST_ALIGN) <= LEAST_ALIGN;
            let layout = CXX.admit_size($size).filter(|_| is_plain).and_then(plain_layout);
            // SAFETY: the caller's promise.
            layout.and_then(blocks::try_allocate).unwrap_or_else(|| unsafe {
                slow($size $(, $align)? $(, $tag)?)
            })
        }

        #[cold]
        #[inline(never)]
        unsafe extern "C-unwind" fn slow($size: usize $(, $align: usize)? $(, $tag: usize)?) -> *mut u8 {
            let layout = aligned_layout($size, first!($($align,)? LEAST_ALIGN));
            if are_all_ours() && let Some(block) = allocate(layout, blocks::allocate) {
                return block;
            }
            let tag: Option<usize> = first!($(Some($tag),)? None);
            let otherwise = move || {
                defer!(($size $(, $align)? $(, $tag)?) $($simpler)*);
                loop {
                    if let Some(block) = allocate(layout, bound::allocate) {
                        return block;
                    }
                    // SAFETY: the pointer is null or this operator, and the caller's promise.
                    unsafe {
                        let late = runtime::definition(THIS.name);
                        if let Some(late) = transmute::<*mut c_void, Option<Function>>(late) {
                            return late($size $(, $align)? $(, $tag)?);
                        }
                    }
                    if !runtime::call_new_handler() {
                        return tag.map_or_else(|| runtime::throw_bad_alloc(), |_| ptr::null_mut());
                    }
                }
            };
            if tag.is_some() { catch::or_null(otherwise) } else { otherwise() }
        }
    };
}

fn allocate(layout: Option<Layout>, serve: fn(Layout) -> *mut u8) -> Option<*mut u8> {
    layout.map(serve).filter(|block| !block.is_null())
}

// A size goes unused, since the block is looked up to check it.
macro_rules! delete {
    ($name:literal ($pointer:ident $(, $word:ident)*) $($simpler:tt)*) => {
        pub(super) type Function = unsafe extern "C" fn($pointer: *mut u8 $(, $word: usize)*);

        #[unsafe(export_name = $name)]
        pub(super) unsafe extern "C" fn exported($pointer: *mut u8 $(, $word: usize)*) {
            // SAFETY: the caller's promise.
            unsafe {
                if !(CXX.admits_pointer($pointer) && blocks::try_free($pointer)) {
                    slow($pointer $(, $word)*);
                }
            }
        }

        #[cold]
        #[inline(never)]
        unsafe extern "C" fn slow($pointer: *mut u8 $(, $word: usize)*) {
            if are_all_ours() {
                // SAFETY: the caller's promise.
                return unsafe { release_slow($pointer) };
            }
            defer!(($pointer $(, $word)*) $($simpler)*);
            // SAFETY: the caller's promise.
            unsafe { bound::free($pointer) }
        }
    };
}

operators! {
    new new_one = "_Znwm" (size);
    new new_array = "_Znam" (size) => new_one(size);
    new new_one_nothrow = "_ZnwmRKSt9nothrow_t" (size, nothrow tag) => new_one(size);
    new new_array_nothrow = "_ZnamRKSt9nothrow_t" (size, nothrow tag) => new_array(size);

    new new_aligned = "_ZnwmSt11align_val_t" (size, aligned align);
    new new_aligned_array = "_ZnamSt11align_val_t" (size, aligned align) => new_aligned(size, align);
    new new_aligned_nothrow = "_ZnwmSt11align_val_tRKSt9nothrow_t" (size, aligned align, nothrow tag)
        => new_aligned(size, align);
    new new_aligned_array_nothrow = "_ZnamSt11align_val_tRKSt9nothrow_t"
        (size, aligned align, nothrow tag) => new_aligned_array(size, align);

    delete delete_one = "_ZdlPv" (block);
    delete delete_array = "_ZdaPv" (block) => delete_one(block);
    delete delete_one_sized = "_ZdlPvm" (block, size) => delete_one(block);
    delete delete_array_sized = "_ZdaPvm" (block, size) => delete_array(block);
    delete delete_one_nothrow = "_ZdlPvRKSt9nothrow_t" (block, tag) => delete_one(block);
    delete delete_array_nothrow = "_ZdaPvRKSt9nothrow_t" (block, tag) => delete_array(block);

    delete delete_aligned = "_ZdlPvSt11align_val_t" (block, align);
    delete delete_aligned_array = "_ZdaPvSt11align_val_t" (block, align)
        => delete_aligned(block, align);
    delete delete_aligned_sized = "_ZdlPvmSt11align_val_t" (block, size, align)
        => delete_aligned(block, align);
    delete delete_aligned_array_sized = "_ZdaPvmSt11align_val_t" (block, size, align)
        => delete_aligned_array(block, align);
    delete delete_aligned_nothrow = "_ZdlPvSt11align_val_tRKSt9nothrow_t" (block, align, tag)
        => delete_aligned(block, align);
    delete delete_aligned_array_nothrow = "_ZdaPvSt11align_val_tRKSt9nothrow_t" (block, align, tag)
        => delete_aligned_array(block, align);
}
