//! A debug build stops each everyday mistake at once, and never a valid program.

use std::alloc::{GlobalAlloc, Layout};

use whitebox::CoreHeap;

use crate::isolation::{each_in_a_process, in_a_process};
use crate::model::{KIB, MIB, layout};

tests![each_mistake_aborts_in_the_call_that_makes_it, a_live_block_may_hold_its_old_mark,];

type Mistake = unsafe fn(*mut u8, *mut u8, Layout);

/// Each is given two live blocks.
// SAFETY: none: these are the mistakes, and the process is meant to end in each.
const MISTAKES: [Mistake; 7] = unsafe {
    [
        |p, _, layout| [p, p].into_iter().for_each(|it| CoreHeap.dealloc(it, layout)),
        |p, q, layout| [p, q, p].into_iter().for_each(|it| CoreHeap.dealloc(it, layout)),
        |p, _, layout| CoreHeap.dealloc(p.add(layout.size() / 2), layout),
        |p, _, layout| CoreHeap.dealloc(p.add(1), layout),
        |_, _, layout| CoreHeap.dealloc([0u64; 8].as_mut_ptr().cast(), layout),
        |p, _, old| {
            CoreHeap.dealloc(p, layout(if old.size() < MIB { 3 * old.size() } else { 8 }, 8))
        },
        |p, _, layout| {
            CoreHeap.dealloc(p, layout);
            _ = CoreHeap.realloc(p, layout, layout.size() - 1);
        },
    ]
};

fn each_mistake_aborts_in_the_call_that_makes_it() {
    each_in_a_process([8, 48, 4000, 100 * KIB, 3 * MIB], |size| {
        let (layout, mut status) = (layout(size, 8), 0);
        // SAFETY: the size is not zero. The only other thread is the harness's, which holds no lock.
        unsafe {
            (0..100).for_each(|_| CoreHeap.dealloc(CoreHeap.alloc(layout), layout));
            let [p, q] = [(); 2].map(|()| CoreHeap.alloc(layout));
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            for (number, mistake) in MISTAKES.into_iter().enumerate() {
                let child = libc::fork();
                if child == 0 {
                    mistake(p, q, layout);
                    libc::_exit(0);
                }
                assert_eq!(libc::waitpid(child, &mut status, 0), child);
                assert_eq!(libc::WTERMSIG(status), libc::SIGABRT, "mistake {number} ran on");
            }
        }
    });
}

fn a_live_block_may_hold_its_old_mark() {
    in_a_process(|| {
        let layout = layout(48, 8);
        // SAFETY: the size is not zero. The freed block stays mapped, and no other thread has it.
        unsafe {
            let (_keeps_the_span, block) = (CoreHeap.alloc(layout), CoreHeap.alloc(layout));
            CoreHeap.dealloc(block, layout);
            let mark = block.cast::<usize>().read_volatile();
            assert_ne!(mark, 0);
            assert!((0..5000).any(|_| CoreHeap.alloc(layout) == block));
            block.cast::<usize>().write(mark);
            CoreHeap.dealloc(block, layout);
        }
    });
}
