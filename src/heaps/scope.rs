//! The heap whose scope a thread is in, and the global allocator that obeys it.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::Cell;
use core::marker::PhantomData;

use super::route::{Route, arena};
use super::sampled;
use crate::CoreHeap;
use crate::arena::private::stash::HeldStash;
use crate::dimensions::MOST_STASHES;
use crate::pages::members::{self, PrivateId};
use crate::process::HEAP;
use crate::units::{Block, rarely};

struct Current {
    /// It counts as a handle of that heap.
    heap: Cell<Option<PrivateId>>,
    /// One of that heap's stashes, from the first call in the scope.
    stash: Cell<Option<HeldStash<'static>>>,
    /// The number of the stash that this thread had last, which is likely to be free.
    last_stash: Cell<usize>,
}

std::thread_local! {
    // It has no destructor, so it can be used until the thread's very end.
    static CURRENT: Current =
        const { Current { heap: Cell::new(None), stash: Cell::new(None), last_stash: Cell::new(0) } };
}

/// Makes `heap` the current one, and returns the one before. A handle passes each way.
fn switch_to(heap: Option<PrivateId>) -> Option<PrivateId> {
    let before = CURRENT.with(|current| current.heap.replace(heap));
    if before != heap
        && let Some((id, stash)) = before.zip(CURRENT.with(|current| current.stash.take()))
    {
        // SAFETY: the only copy that outlives a call was the one in `CURRENT`.
        unsafe { HEAP.return_stash(arena(id), stash) };
    }
    before
}

/// While it lives, this thread is in a heap's scope. It holds a handle of the outer scope's heap, so
/// nothing dangles even if coroutines end their scopes out of order.
pub(super) struct Scope(Option<PrivateId>, PhantomData<*mut ()>);

impl Scope {
    /// The caller has a handle of the heap.
    pub(super) fn enter(heap: PrivateId) -> Self {
        arena(heap).add_handle();
        Self(switch_to(Some(heap)), PhantomData)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        if let Some(id) = switch_to(self.0) {
            // SAFETY: `switch_to` has passed us that handle.
            unsafe { HEAP.drop_handle(arena(id)) };
        }
    }
}

#[inline(always)]
fn current_heap() -> Option<PrivateId> {
    CURRENT.with(|current| current.heap.get())
}

#[inline(always)]
fn current_stash() -> Option<HeldStash<'static>> {
    CURRENT.with(|current| current.stash.get())
}

/// The route to a heap: through a stash if the thread is in that heap's scope.
#[inline(always)]
fn route_to(heap: PrivateId) -> Route {
    let stash = || current_stash().or_else(|| take_stash(heap));
    Route::Unbudgeted(heap, (current_heap() == Some(heap)).then(stash).flatten())
}

#[cold]
fn take_stash(heap: PrivateId) -> Option<HeldStash<'static>> {
    CURRENT.with(|current| {
        let numbers = [current.last_stash.get()].into_iter().chain(0..MOST_STASHES);
        let (number, stash) = HEAP.arenas.privates.take_stash(arena(heap), numbers)?;
        current.last_stash.set(number);
        current.stash.set(Some(stash));
        Some(stash)
    })
}

/// The global allocator for a program that uses [`Heap::scope`](crate::Heap::scope) or
/// [`Heap::wrap`](crate::Heap::wrap). Outside every scope it allocates as [`CoreHeap`] does.
///
/// ```
/// use coreheap::{CoreHeap, Heap, Scoped};
///
/// #[global_allocator]
/// static ALLOC: Scoped = Scoped::new(CoreHeap);
///
/// let heap = Heap::new();
/// let name = heap.scope(|| String::from("a tenant's"));
/// assert!(heap.contains(name.as_ptr()));
/// ```
///
/// It uses `thread_local!`. Where the standard library emulates that, as on `windows-gnu` and
/// Android, a global allocator may do so only since Rust 1.93.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scoped<A = CoreHeap>(A);

impl Scoped<CoreHeap> {
    /// Sends to `allocator` what belongs to no heap.
    pub const fn new(allocator: CoreHeap) -> Self {
        Self(allocator)
    }
}

// SAFETY: a block comes from `CoreHeap` or from a heap, and the address map tells which it goes
// back to. Neither unwinds.
unsafe impl GlobalAlloc for Scoped<CoreHeap> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match current_heap() {
            // SAFETY: the caller's promise.
            None => unsafe { self.0.alloc(layout) },
            Some(heap) => {
                rarely();
                alloc_in(layout, heap)
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match current_heap() {
            // SAFETY: the caller's promise.
            None => unsafe { self.0.alloc_zeroed(layout) },
            Some(heap) => {
                rarely();
                alloc_zeroed_in(layout, heap)
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            if members::may_be_private(pointer.addr()) {
                rarely();
                dealloc_anywhere(pointer, layout);
            } else {
                self.0.dealloc(pointer, layout);
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            if members::may_be_private(pointer.addr()) {
                rarely();
                realloc_anywhere(pointer, layout, new_size)
            } else {
                self.0.realloc(pointer, layout, new_size)
            }
        }
    }
}

// These are apart, so that a call outside every scope takes no jump and saves no register for them.
// The same goes for a hit in the stash and the two slow halves.

#[inline(never)]
fn alloc_in(layout: Layout, heap: PrivateId) -> *mut u8 {
    match Route::Unbudgeted(heap, current_stash()).pop(layout) {
        Some(block) => sampled::alloc(layout, move |_| block.as_ptr()),
        None => alloc_slow(layout, heap),
    }
}

#[cold]
#[inline(never)]
fn alloc_slow(layout: Layout, heap: PrivateId) -> *mut u8 {
    route_to(heap).alloc(layout)
}

#[inline(never)]
fn alloc_zeroed_in(layout: Layout, heap: PrivateId) -> *mut u8 {
    route_to(heap).alloc_zeroed(layout)
}

/// # Safety
/// As for `GlobalAlloc::dealloc`.
#[inline(never)]
unsafe fn dealloc_anywhere(pointer: *mut u8, layout: Layout) {
    let heap = members::arena_of(pointer.addr());
    // SAFETY: the caller's promise, and the map has said whose the block is.
    unsafe {
        let is_stashed = heap.filter(|_| heap == current_heap()).is_some_and(|heap| {
            !sampled::is_near(pointer.addr())
                && Route::Unbudgeted(heap, current_stash()).push(Block::from_ptr(pointer), layout)
        });
        if !is_stashed {
            dealloc_slow(pointer, layout, heap);
        }
    }
}

/// # Safety
/// As for `GlobalAlloc::dealloc`, and `heap` is the block's.
#[cold]
#[inline(never)]
unsafe fn dealloc_slow(pointer: *mut u8, layout: Layout, heap: Option<PrivateId>) {
    // SAFETY: the caller's promise.
    unsafe {
        match heap {
            Some(heap) => route_to(heap).dealloc(pointer, layout),
            None => CoreHeap.dealloc(pointer, layout),
        }
    }
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[inline(never)]
unsafe fn realloc_anywhere(pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
    // SAFETY: the caller's promise, and the map has said whose the block is.
    unsafe {
        let new = Layout::from_size_align_unchecked(new_size, layout.align());
        match members::arena_of(pointer.addr()) {
            Some(heap) => route_to(heap).realloc(pointer, layout, new),
            None => CoreHeap.realloc(pointer, layout, new_size),
        }
    }
}
