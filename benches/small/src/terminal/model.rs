//! The model: an 80 x 24 screen and its history, in a list of page buffers. It parses no escapes.
//!
//! A buffer holds a table of row lengths, rows of 8-byte cells, and a style table near its end.
//! A row is written only as far as its text goes.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::contestant::Contestant;

/// How many buffers a terminal's own pool reserves at first.
pub const RESERVED: usize = 4;
/// How much text [`Terminal::scroll`] prints.
pub const TEXT_BYTES: usize = 16_000_000;

const COLUMNS: usize = 80;
const SCREEN_ROWS: usize = 24;
const HISTORY_ROWS: usize = 1000;
const BUFFER_ROWS: usize = 600;

/// The word at which each part of a buffer starts.
const LENGTHS: usize = 0;
const CELLS: usize = LENGTHS + BUFFER_ROWS;
const STYLES: usize = CELLS + BUFFER_ROWS * COLUMNS;
const WORDS: usize = (400 << 10) / size_of::<u64>();

/// What every buffer gets written as it comes into use: the lengths, and the default style.
const HEADERS: [Range<usize>; 2] = [LENGTHS..CELLS, STYLES..STYLES + 8];
const BLANK_SCREEN: Range<usize> = CELLS..CELLS + SCREEN_ROWS * COLUMNS;

/// A page buffer of 400 KiB.
pub type Buffer = [u64; WORDS];

type Words = [MaybeUninit<u64>; WORDS];

fn words(buffer: &mut MaybeUninit<Buffer>) -> &mut Words {
    // SAFETY: the two types have one layout, and any bytes are valid for both.
    unsafe { &mut *buffer.as_mut_ptr().cast() }
}

/// The bytes of its one buffer that a new terminal has written.
pub fn written_when_fresh() -> impl Iterator<Item = usize> {
    let words = HEADERS.into_iter().chain([BLANK_SCREEN]);
    words.flat_map(|words| words.start * size_of::<u64>()..words.end * size_of::<u64>())
}

/// A terminal whose buffers come from a pool `P`.
pub struct Terminal<'pool, P: Contestant<Buffer>> {
    pool: &'pool P,
    /// A ring, in which row `n` of all that was ever printed is in buffer `n / BUFFER_ROWS`.
    buffers: [Option<P::Handle<'pool>>; RESERVED],
    row: usize,
}

impl<'pool, P: Contestant<Buffer>> Terminal<'pool, P> {
    /// A terminal with a blank screen.
    pub fn new(pool: &'pool P) -> Self {
        let mut terminal = Self { pool, buffers: Default::default(), row: 0 };
        terminal.current()[BLANK_SCREEN].fill(MaybeUninit::new(b' '.into()));
        terminal
    }

    /// The addresses of the buffers in use.
    pub fn buffers(&self) -> impl Iterator<Item = usize> {
        self.buffers.iter().flatten().map(|buffer| buffer.as_ptr().addr())
    }

    /// Prints `text` again and again, [`TEXT_BYTES`] in all.
    pub fn scroll(&mut self, text: &Text) {
        for _ in 0..TEXT_BYTES / text.0.len() {
            let mut rest = &text.0[..];
            while !rest.is_empty() {
                let row = self.row % BUFFER_ROWS;
                rest = print_row(self.current(), row, rest);
                self.next_row();
            }
        }
    }

    fn current(&mut self) -> &mut Words {
        let place = &mut self.buffers[self.row / BUFFER_ROWS % RESERVED];
        words(place.get_or_insert_with(|| Self::new_buffer(self.pool)))
    }

    /// Once in 600 rows. Out of line, it cannot sway whether the code for each row is inlined.
    #[cold]
    #[inline(never)]
    fn new_buffer(pool: &'pool P) -> P::Handle<'pool> {
        let mut buffer = pool.take();
        for header in HEADERS {
            words(&mut buffer)[header].fill(MaybeUninit::new(0));
        }
        buffer
    }

    /// Moves down, and returns a buffer to the pool as its last row leaves the history.
    fn next_row(&mut self) {
        self.row += 1;
        let oldest = self.row.saturating_sub(HISTORY_ROWS + SCREEN_ROWS);
        if oldest != 0 && oldest.is_multiple_of(BUFFER_ROWS) {
            self.buffers[(oldest / BUFFER_ROWS - 1) % RESERVED] = None;
        }
    }
}

/// Prints up to a newline or the right margin, and returns the rest.
/// It is not inlined so that every contestant runs the very same machine code here.
#[inline(never)]
fn print_row<'text>(buffer: &mut Words, row: usize, text: &'text [u8]) -> &'text [u8] {
    let cells = &mut buffer[CELLS + row * COLUMNS..][..COLUMNS];
    let line = text.iter().take_while(|&&byte| byte != b'\n');
    let mut len = 0;
    for (cell, &byte) in cells.iter_mut().zip(line) {
        cell.write(byte.into());
        len += 1;
    }
    buffer[LENGTHS + row].write(len as u64);
    text[len..].strip_prefix(b"\n").unwrap_or(&text[len..])
}

/// Lines of random letters, 50 on average.
pub struct Text([u8; 64_000]);

impl Default for Text {
    fn default() -> Self {
        let mut state = 1u32;
        Self(std::array::from_fn(|_| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let random = state >> 16;
            if random.is_multiple_of(51) { b'\n' } else { b'a' + (random % 26) as u8 }
        }))
    }
}
