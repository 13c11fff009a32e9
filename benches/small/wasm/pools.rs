//! What pools.mjs calls. Each function opens a terminal, fills it, leaves it open, and returns the
//! bytes of the buffers that it holds.

use std::mem::ManuallyDrop;

use coreheap::pool::SharedPool;
use coreheap_small::terminal::{Buffer, Contestant, LinkedPool, RESERVED, Terminal, Text};

fn fill_terminal(pool: &impl Contestant<Buffer>) -> usize {
    let mut terminal = ManuallyDrop::new(Terminal::new(pool));
    terminal.scroll(&Text::default());
    terminal.buffers().count() * size_of::<Buffer>()
}

#[unsafe(no_mangle)]
extern "C" fn baseline() -> usize {
    fill_terminal(&*ManuallyDrop::new(LinkedPool::with_capacity(RESERVED)))
}

#[unsafe(no_mangle)]
extern "C" fn shared() -> usize {
    static BUFFERS: SharedPool<Buffer> = SharedPool::new();
    fill_terminal(&BUFFERS)
}
