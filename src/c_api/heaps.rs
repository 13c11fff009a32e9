//! Heaps of one's own for C, as `coreheap.h` describes them. A handle is the heap's number.

use core::mem::ManuallyDrop;
use core::num::NonZeroU32;
use core::ptr;

use super::{fail, or_no_memory, plain_layout};
use crate::heaps::Heap;
use crate::heaps::route::Route;
use crate::misuse;
use crate::pages::members::PrivateId;
use crate::units::Block;

type Handle = *mut u8;

/// # Safety
/// `handle` is null, or has come from [`coreheap_heap_new`] and has not been deleted or destroyed.
/// That holds for every function here.
unsafe fn borrow(handle: Handle) -> Option<ManuallyDrop<Heap>> {
    Some(ManuallyDrop::new(Heap(PrivateId(NonZeroU32::new(handle.addr() as u32)?))))
}

#[unsafe(no_mangle)]
extern "C" fn coreheap_heap_new() -> Handle {
    match Heap::try_new().map(ManuallyDrop::new) {
        Some(heap) => ptr::without_provenance_mut(heap.id() as usize),
        None => fail(libc::ENOMEM),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coreheap_heap_malloc(handle: Handle, size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    let Some(heap) = (unsafe { borrow(handle) }) else { return fail(libc::EINVAL) };
    let pointer = or_no_memory(plain_layout(size.max(1)), |layout| {
        Route::from_handle(heap.0, move |route| route.alloc(layout))
    });
    if !pointer.is_null() {
        // SAFETY: the block is new. An earlier one may have left its mark there.
        unsafe { misuse::unmark(Block::from_ptr(pointer)) };
    }
    pointer
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coreheap_heap_allocated(handle: Handle) -> usize {
    // SAFETY: the caller's promise.
    unsafe { borrow(handle) }.map_or(0, |heap| heap.allocated())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coreheap_heap_set_budget(handle: Handle, bytes: usize) {
    // SAFETY: the caller's promise.
    if let Some(heap) = unsafe { borrow(handle) } {
        heap.set_budget((bytes != 0).then_some(bytes));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coreheap_heap_delete(handle: Handle) {
    // SAFETY: the caller's promise.
    drop(unsafe { borrow(handle) }.map(ManuallyDrop::into_inner));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coreheap_heap_destroy(handle: Handle) {
    // SAFETY: the caller's promise, and the header asks for what `destroy` does.
    unsafe { borrow(handle).map(|heap| ManuallyDrop::into_inner(heap).destroy()) };
}
