//! The usual pool: it links its free items through their first bytes, and grows by 1.5 x.

use std::cell::{Cell, RefCell};
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use super::contestant::Contestant;

/// A pool with its links inside the items.
pub struct LinkedPool<T> {
    head: Cell<*mut T>,
    capacity: Cell<usize>,
    chunks: RefCell<Vec<Chunk>>,
}

impl<T> LinkedPool<T> {
    /// Reserves `capacity` items in one piece, and links them.
    pub fn with_capacity(capacity: usize) -> Self {
        const { assert!(size_of::<T>() >= size_of::<*mut T>() && align_of::<T>() <= 4096) };
        let pool =
            Self { head: Cell::new(ptr::null_mut()), capacity: 0.into(), chunks: <_>::default() };
        pool.add(capacity.max(1));
        pool
    }

    #[cold]
    fn add(&self, count: usize) -> NonNull<T> {
        let chunk = Chunk::new(count.checked_mul(size_of::<T>()).expect("too many items"));
        let first = chunk.start.cast::<T>();
        for index in (0..count).rev() {
            // SAFETY: the item is in the new chunk.
            unsafe { self.link(first.add(index)) };
        }
        // On WebAssembly there is nothing to undo, and the list would add the global allocator's
        // memory to the baseline's.
        if std::mem::needs_drop::<Chunk>() {
            self.chunks.borrow_mut().push(chunk);
        }
        self.capacity.set(self.capacity.get() + count);
        first
    }

    /// # Safety
    /// `item` is this pool's, and neither in use nor linked.
    #[inline]
    unsafe fn link(&self, item: NonNull<T>) {
        // SAFETY: the caller's promise, and an item has room for a pointer.
        unsafe { item.cast::<*mut T>().write_unaligned(self.head.get()) };
        self.head.set(item.as_ptr());
    }
}

impl<T> Contestant<T> for LinkedPool<T> {
    type Handle<'pool>
        = Handle<'pool, T>
    where
        T: 'pool;

    #[inline]
    fn take(&self) -> Handle<'_, T> {
        let grow = || self.add(self.capacity.get().div_ceil(2));
        let item = NonNull::new(self.head.get()).unwrap_or_else(grow);
        // SAFETY: a free item starts with its link.
        self.head.set(unsafe { item.cast::<*mut T>().read_unaligned() });
        Handle { item, pool: self }
    }
}

/// An item of a [`LinkedPool`].
pub struct Handle<'pool, T> {
    item: NonNull<T>,
    pool: &'pool LinkedPool<T>,
}

impl<T> Deref for Handle<'_, T> {
    type Target = MaybeUninit<T>;

    fn deref(&self) -> &MaybeUninit<T> {
        // SAFETY: the handle owns the item.
        unsafe { self.item.cast().as_ref() }
    }
}

impl<T> DerefMut for Handle<'_, T> {
    fn deref_mut(&mut self) -> &mut MaybeUninit<T> {
        // SAFETY: the handle owns the item.
        unsafe { self.item.cast().as_mut() }
    }
}

impl<T> Drop for Handle<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the handle owned the item.
        unsafe { self.pool.link(self.item) };
    }
}

/// A mapping; or on WebAssembly a power-of-two slot, which is kept for ever.
struct Chunk {
    start: NonNull<u8>,
    #[cfg(not(target_arch = "wasm32"))]
    len: usize,
}

#[cfg(target_arch = "wasm32")]
impl Chunk {
    fn new(len: usize) -> Self {
        const PAGE: usize = 64 << 10;
        let before = std::arch::wasm32::memory_grow::<0>(len.next_power_of_two().div_ceil(PAGE));
        let start = before.checked_mul(PAGE).map(ptr::with_exposed_provenance_mut);
        Self { start: start.and_then(NonNull::new).expect("out of memory") }
    }
}

#[cfg(not(target_arch = "wasm32"))]
impl Chunk {
    fn new(len: usize) -> Self {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: without `MAP_FIXED` a new mapping replaces nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, access, flags, -1, 0) };
        assert_ne!(start, libc::MAP_FAILED, "out of memory");
        // SAFETY: it changes no contents. A link must not cost the baseline a huge page.
        unsafe { libc::madvise(start, len, libc::MADV_NOHUGEPAGE) };
        Self { start: NonNull::new(start.cast()).expect("a mapping at 0"), len }
    }
}

#[cfg(not(target_arch = "wasm32"))]
impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: the pool is being dropped, so no handle is left.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
    }
}
