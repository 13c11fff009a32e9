//! The checker notices damage, so that its silence elsewhere means something.

use std::alloc::GlobalAlloc;
use std::panic::{self, AssertUnwindSafe};

use libc::fake_clock;
use whitebox::CoreHeap;

use crate::isolation::{cannot_run_here, each_in_a_process, in_a_process};
use crate::model::{KIB, Live, MIB, check, configure, layout};

tests![one_wrong_bit_in_any_record_is_found, misuse_that_the_heap_itself_lets_pass_is_found,];

/// What the checker says is wrong.
fn complaint<'a>(live: impl IntoIterator<Item = &'a Live>) -> Option<String> {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let result = panic::catch_unwind(AssertUnwindSafe(|| check(live)));
    panic::set_hook(hook);
    let message = result.err()?;
    let text = message.downcast_ref::<&str>().map(|text| (*text).to_owned());
    text.or_else(|| message.downcast_ref::<String>().cloned())
}

/// Small, medium and large blocks, with the first small one at the start of a span.
fn some_blocks() -> Vec<Live> {
    fake_clock::stop();
    configure("COREHEAP_RSEQ=off");
    libc::fake_cpus::move_to(0);
    let mut blocks: Vec<_> =
        [48, 48, 48, 20 * KIB, MIB].map(|size| Live::new(layout(size, 8), 1).unwrap()).into();
    blocks[..3].sort_by_key(|live| live.address);
    blocks
}

fn one_wrong_bit_in_any_record_is_found() {
    in_a_process(|| {
        let blocks = some_blocks();
        let fields = whitebox::whitebox::fields(blocks[0].as_ptr());
        assert!(fields.len() >= 20);
        for (name, byte) in fields {
            // SAFETY: only the checker runs before the bit is put back.
            let flip = || unsafe { byte.write(byte.read() ^ 1) };
            flip();
            let found = complaint(&blocks);
            flip();
            assert!(found.is_some(), "damage to the {name} went unnoticed");
            assert_eq!(complaint(&blocks), None);
        }
    });
}

fn misuse_that_the_heap_itself_lets_pass_is_found() {
    let cases = [
        "is lost",
        "held twice: cached and cached",
        "both cached and free",
        "both live and free",
        "a clean page",
        "an untouched slot",
        "a swept page",
    ];
    each_in_a_process(cases, |expected| {
        let mut blocks = some_blocks();
        let (small, large) = (blocks[0].as_ptr(), blocks[4].as_ptr());
        // SAFETY: not at all for a program, but the memory is mapped and only the checker follows.
        unsafe {
            match expected {
                "is lost" => drop(blocks.remove(1)),
                "held twice: cached and cached" => {
                    blocks.drain(..2).for_each(Live::free);
                    // Without its mark, a debug build does not know the block.
                    small.write_bytes(0, 8);
                    CoreHeap.dealloc(small, layout(48, 8));
                }
                "both cached and free" => {
                    blocks.remove(0).free();
                    whitebox::purge();
                    small.write_bytes(0, 8);
                    CoreHeap.dealloc(small, layout(48, 8));
                }
                "both live and free" => CoreHeap.dealloc(large, blocks[4].layout),
                "a clean page" => {
                    // It lies between other blocks, so it is not unmapped.
                    let medium = blocks[3].as_ptr();
                    blocks.remove(3).free();
                    whitebox::purge();
                    medium.write(1);
                }
                "an untouched slot" => small.add(60 * KIB).write(1),
                _ => {
                    let more = (0..1300).map(|_| Live::new(layout(48, 8), 1).unwrap());
                    more.collect::<Vec<_>>().into_iter().for_each(Live::free);
                    whitebox::purge();
                    if libc::fake_pages::size() > 32 * KIB {
                        cannot_run_here("a span has one page here");
                    }
                    small.add(40 * KIB).write(1);
                }
            }
        }
        let found = complaint(&blocks).expect("it went unnoticed");
        assert!(found.contains(expected), "{found}");
    });
}
