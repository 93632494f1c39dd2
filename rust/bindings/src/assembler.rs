//! The assembler, and snapshots of it that cost only what changed.

use std::sync::Mutex;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use uimessage_core::assemble;
use uimessage_core::chunk::ChunkDecoder;
use uimessage_core::json::Document;
use uimessage_core::limits::EVENT_BYTES;
use uimessage_core::{Place, Result};

use crate::arguments::{bytes_argument, detach_if_large};
use crate::build::{Builder, loads};
use crate::chunks::with_chunk;
use crate::encode::{Halves, write_json};
use crate::error::Fallible;
use crate::lock;

/// An assembler that carries on from a copy of a Python message.
fn continuing(message: &Bound<'_, PyAny>) -> Result<assemble::Assembler> {
    let mut json = String::new();
    write_json(message, Halves::Replace, &mut json)?;
    assemble::Assembler::continuing(&Document::parse(&json)?.value())
}

/// Folds chunks into the message that the browser would show, carrying on from `message` if given.
///
/// A chunk that is refused changes nothing.
#[pyclass(frozen, module = "uimessage")]
pub struct Assembler(Mutex<State>);

struct State {
    assembler: assemble::Assembler,
    decoder: ChunkDecoder,
    added: usize,
}

impl State {
    fn decode(&mut self) -> Result<()> {
        while self.decoder.next(|chunk| self.assembler.add(&chunk))?.is_some() {}
        Ok(())
    }
}

impl Assembler {
    /// No Python code runs in `work`, so the lock cannot deadlock with the GIL.
    fn with<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        work(&mut lock(&self.0))
    }
}

#[pymethods]
impl Assembler {
    #[new]
    #[pyo3(signature = (message = None, *, max_event_bytes = EVENT_BYTES))]
    fn new(message: Option<&Bound<'_, PyAny>>, max_event_bytes: usize) -> Fallible<Self> {
        let assembler = message.map(continuing).transpose().at("message")?.unwrap_or_default();
        Ok(Self(Mutex::new(State { assembler, decoder: ChunkDecoder::new(max_event_bytes), added: 0 })))
    }

    /// Add one chunk, and return whether a browser would draw the message again.
    fn add(&self, chunk: &Bound<'_, PyAny>) -> Fallible<bool> {
        let index = self.with(|state| {
            state.added += 1;
            state.added - 1
        });
        Ok(with_chunk(chunk, |chunk, _| self.with(|state| state.assembler.add(&chunk)))
            .at(index)
            .at("chunks")?)
    }

    /// Add the chunks that these bytes of server-sent events complete.
    fn feed(&self, data: &Bound<'_, PyAny>) -> Fallible<()> {
        let bytes = bytes_argument(data)?;
        let feed = |state: &mut State| {
            state.decoder.push(&bytes);
            state.decode()
        };
        Ok(detach_if_large(data.py(), bytes.len(), || self.with(feed))?)
    }

    /// Add the last event, or raise if the stream was cut inside it.
    fn close(&self) -> Fallible<()> {
        Ok(self.with(|state| {
            state.decoder.close();
            state.decode()
        })?)
    }

    /// The message so far, as a new dict.
    #[getter]
    fn message<'py>(&self, py: Python<'py>) -> Fallible<Bound<'py, PyAny>> {
        loads(py, &self.with(|state| state.assembler.message()))
    }

    /// The reason of the last `finish` chunk that had one.
    #[getter]
    fn finish_reason(&self) -> Option<String> {
        self.with(|state| state.assembler.finish_reason().map(str::to_owned))
    }

    /// The text of each `error` chunk.
    #[getter]
    fn errors(&self) -> Vec<String> {
        self.with(|state| state.assembler.errors().to_vec())
    }
}

/// Successive copies of one assembler's message. Each has its own dicts for the message and its parts,
/// and shares with the one before it the payloads of the parts that did not change.
#[pyclass(module = "uimessage._core")]
#[derive(Default)]
pub struct Snapshots {
    head: Option<((String, u64), Py<PyDict>)>,
    parts: Vec<SeenPart>,
    errors: usize,
}

struct SeenPart {
    revision: u64,
    streamed_length: usize,
    dict: Py<PyDict>,
}

#[pymethods]
impl Snapshots {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn take<'py>(&mut self, py: Python<'py>, assembler: &Assembler) -> Fallible<Bound<'py, PyDict>> {
        // The assembler is this reader's own, so no one else can be waiting for its lock.
        let state = &lock(&assembler.0).assembler;
        let load = |json: String| {
            Fallible::Ok(loads(py, &json)?.cast_into::<PyDict>().map_err(PyErr::from)?.unbind())
        };
        let revision = (state.id().to_owned(), state.head_revision());
        let head = match &mut self.head {
            Some((seen, head)) if *seen == revision => head,
            stale => &mut stale.insert((revision, load(state.head())?)).1,
        };
        let (message, parts) = (head.bind(py).copy()?, PyList::empty(py));
        self.parts.truncate(state.revisions().len());
        for (position, revision) in state.revisions().enumerate() {
            let streamed_length = state.streamed_length(position);
            let whole =
                || load(state.part(position)).map(|dict| SeenPart { revision, streamed_length, dict });
            match self.parts.get_mut(position) {
                Some(seen) if seen.revision == revision => {}
                Some(seen) => match state.text_since(position, seen.revision, seen.streamed_length) {
                    Some(gained) => {
                        let (dict, key) = (seen.dict.bind(py), intern!(py, "text"));
                        dict.set_item(
                            key,
                            dict.as_any().get_item(key)?.add(Builder::new(py).unescaped(gained)?)?,
                        )?;
                        (seen.revision, seen.streamed_length) = (revision, streamed_length);
                    }
                    None => *seen = whole()?,
                },
                None => self.parts.push(whole()?),
            }
            parts.append(self.parts[position].dict.bind(py).copy()?)?;
        }
        message.set_item(intern!(py, "parts"), parts)?;
        Ok(message)
    }

    /// The text of an `error` chunk that has not been returned before.
    fn next_error(&mut self, assembler: &Assembler) -> Option<String> {
        assembler
            .with(|state| state.assembler.errors().get(self.errors).cloned())
            .inspect(|_| self.errors += 1)
    }
}
