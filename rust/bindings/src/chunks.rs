//! Single chunks, to and from Python.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use uimessage_core::chunk::{Chunk, Delta, Lane};
use uimessage_core::json::{partial, string};
use uimessage_core::{Place, Result};

use crate::build::to_python;
use crate::encode::{Halves, write_json};
use crate::error::Fallible;
use crate::object::{entries, text};
use crate::scratch::Scratch;

/// Checks a Python chunk and lends the result to `then`, with its size in bytes.
///
/// Whatever Python code the chunk's values bring has run by the time that `then` is called.
#[inline]
pub fn with_chunk<R>(
    chunk: &Bound<'_, PyAny>,
    then: impl FnOnce(Chunk<'_>, usize) -> Result<R>,
) -> Result<R> {
    let mut scratch = Scratch::new();
    let strings = three_strings(chunk);
    match strings.as_ref().and_then(as_delta) {
        Some((lane, id, text)) => {
            string::escape(text, &mut scratch);
            then(Chunk::Delta(Delta::new(lane, id, &scratch)), scratch.len())
        }
        None => write_json(chunk, Halves::Keep, &mut scratch)
            .and_then(|()| Chunk::parse(&scratch, |chunk| then(chunk, scratch.len()))),
    }
}

type Entry<'py> = (Bound<'py, PyString>, Bound<'py, PyString>);

#[inline(always)]
fn three_strings<'py>(chunk: &Bound<'py, PyAny>) -> Option<[Entry<'py>; 3]> {
    if chunk.cast_exact::<pyo3::types::PyDict>().ok()?.len() != 3 {
        return None;
    }
    let mut entries = entries(chunk);
    let mut next =
        || entries.next().and_then(|(key, value)| key.cast_into().ok().zip(value.cast_into().ok()));
    Some([next()?, next()?, next()?])
}

#[inline(always)]
fn as_delta<'a>(entries: &'a [Entry<'_>; 3]) -> Option<(Lane, &'a str, &'a str)> {
    let texts = |(key, value): &'a Entry<'_>| key.to_str().ok().zip(value.to_str().ok());
    Lane::recognize([texts(&entries[0])?, texts(&entries[1])?, texts(&entries[2])?])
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
