//! Gathers the tokens of a burst into one piece.
//!
//! A piece costs a turn of the reader's task and a write to a socket, which is many times what a token costs.
//! So a reader that has been woken again and again is left asleep for as long as each turn of the event loop
//! brings more. Tokens at a model's usual pace are never held.

use std::time::{Duration, Instant};

/// Tokens that come closer together than this are a burst, and none is held for longer.
pub const INTERVAL: Duration = Duration::from_millis(1);
/// How many quick pieces in a row show a burst. The few chunks that open or close a step do not.
const PIECES: u32 = 16;
/// A piece of this size is worth its cost.
const PIECE_BYTES: usize = 16 << 10;

/// How quickly a reader's pieces have been coming.
#[derive(Default)]
pub struct Pace {
    slept: Option<Instant>,
    quick_pieces: u32,
}

impl Pace {
    /// Notes that the reader goes to sleep with `total` bytes written, and says whether that is in a burst.
    pub fn sleep(&mut self, total: usize) -> Option<Burst> {
        let now = Instant::now();
        // A piece that was held for the whole interval has not ended the burst.
        let is_quick = self.slept.replace(now).is_some_and(|before| now - before < 2 * INTERVAL);
        self.quick_pieces = if is_quick { self.quick_pieces.saturating_add(1) } else { 0 };
        (self.quick_pieces >= PIECES).then(|| Burst {
            total,
            full: total + PIECE_BYTES,
            deadline: now + INTERVAL,
        })
    }
}

/// One piece that is being gathered.
pub struct Burst {
    total: usize,
    full: usize,
    deadline: Instant,
}

impl Burst {
    /// Whether to wait for one more turn, now that `total` bytes have been written.
    pub fn goes_on(&mut self, total: usize) -> bool {
        std::mem::replace(&mut self.total, total) < total
            && total < self.full
            && Instant::now() < self.deadline
    }
}
