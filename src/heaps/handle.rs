//! The handle of a heap.

use core::alloc::Layout;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::route::arena;
use super::sampled;
use super::scope::Scope;
use crate::pages::members::{self, PrivateId};
use crate::process::{self, HEAP};

/// A heap of one's own, which knows how much a tenant, a query or a task holds.
///
/// Blocks get into it through its `Allocator` (that of `allocator-api2`), or in a
/// [`scope`](Self::scope). Any thread may free them. They count towards [`stats`](crate::stats) and
/// the limits as all others do.
///
/// A `Heap` is a handle, and a clone is one more handle of the same heap. Dropping the last one
/// leaves the blocks valid: the heap ends when the last of those is freed.
///
/// ```
/// use allocator_api2::vec::Vec;
///
/// let heap = coreheap::Heap::new();
/// heap.set_budget(Some(1 << 20));
/// let mut rows = Vec::<u8, _>::new_in(&heap);
/// assert!(rows.try_reserve(2 << 20).is_err());
/// assert!(rows.try_reserve(256).is_ok());
/// assert_eq!(heap.allocated(), 256);
/// ```
#[derive(PartialEq, Eq, Hash)]
pub struct Heap(pub(crate) PrivateId);

impl Heap {
    /// Makes an empty heap with no budget. Like `Box::new`, it ends the program if there is no
    /// memory, which includes having a million heaps at once.
    #[must_use]
    pub fn new() -> Self {
        Self::try_new().unwrap_or_else(|| std::alloc::handle_alloc_error(Layout::new::<Self>()))
    }

    /// [`Self::new`], or `None` if there is no memory.
    #[must_use]
    pub fn try_new() -> Option<Self> {
        process::heap().arenas.privates.open().map(|arena| Self(arena.id))
    }

    /// A number, from 1, that no other heap has while this one lasts. Profiles have it as the label
    /// `heap`.
    #[must_use]
    pub fn id(&self) -> u32 {
        self.0.0.get()
    }

    /// The bytes of its live blocks, each rounded up to its size class. It is exact unless other
    /// threads are allocating or freeing them at this moment.
    #[must_use]
    pub fn allocated(&self) -> usize {
        arena(self.0).allocated()
    }

    /// The most that [`allocated`](Self::allocated) has been. It may include some of the free blocks
    /// that threads keep at hand while they are in the heap's scope.
    #[must_use]
    pub fn peak(&self) -> usize {
        arena(self.0).peak()
    }

    /// Whether `pointer` points into one of its blocks. Any pointer is safe to pass. For memory that
    /// has been freed, the result may be either.
    #[must_use]
    pub fn contains<T: ?Sized>(&self, pointer: *const T) -> bool {
        members::arena_of(pointer.addr()) == Some(self.0)
    }

    /// Sets the most that [`allocated`](Self::allocated) should be. `None` is no budget.
    ///
    /// Through `Allocator`, a request that would pass it is an error. In a scope it is served, since
    /// `Vec::push` would abort, and the program asks [`is_over_budget`](Self::is_over_budget).
    pub fn set_budget(&self, bytes: Option<usize>) {
        arena(self.0).set_budget(bytes.unwrap_or(usize::MAX));
    }

    /// Whether [`allocated`](Self::allocated) is above the budget now.
    #[must_use]
    pub fn is_over_budget(&self) -> bool {
        arena(self.0).is_over_budget()
    }

    /// Runs `work`, and takes what this thread allocates meanwhile from this heap.
    ///
    /// Scopes nest, and a panic ends them. A block that is resized stays in the heap that it was in,
    /// and a thread that `work` starts is in no scope.
    ///
    /// Only [`Scoped`](crate::Scoped) obeys scopes. With any other global allocator, `work` runs and
    /// nothing is taken from the heap.
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _scope = Scope::enter(self.0);
        work()
    }

    /// Makes each poll of `future` a [`scope`](Self::scope), on whichever thread it runs. Tasks that
    /// it spawns need to be wrapped too.
    pub fn wrap<F: IntoFuture>(&self, future: F) -> InHeap<F::IntoFuture> {
        InHeap { heap: self.clone(), future: future.into_future() }
    }

    /// Frees all of the heap's blocks at once, and drops this handle. No destructor runs. Any other
    /// handles then have an empty heap.
    ///
    /// # Safety
    /// No block of the heap is used or freed afterwards, so their owners must be forgotten. No other
    /// thread is using the heap meanwhile, or is in its scope.
    ///
    /// The blocks include all that any library has allocated in the heap's scopes. One that first
    /// fills a static or a thread-local there, as the first `println!` does, makes this unsound.
    pub unsafe fn destroy(self) {
        sampled::forget_all(self.0);
        // SAFETY: the caller's promise.
        unsafe { HEAP.empty(arena(self.0)) };
    }
}

impl Default for Heap {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Heap {
    fn clone(&self) -> Self {
        arena(self.0).add_handle();
        Self(self.0)
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: this is a handle, and is not used again.
        unsafe { HEAP.drop_handle(arena(self.0)) };
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = out.debug_struct("Heap");
        fields.field("id", &self.id()).field("allocated", &self.allocated()).finish_non_exhaustive()
    }
}

/// A future that allocates from a heap: see [`Heap::wrap`].
#[derive(Debug)]
#[must_use = "a future does nothing unless it is polled"]
pub struct InHeap<F> {
    future: F,
    heap: Heap,
}

impl<F: Future> Future for InHeap<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let _scope = Scope::enter(self.heap.0);
        // SAFETY: nothing moves the field: this type has no `Drop`, and is `Unpin` only if `F` is.
        unsafe { self.map_unchecked_mut(|this| &mut this.future) }.poll(context)
    }
}
