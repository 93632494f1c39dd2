//! A text buffer that hands its allocation to the thread's next one.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

thread_local!(static SPARE: Cell<String> = const { Cell::new(String::new()) });
const SPARE_BYTES: usize = 256 << 10;

pub struct Scratch(String);

impl Scratch {
    #[inline]
    pub fn new() -> Self {
        Self(SPARE.try_with(Cell::take).unwrap_or_default())
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.0.capacity() <= SPARE_BYTES {
            self.0.clear();
            let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.0)));
        }
    }
}

impl Deref for Scratch {
    type Target = String;

    fn deref(&self) -> &String {
        &self.0
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut String {
        &mut self.0
    }
}
