//! Makes a Python string, which is much of the cost of making a message.
//!
//! CPython stores one fixed-width unit for each character. `new_string` writes into a buffer that is not
//! initialised, and is sound because `measure` and `fill` agree. So those are private to this file.

use std::mem::MaybeUninit;
use std::slice::from_raw_parts_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use wide::{i16x8, u8x16};

use crate::error::Fallible;

/// `PyString::new` checks UTF-8 that has been checked, guesses ASCII, and copies the text again each time
/// that a wider character shows up. This finds the length and the width first, and writes once.
pub fn new_string<'py>(py: Python<'py>, text: &str) -> Fallible<Bound<'py, PyAny>> {
    let (length, largest) = measure(text);
    // SAFETY: `PyUnicode_New` returns a new reference, or null with an exception set. Its buffer has
    // `length` units of the narrowest width that holds `largest`, and no one else has seen it. Each arm
    // writes every unit, and `largest` is the top of the narrowest range that holds the text, as required.
    unsafe {
        let string =
            Bound::from_owned_ptr_or_err(py, ffi::PyUnicode_New(length as ffi::Py_ssize_t, largest))?;
        let data = ffi::PyUnicode_DATA(string.as_ptr());
        match largest {
            0x7f => std::ptr::copy_nonoverlapping(text.as_ptr(), data.cast(), length),
            0xff => fill::<u8>(text, from_raw_parts_mut(data.cast(), length)),
            0xffff => fill::<u16>(text, from_raw_parts_mut(data.cast(), length)),
            _ => fill::<u32>(text, from_raw_parts_mut(data.cast(), length)),
        }
        Ok(string)
    }
}

const BLOCK: usize = 16;

/// The number of characters, and the top of the narrowest range that holds them all: 0x7f, 0xff, 0xffff
/// or 0x10ffff.
#[inline]
fn measure(text: &str) -> (usize, u32) {
    if text.is_ascii() {
        return (text.len(), 0x7f);
    }
    let (blocks, rest) = text.as_bytes().as_chunks::<BLOCK>();
    let mut last = [0; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    let (mut top, mut continuations) = (u8x16::splat(0), 0);
    // Each lane counts in one byte.
    for run in blocks.chunks(u8::MAX.into()).chain([&[last][..]]) {
        let mut counts = u8x16::splat(0);
        for block in run.iter().copied().map(u8x16::from) {
            top = top.max(block);
            counts -= (block & u8x16::splat(0xc0)).cmp_eq(u8x16::splat(0x80));
        }
        continuations += counts.to_array().map(u32::from).iter().sum::<u32>() as usize;
    }
    // The first byte of a character tells its range.
    let reaches = |byte| top.max(u8x16::splat(byte)).cmp_eq(top).move_mask() != 0;
    let largest = if reaches(0xf0) {
        0x10_ffff
    } else if reaches(0xc4) {
        0xffff
    } else {
        0xff
    };
    (text.len() - continuations, largest)
}

trait Unit: Sized {
    fn of(character: char) -> Self;
    fn of_block(block: u8x16) -> [Self; BLOCK];
}

impl Unit for u8 {
    fn of(character: char) -> Self {
        character as Self
    }

    #[inline(always)]
    fn of_block(block: u8x16) -> [Self; BLOCK] {
        block.to_array()
    }
}

impl Unit for u16 {
    fn of(character: char) -> Self {
        character as Self
    }

    #[inline(always)]
    fn of_block(block: u8x16) -> [Self; BLOCK] {
        let halves = [i16x8::from_u8x16_low(block).to_array(), i16x8::from_u8x16_high(block).to_array()];
        std::array::from_fn(|at| halves[at / 8][at % 8] as Self)
    }
}

impl Unit for u32 {
    fn of(character: char) -> Self {
        character.into()
    }

    #[inline(always)]
    fn of_block(block: u8x16) -> [Self; BLOCK] {
        u16::of_block(block).map(Self::from)
    }
}

/// Writes every one of `units`, which has the length and the width that [`measure`] gave.
#[inline]
fn fill<U: Unit>(mut text: &str, mut units: &mut [MaybeUninit<U>]) {
    while let (Some(bytes), Some(room)) =
        (text.as_bytes().first_chunk::<BLOCK>(), units.first_chunk_mut::<BLOCK>())
    {
        // Widen a whole block in the hope that it is ASCII, and keep as much of it as is.
        let block = u8x16::from(*bytes);
        *room = U::of_block(block).map(MaybeUninit::new);
        if block.move_mask() == 0 {
            (text, units) = (&text[BLOCK..], &mut units[BLOCK..]);
            continue;
        }
        let mut written = block.move_mask().trailing_zeros() as usize;
        let mut chars = text[written..].chars();
        while chars.as_str().as_bytes().first().is_some_and(|byte| !byte.is_ascii()) {
            units[written].write(U::of(chars.next().unwrap_or_default()));
            written += 1;
        }
        (text, units) = (chars.as_str(), &mut units[written..]);
    }
    for (unit, character) in units.iter_mut().zip(text.chars()) {
        unit.write(U::of(character));
    }
}
