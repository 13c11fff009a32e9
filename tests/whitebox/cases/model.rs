//! The model: a list of live blocks and of what each holds. The fuzz targets use it too.

use std::alloc::{GlobalAlloc, Layout};
use std::ops::Range;
use std::{env, slice};

use libc::fake_pages;
use whitebox::whitebox::{Census, heap_id};
use whitebox::{CoreHeap, Scoped};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Outside a scope, it passes the calls for all but a heap's blocks on to `CoreHeap`.
const ALLOC: Scoped = Scoped::new(CoreHeap);

/// Sets variables from text like `A=1 B=2`, before the heap has read them.
pub fn configure(settings: &str) {
    for (name, value) in settings.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
        // SAFETY: no other thread is using the environment.
        unsafe { env::set_var(name, value) };
    }
}

pub fn layout(size: usize, align: usize) -> Layout {
    Layout::from_size_align(size, align).unwrap()
}

/// A live block that holds `fill` in every part of [`Self::marked`].
#[derive(Debug)]
pub struct Live {
    pub address: usize,
    pub layout: Layout,
    fill: u8,
}

impl Live {
    /// # Safety
    /// It is a new block of this layout.
    pub unsafe fn adopt(block: *mut u8, layout: Layout, fill: u8) -> Self {
        assert_eq!(block.addr() % layout.align(), 0, "{layout:?} is misaligned");
        for inside in [block, block.wrapping_add(layout.size() - 1)] {
            let arena = whitebox::heap_of(inside).expect("the block has no arena");
            assert!(arena < whitebox::heap_count());
        }
        let mut live = Self { address: block.expose_provenance(), layout, fill: fill | 1 };
        for part in Self::marked(layout.size()) {
            live.bytes(part).fill(fill | 1);
        }
        live
    }

    pub fn new(layout: Layout, fill: u8) -> Option<Self> {
        // SAFETY: no layout here is empty, and the block is new.
        unsafe {
            let block = ALLOC.alloc(layout);
            (!block.is_null()).then(|| Self::adopt(block, layout, fill))
        }
    }

    pub fn zeroed(layout: Layout, fill: u8) -> Option<Self> {
        // SAFETY: no layout here is empty, and the block is new.
        unsafe {
            let block = std::ptr::NonNull::new(ALLOC.alloc_zeroed(layout))?.as_ptr();
            let mut live = Self { address: block.expose_provenance(), layout, fill: 0 };
            for part in resident_parts(live.address, layout.size()) {
                live.expect_fill(part);
            }
            Some(Self::adopt(block, layout, fill))
        }
    }

    /// All of a short block. Of a long one, both ends and a little of each MiB.
    fn marked(size: usize) -> impl Iterator<Item = Range<usize>> {
        let ends =
            [0..size.min(32 * KIB), size.saturating_sub(8 * KIB).max(size.min(32 * KIB))..size];
        (MIB..size).step_by(MIB).map(move |at| at..size.min(at + 64)).chain(ends)
    }

    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    pub fn bytes(&mut self, part: Range<usize>) -> &mut [u8] {
        assert!(part.end <= self.layout.size());
        // SAFETY: the block is live and ours, and mapped memory is never undefined.
        unsafe { slice::from_raw_parts_mut(self.as_ptr().add(part.start), part.len()) }
    }

    fn expect_fill(&mut self, part: Range<usize>) {
        let expected = [self.fill; 256];
        let is_intact = self.bytes(part.clone()).chunks(256).all(|at| at == &expected[..at.len()]);
        assert!(is_intact, "the bytes {part:?} of {self:x?} are wrong");
    }

    /// Checks what is left of the marks of a block of `size` bytes.
    fn expect_marks(&mut self, size: usize) {
        let kept = self.layout.size();
        Self::marked(size)
            .for_each(|part| self.expect_fill(part.start.min(kept)..part.end.min(kept)));
    }

    /// Returns whether it could.
    pub fn resize(&mut self, size: usize) -> bool {
        let (old, new) = (self.layout, layout(size, self.layout.align()));
        let heap = heap_id(self.as_ptr());
        // SAFETY: it is a live block of that layout.
        let block = unsafe { ALLOC.realloc(self.as_ptr(), old, size) };
        if !block.is_null() {
            assert_eq!(heap_id(block), heap, "the block has changed its heap");
            (self.address, self.layout) = (block.expose_provenance(), new);
        }
        self.expect_marks(old.size());
        if !block.is_null() {
            // SAFETY: it is the new block.
            *self = unsafe { Self::adopt(block, new, self.fill.wrapping_add(2)) };
        }
        !block.is_null()
    }

    pub fn free(mut self) {
        self.expect_marks(self.layout.size());
        // SAFETY: it is a live block of that layout.
        unsafe { ALLOC.dealloc(self.as_ptr(), self.layout) };
    }
}

/// The parts of a block that can be other than zero. Reading the rest would cost a fault a page.
fn resident_parts(address: usize, size: usize) -> Vec<Range<usize>> {
    let page = fake_pages::size();
    let (start, end) = (address / page * page, (address + size).next_multiple_of(page));
    // If the system will not say, every page counts.
    let mut answers = vec![1; (end - start) / page];
    if size > 64 * KIB {
        // SAFETY: there is a byte for each page.
        unsafe { libc::mincore(start as *mut _, end - start, answers.as_mut_ptr()) };
    }
    let pages = (start..end).step_by(page).zip(answers).filter(|(_, answer)| answer & 1 != 0);
    pages.map(|(at, _)| at.saturating_sub(address)..size.min(at + page - address)).collect()
}

/// Checks the whole heap, of which these are all the live blocks. No other thread may be using it.
pub fn check<'a>(live: impl IntoIterator<Item = &'a Live>) -> Census {
    // SAFETY: each test has a heap to itself, and calls this with its other threads at rest.
    unsafe { whitebox::whitebox::check(live.into_iter().map(|live| (live.address, live.layout))) }
}
