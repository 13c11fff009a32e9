//! Giving pages back: never one that a live block has, and those called clean are zero.

use std::rc::Rc;

use super::program::{LARGE, Program, SMALL};
use super::together;
use crate::policy::Epoch;
use crate::shadow::hints;
use crate::sys::thread::run_on;

fn purge(program: &Program) {
    program.heap.purge();
}

/// The free pages of a span are swept while their slots are handed out and its last block is freed.
pub(super) fn purge_spans() {
    let program = Program::new(None);
    let [kept, freed] = [(); 2].map(|()| program.allocate(SMALL));
    program.free(freed);
    let shared = Rc::new((program, kept));
    together(
        &shared,
        &[
            |(program, kept)| {
                program.free(program.allocate_zeroed(SMALL));
                program.free(*kept);
                program.allocate_zeroed(SMALL);
            },
            |(program, _)| purge(program),
        ],
    );
    shared.0.finish();
}

/// A program whose arena 0 has a dirty run.
fn with_dirty_run(len: usize) -> Rc<Program> {
    let program = Program::new(None);
    program.free(program.allocate(len));
    program
}

/// A dirty run goes back while its arena wants it again, and frees its neighbour.
pub(super) fn purge_runs() {
    let program = with_dirty_run(LARGE);
    let reuse = |program: &Program| {
        program.free(program.allocate_zeroed(LARGE));
        program.allocate_zeroed(LARGE);
    };
    together(&program, &[reuse, purge]);
    program.finish();
}

/// The purging thread's tick returns a dirty run, while another arena takes the one beside it.
pub(super) fn decay() {
    hints::never_stale();
    let program = with_dirty_run(2 * LARGE);
    (0..Epoch::PER_DECAY).for_each(|_| _ = program.heap.tick());
    let allocate_elsewhere = |program: &Program| {
        run_on(&[2]);
        program.allocate_zeroed(LARGE);
    };
    together(&program, &[|program| _ = program.heap.tick(), allocate_elsewhere]);
    program.finish();
}
