//! The buffer between a stream's producers and its reader.
//!
//! A write is checked, assembled and encoded here, and wakes the reader with no Python frame between.
//! Invariant: no Python code runs while the lock is held, so the lock cannot deadlock with the GIL or
//! with a finalizer that writes. A merged channel locks its outer one, never the reverse.

use std::sync::{Mutex, MutexGuard};

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyInt, PyString};
use uimessage_core::assemble::is_continued;
use uimessage_core::chunk::{Chunk, ChunkType};
use uimessage_core::json::Value;
use uimessage_core::limits::PAUSE_BYTES;
use uimessage_core::stream::{OldClient, Options, Producer, Sequencer};
use uimessage_core::{Error, Place, Result};

use crate::assembler::continuing;
use crate::build::loads;
use crate::chunks::with_chunk;
use crate::error::Fallible;
use crate::object::{Object, text};
use crate::signal::Signal;

/// Room beyond the limit, so that the error about a full buffer still fits in it.
const ERROR_ROOM: usize = 64 << 10;
/// An emptied buffer keeps no more than this, since most streams are idle most of the time.
const IDLE_BYTES: usize = 1024;

#[pyclass(frozen, module = "uimessage._core")]
pub struct Channel {
    state: Mutex<State>,
    /// Where the chunks of a merged stream go, in place of a buffer of its own.
    outer: Option<Py<Inlet>>,
    max_unsent_bytes: usize,
}

struct State {
    sequencer: Sequencer,
    unsent: String,
    /// The size of the piece that the reader took last. It has not sent that until it comes back.
    in_flight: usize,
    /// Writes are dropped.
    sealed: bool,
    producers: Producer,
    /// Waits for unsent bytes.
    reader: Option<Py<Signal>>,
    /// Waits for the end of a step.
    supervisor: Option<Py<Signal>>,
}

impl State {
    /// A sealed channel counts as behind, so that a producer stops at an `await`, where it can be cancelled.
    fn is_behind(&self) -> bool {
        self.sealed || self.unsent.len() + self.in_flight > PAUSE_BYTES
    }
}

/// How a write left the channel.
#[derive(Clone, Copy)]
pub struct Sent {
    pub behind: bool,
    /// Someone is waiting for what was written; call [`Inlet::notify`].
    awaited: bool,
}

impl Channel {
    #[inline]
    fn lock(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    fn send(&self, producer: Producer, chunk: Chunk<'_>, size: usize, despite_seal: bool) -> Result<Sent> {
        let state = &mut *self.lock();
        let mut sent = Sent { behind: true, awaited: false };
        if state.sealed && !despite_seal {
            return Ok(sent);
        }
        if let Some(outer) = &self.outer {
            let forward = &mut |chunk: Chunk<'_>| outer.get().send(chunk, size).map(|outcome| sent = outcome);
            state.sequencer.send(producer, chunk, forward)?;
        } else {
            let room =
                if matches!(chunk.kind(), ChunkType::Error | ChunkType::Abort) { ERROR_ROOM } else { 0 };
            if !despite_seal && (state.unsent.len() + size).saturating_sub(room) > self.max_unsent_bytes {
                return Err(self.overflow());
            }
            state.sequencer.send(producer, chunk, &mut |chunk| chunk.encode(&mut state.unsent))?;
            sent = Sent { behind: state.is_behind(), awaited: state.reader.is_some() };
        }
        sent.awaited |= state.supervisor.is_some() && state.sequencer.has_steps();
        Ok(sent)
    }

    #[cold]
    fn overflow(&self) -> Error {
        let limit = self.max_unsent_bytes;
        Error::limit(format!(
            "over {limit} bytes are unsent; `await writer.drain()` between writes, or raise max_unsent_bytes"
        ))
    }

    fn notify(&self, py: Python<'_>) -> PyResult<()> {
        let waiters = {
            let state = &mut *self.lock();
            let (has_bytes, has_steps) = (!state.unsent.is_empty(), state.sequencer.has_steps());
            [state.reader.take_if(|_| has_bytes), state.supervisor.take_if(|_| has_steps)]
        };
        waiters.into_iter().flatten().try_for_each(|waiter| Signal::raise(waiter.bind(py)))?;
        self.outer.as_ref().map_or(Ok(()), |outer| outer.get().notify(py))
    }

    /// Puts a signal in one of the state's slots, and raises it if what it waits for is there.
    fn park<'py>(
        &self,
        signal: Bound<'py, Signal>,
        slot: fn(&mut State) -> (&mut Option<Py<Signal>>, bool),
    ) -> PyResult<Bound<'py, Signal>> {
        let (_earlier, ready) = {
            let mut state = self.lock();
            let (slot, ready) = slot(&mut state);
            (slot.replace(signal.clone().unbind()), ready)
        };
        if ready {
            self.notify(signal.py())?;
        }
        Ok(signal)
    }
}

#[pymethods]
impl Channel {
    /// `last` is the last of the original messages.
    #[new]
    #[pyo3(signature = (last, new_id, *, outer, add_start, keep_steps, max_unsent_bytes, client_version))]
    fn new(
        last: Option<&Bound<'_, PyAny>>,
        new_id: &Bound<'_, PyString>,
        outer: Option<Py<Inlet>>,
        add_start: bool,
        keep_steps: bool,
        max_unsent_bytes: usize,
        client_version: i64,
    ) -> Fallible<Self> {
        let last = last.filter(|&last| is_continued(&Value::Source(Object(last.clone()))));
        let continued = last.map(continuing).transpose().at("original_messages[-1]")?;
        let old_client = OldClient::new(client_version)?;
        let options = Options { old_client, continues: continued.is_some(), add_start, keep_steps };
        let assembler = continued.unwrap_or_default().or_id(&text(new_id));
        let state = State {
            sequencer: Sequencer::new(assembler, options),
            unsent: String::new(),
            in_flight: 0,
            sealed: false,
            producers: 0,
            reader: None,
            supervisor: None,
        };
        Ok(Self { state: Mutex::new(state), outer, max_unsent_bytes })
    }

    /// A way in for one more producer.
    fn inlet(this: Py<Self>) -> Inlet {
        let producer = {
            let mut state = this.get().lock();
            state.producers += 1;
            state.producers
        };
        Inlet { channel: this, producer }
    }

    /// Everything unsent, as one piece; `None` if there is nothing.
    fn take<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyBytes>> {
        let State { unsent, in_flight, .. } = &mut *self.lock();
        *in_flight = unsent.len();
        let piece = (!unsent.is_empty()).then(|| PyBytes::new(py, unsent.as_bytes()))?;
        unsent.clear();
        unsent.shrink_to(IDLE_BYTES);
        Some(piece)
    }

    fn until_bytes<'py>(&self, signal: Bound<'py, Signal>) -> PyResult<Bound<'py, Signal>> {
        self.park(signal, |state| (&mut state.reader, !state.unsent.is_empty()))
    }

    fn until_step<'py>(&self, signal: Bound<'py, Signal>) -> PyResult<Bound<'py, Signal>> {
        self.park(signal, |state| (&mut state.supervisor, state.sequencer.has_steps()))
    }

    /// Raises both signals, whatever they wait for.
    fn wake(&self, py: Python<'_>) -> PyResult<()> {
        let waiters = {
            let state = &mut *self.lock();
            [state.reader.take(), state.supervisor.take()]
        };
        waiters.into_iter().flatten().try_for_each(|waiter| Signal::raise(waiter.bind(py)))
    }

    /// The message as of each `finish-step` since the last call.
    fn take_steps<'py>(&self, py: Python<'py>) -> Fallible<Vec<Bound<'py, PyAny>>> {
        let steps = self.lock().sequencer.take_steps();
        steps.iter().map(|message| message_to_save(py, message)).collect()
    }

    /// Drops every later write.
    fn seal(&self) {
        self.lock().sealed = true;
    }

    /// Sends a chunk of the stream's own, sealed or not.
    fn force(&self, chunk: &Bound<'_, PyAny>) -> Fallible<()> {
        with_chunk(chunk, |chunk, _| self.send(0, chunk, 0, true))?;
        Ok(self.notify(chunk.py())?)
    }

    fn message<'py>(&self, py: Python<'py>) -> Fallible<Bound<'py, PyAny>> {
        let json = self.lock().sequencer.assembler().message();
        message_to_save(py, &json)
    }

    /// Whether producers should pause for the reader.
    #[getter]
    fn behind(&self) -> bool {
        let behind = self.lock().is_behind();
        behind || self.outer.as_ref().is_some_and(|outer| outer.get().channel.get().behind())
    }

    #[getter]
    fn message_id(&self) -> String {
        self.lock().sequencer.assembler().id().to_owned()
    }

    #[getter]
    fn is_continuation(&self) -> bool {
        self.lock().sequencer.continues()
    }

    #[getter]
    fn finish_reason(&self) -> Option<String> {
        self.lock().sequencer.assembler().finish_reason().map(str::to_owned)
    }

    #[getter]
    fn is_aborted(&self) -> bool {
        self.lock().sequencer.is_aborted()
    }
}

/// A message that was sent must reach `on_end`, even if a model got stuck on one digit. So an integer that
/// is too long for Python, which could not store it either, becomes the string of its digits.
fn message_to_save<'py>(py: Python<'py>, json: &str) -> Fallible<Bound<'py, PyAny>> {
    loads(py, json).or_else(|_| {
        let options = [("parse_int", wrap_pyfunction!(int_or_digits, py)?)].into_py_dict(py)?;
        Ok(py.import("json")?.call_method("loads", (json,), Some(&options))?)
    })
}

#[pyfunction]
fn int_or_digits(digits: Bound<'_, PyAny>) -> Bound<'_, PyAny> {
    digits.py().get_type::<PyInt>().call1((&digits,)).unwrap_or(digits)
}

/// One producer's way into a channel.
#[pyclass(frozen, module = "uimessage._core")]
pub struct Inlet {
    channel: Py<Channel>,
    producer: Producer,
}

impl Inlet {
    #[inline]
    pub fn send(&self, chunk: Chunk<'_>, size: usize) -> Result<Sent> {
        self.channel.get().send(self.producer, chunk, size, false)
    }

    pub fn notify(&self, py: Python<'_>) -> PyResult<()> {
        self.channel.get().notify(py)
    }
}

#[pymethods]
impl Inlet {
    /// Check a chunk's shape and order and send it. A fault raises here, and is not sent.
    fn write(&self, chunk: &Bound<'_, PyAny>) -> Fallible<()> {
        match with_chunk(chunk, |chunk, size| self.send(chunk, size)) {
            Ok(sent) if sent.awaited => Ok(self.notify(chunk.py())?),
            Err(error) if !self.channel.get().lock().sealed => Err(error.at("chunk").into()),
            _ => Ok(()),
        }
    }
}
