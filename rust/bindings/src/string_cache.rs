//! Reuses the Python strings of keys and short values.

use std::cell::Cell;

use pyo3::prelude::*;

use crate::error::Fallible;
use crate::strings::new_string;

const SLOTS: usize = 1024;
const CACHED_BYTES: usize = 23;

/// A text of up to [`CACHED_BYTES`], exactly: its two ends, which may overlap, and its middle with its length.
type Fingerprint = [u64; 3];

/// Aligned so that it lies in one line of the processor's cache.
#[repr(align(32))]
struct Slot(Fingerprint, Py<PyAny>);

type Slots = Vec<Option<Slot>>;

thread_local!(static SPARE: Cell<Slots> = const { Cell::new(Vec::new()) });

/// Keys and short values repeat, and a string that is used again needs no allocation and no hashing.
///
/// Holds the thread's slots while it lives, so one that is made meanwhile, by a finalizer say, has its own.
pub struct StringCache(Slots);

impl Default for StringCache {
    fn default() -> Self {
        let mut slots = SPARE.try_with(Cell::take).unwrap_or_default();
        slots.resize_with(SLOTS, || None);
        Self(slots)
    }
}

impl Drop for StringCache {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.0)));
    }
}

#[inline(always)]
fn fingerprint(bytes: &[u8]) -> Option<Fingerprint> {
    let length = bytes.len();
    let word = |at: usize| bytes[at..].first_chunk().map(|word| u64::from_le_bytes(*word));
    let half = |at: usize| bytes[at..].first_chunk().map(|half| u32::from_le_bytes(*half).into());
    Some(match length {
        1..4 => {
            [u32::from_le_bytes([bytes[0], bytes[length / 2], bytes[length - 1], 0]).into(), 0, length as u64]
        }
        4..8 => [half(0)?, half(length - 4)?, length as u64],
        8..=16 => [word(0)?, word(length - 8)?, length as u64],
        17..=CACHED_BYTES => [word(0)?, word(length - 8)?, word(8)? << 8 | length as u64],
        _ => return None,
    })
}

impl StringCache {
    #[inline(always)]
    pub fn get<'py>(&mut self, py: Python<'py>, text: &str) -> Fallible<Bound<'py, PyAny>> {
        let Some(print) = fingerprint(text.as_bytes()) else { return new_string(py, text) };
        let hash = (print[0] ^ print[1].rotate_left(29) ^ print[2]).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        match &mut self.0[(hash >> (64 - SLOTS.ilog2())) as usize] {
            Some(Slot(held, string))
                if held.iter().zip(print).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0 =>
            {
                Ok(string.bind(py).clone())
            }
            slot => {
                let string = new_string(py, text)?;
                if let Some(Slot(_, evicted)) = slot.replace(Slot(print, string.clone().unbind())) {
                    evicted.drop_ref(py);
                }
                Ok(string)
            }
        }
    }
}
