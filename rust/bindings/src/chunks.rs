//! Single chunks, to and from Python.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use uimessage_core::chunk::{Chunk, Delta, Lane};
use uimessage_core::json::{partial, string};
use uimessage_core::{Place, Result};

use crate::build::to_python;
use crate::encode::{Halves, write_json};
use crate::error::Fallible;
use crate::object::{entries, text, utf8};
use crate::scratch::Scratch;

/// Checks a Python chunk and lends the result to `then`, with its size in bytes.
///
/// Whatever Python code the chunk's values bring has run by the time that `then` is called.
#[inline]
pub fn with_chunk<R>(
    chunk: &Bound<'_, PyAny>,
    then: impl FnOnce(Chunk<'_>, usize) -> Result<R>,
) -> Result<R> {
    // A delta is read from its dict, with no JSON in between.
    let mut entries = entries(chunk);
    let is_three = chunk.cast_exact::<PyDict>().is_ok_and(|dict| dict.len() == 3);
    let (first, second, third) =
        if is_three { (entries.next(), entries.next(), entries.next()) } else { (None, None, None) };
    match as_delta([&first, &second, &third]) {
        Some((lane, id, text)) => {
            let body = string::escaped(text);
            then(Chunk::Delta(Delta::new(lane, id, &body)), body.len())
        }
        None => with_any_chunk(chunk, then),
    }
}

#[inline(never)]
fn with_any_chunk<R>(
    chunk: &Bound<'_, PyAny>,
    then: impl FnOnce(Chunk<'_>, usize) -> Result<R>,
) -> Result<R> {
    let mut json = Scratch::new();
    write_json(chunk, Halves::Keep, &mut json)?;
    Chunk::parse(&json, |chunk| then(chunk, json.len()))
}

type Entry<'py> = Option<(Bound<'py, PyAny>, Bound<'py, PyAny>)>;

#[inline(always)]
fn as_delta<'a>([first, second, third]: [&'a Entry<'_>; 3]) -> Option<(Lane, &'a str, &'a str)> {
    Lane::recognize([texts(first)?, texts(second)?, texts(third)?])
}

/// A dict's key and value, if both are strings with no half of a surrogate pair.
#[inline(always)]
fn texts<'a>(entry: &'a Entry<'_>) -> Option<(&'a str, &'a str)> {
    let (key, value) = entry.as_ref()?;
    Some((utf8(key.cast().ok()?)?, utf8(value.cast().ok()?)?))
}

/// Check a chunk, and return it as one server-sent event.
#[pyfunction]
pub fn encode_sse<'py>(chunk: &Bound<'py, PyAny>) -> Fallible<Bound<'py, PyBytes>> {
    let mut event = String::new();
    with_chunk(chunk, |chunk, _| chunk.encode(&mut event)).at("chunk")?;
    Ok(PyBytes::new(chunk.py(), event.as_bytes()))
}

/// Any value as JSON, written as a payload is.
#[pyfunction]
pub fn dumps<'py>(value: &Bound<'py, PyAny>) -> Fallible<Bound<'py, PyBytes>> {
    let mut json = String::new();
    write_json(value, Halves::Replace, &mut json)?;
    Ok(PyBytes::new(value.py(), json.as_bytes()))
}

/// Return the value that an unfinished JSON text stands for so far.
#[pyfunction]
#[pyo3(signature = (text))]
pub fn parse_partial_json<'py>(text: &Bound<'py, PyString>) -> Fallible<Bound<'py, PyAny>> {
    partial::parse(&self::text(text), |document| to_python(text.py(), &document.value())).at("text")?
}

/// Where each whole word of some UTF-8 ends, counted in characters.
#[pyfunction]
pub fn word_ends(text: &[u8]) -> Fallible<Vec<usize>> {
    Ok(uimessage_core::words::ends(uimessage_core::json::utf8(text)?))
}
