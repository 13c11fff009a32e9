//! Exports the global allocator to JavaScript. The features choose which one it is.
#![allow(
    missing_docs,
    clippy::missing_safety_doc,
    reason = "each function has the contract of its namesake"
)]

use std::alloc::{self, Layout};

#[cfg(feature = "core-heap")]
#[global_allocator]
static ALLOC: coreheap::CoreHeap = coreheap::CoreHeap;

#[cfg(feature = "talc")]
#[global_allocator]
static ALLOC: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

#[unsafe(no_mangle)]
pub unsafe extern "C" fn alloc(size: usize, align: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { alloc::alloc(Layout::from_size_align_unchecked(size, align)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn alloc_zeroed(size: usize, align: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { alloc::alloc_zeroed(Layout::from_size_align_unchecked(size, align)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dealloc(block: *mut u8, size: usize, align: usize) {
    // SAFETY: the caller's promise.
    unsafe { alloc::dealloc(block, Layout::from_size_align_unchecked(size, align)) }
}

#[unsafe(export_name = "resize")]
pub unsafe extern "C" fn realloc(block: *mut u8, size: usize, align: usize, new: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { alloc::realloc(block, Layout::from_size_align_unchecked(size, align), new) }
}

#[cfg(feature = "workloads")]
mod timed;
