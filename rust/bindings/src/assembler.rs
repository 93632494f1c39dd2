//! The assembler, and snapshots of it that cost only what changed.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use uimessage_core::assemble;
use uimessage_core::chunk::ChunkDecoder;
use uimessage_core::json::Document;
use uimessage_core::limits::EVENT_BYTES;
use uimessage_core::{Place, Result};

use crate::build::loads;
use crate::chunks::with_chunk;
use crate::door::{bytes_argument, detach_if_large};
use crate::encode::{Halves, write_json};
use crate::error::Fallible;

/// An assembler that carries on from a copy of a Python message.
pub fn continuing(message: &Bound<'_, PyAny>) -> Result<assemble::Assembler> {
    let mut json = String::new();
    write_json(message, Halves::Replace, &mut json)?;
    assemble::Assembler::continuing(&Document::parse(&json)?.value())
}

/// Folds chunks into the message that the browser would show, carrying on from `message` if given.
///
/// A chunk that is refused changes nothing.
#[pyclass(module = "uimessage")]
pub struct Assembler {
    state: assemble::Assembler,
    decoder: ChunkDecoder,
    added: usize,
}

#[pymethods]
impl Assembler {
    #[new]
    #[pyo3(signature = (message = None, *, max_event_bytes = EVENT_BYTES))]
    fn new(message: Option<&Bound<'_, PyAny>>, max_event_bytes: usize) -> Fallible<Self> {
        let state = message.map(continuing).transpose().at("message")?.unwrap_or_default();
        Ok(Self { state, decoder: ChunkDecoder::new(max_event_bytes), added: 0 })
    }

    /// Add one chunk, and return whether a browser would draw the message again.
    fn add(&mut self, chunk: &Bound<'_, PyAny>) -> Fallible<bool> {
        self.added += 1;
        Ok(with_chunk(chunk, |chunk, _| self.state.add(&chunk)).at(self.added - 1).at("chunks")?)
    }

    /// Add the chunks that these bytes of server-sent events complete.
    fn feed(&mut self, data: &Bound<'_, PyAny>) -> Fallible<()> {
        let bytes = bytes_argument(data)?;
        Ok(detach_if_large(data.py(), bytes.len(), || {
            self.decoder.push(&bytes);
            self.decode()
        })?)
    }

    /// Add the last event, or raise if the stream was cut inside it.
    fn close(&mut self) -> Fallible<()> {
        self.decoder.close();
        Ok(self.decode()?)
    }

    /// The message so far, as a new dict.
    #[getter]
    fn message<'py>(&self, py: Python<'py>) -> Fallible<Bound<'py, PyAny>> {
        loads(py, &self.state.message())
    }

    /// The reason of the last `finish` chunk that had one.
    #[getter]
    fn finish_reason(&self) -> Option<&str> {
        self.state.finish_reason()
    }

    /// The text of each `error` chunk.
    #[getter]
    fn errors(&self) -> &[String] {
        self.state.errors()
    }
}

impl Assembler {
    fn decode(&mut self) -> Result<()> {
        while self.decoder.next(|chunk| self.state.add(&chunk))?.is_some() {}
        Ok(())
    }
}

/// Successive copies of one assembler's message. Each has its own dicts for the message and its parts,
/// and shares with the one before it the payloads of the parts that did not change.
#[pyclass(module = "uimessage._core")]
#[derive(Default)]
pub struct Snapshots {
    head: Option<((String, u64), Py<PyDict>)>,
    parts: Vec<(u64, Py<PyDict>)>,
    errors: usize,
}

#[pymethods]
impl Snapshots {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn take<'py>(&mut self, py: Python<'py>, assembler: &Assembler) -> Fallible<Bound<'py, PyDict>> {
        let state = &assembler.state;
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
            match self.parts.get_mut(position) {
                Some((seen, _)) if *seen == revision => {}
                Some(stale) => *stale = (revision, load(state.part(position))?),
                None => self.parts.push((revision, load(state.part(position))?)),
            }
            parts.append(self.parts[position].1.bind(py).copy()?)?;
        }
        message.set_item("parts", parts)?;
        Ok(message)
    }

    /// The text of an `error` chunk that has not been returned before.
    fn next_error(&mut self, assembler: &Assembler) -> Option<String> {
        assembler.state.errors().get(self.errors).inspect(|_| self.errors += 1).cloned()
    }
}
