//! Values that are large enough to stall an event loop: telling them, and copying them without the GIL.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::object::{entries, items};

/// JSON of this size takes a few milliseconds to work on, which is worth a hop to another thread.
pub const LARGE_BYTES: usize = 512 << 10;
/// About what a value and its key take in JSON, besides the text of a string.
const VALUE_BYTES: usize = 16;

/// Whether a value's JSON would be large. It looks no further than it must.
#[pyfunction]
pub fn is_large(value: Bound<'_, PyAny>) -> bool {
    let (mut unseen, mut size) = (vec![value], 0);
    while let Some(value) = unseen.pop() {
        for child in entries(&value).map(|entry| entry.1).chain(items(&value)) {
            size += VALUE_BYTES;
            match child.cast_exact::<PyString>() {
                Ok(text) => size += text.len().unwrap_or_default(),
                Err(_) => unseen.push(child),
            }
            if size >= LARGE_BYTES {
                return true;
            }
        }
    }
    false
}

/// The pieces as one `bytes`. Other threads run while a large one is filled, since new memory is slow to touch.
pub fn join<'py>(py: Python<'py>, pieces: &[&str]) -> PyResult<Bound<'py, PyBytes>> {
    let length: usize = pieces.iter().map(|piece| piece.len()).sum();
    // SAFETY: Given no source, `PyBytes_FromStringAndSize` returns a new `bytes` with room for `length` bytes,
    // or null with an exception set. No one else has seen it, and the pieces fill all of that room.
    unsafe {
        let new = ffi::PyBytes_FromStringAndSize(std::ptr::null(), length as ffi::Py_ssize_t);
        let bytes = Bound::from_owned_ptr_or_err(py, new)?.cast_into_unchecked();
        let mut room = std::slice::from_raw_parts_mut(ffi::PyBytes_AsString(new).cast(), length);
        let mut fill = move || {
            for piece in pieces {
                let (own, rest): (&mut [std::mem::MaybeUninit<u8>], _) =
                    std::mem::take(&mut room).split_at_mut(piece.len());
                std::ptr::copy_nonoverlapping(piece.as_ptr(), own.as_mut_ptr().cast(), own.len());
                room = rest;
            }
        };
        if length < LARGE_BYTES {
            fill()
        } else {
            py.detach(fill)
        }
        Ok(bytes)
    }
}

/// The text as `bytes`, as [`join`] makes them.
pub fn bytes(py: Python<'_>, text: String) -> PyResult<Bound<'_, PyBytes>> {
    let bytes = join(py, &[&text]);
    if text.len() >= LARGE_BYTES {
        py.detach(|| drop(text));
    }
    bytes
}

/// Lets other threads run during work on large input. A smaller one is done before a waiting thread would ask.
pub fn detached<R: Send>(py: Python<'_>, size: usize, work: impl FnOnce() -> R + Send) -> R {
    if size < LARGE_BYTES { work() } else { py.detach(work) }
}
