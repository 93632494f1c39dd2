//! A scope's side of a channel: the message that it begins with, and its way in.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyInt, PyString};
use uimessage_core::assemble::{Assembler, is_continued};
use uimessage_core::chunk::Chunk;
use uimessage_core::json::{self, Document};
use uimessage_core::providers::SharedCallIds;
use uimessage_core::stream::{self, CalledTool, CloseCause, Executor, Limits, Needs, OldClient};
use uimessage_core::{Place, Result, messages};

use crate::arguments::with_value;
use crate::build::loads;
use crate::channel::Channel;
use crate::chunks::with_chunk;
use crate::error::Fallible;
use crate::object::text;

fn needs(flags: &Bound<'_, PyAny>) -> PyResult<Needs> {
    let (message, steps, checkpoints) = flags.extract()?;
    Ok(Needs { message, steps, checkpoints })
}

/// The message that a scope begins with.
#[pyclass(frozen, module = "uimessage._core")]
pub struct Draft(stream::Draft);

#[pymethods]
impl Draft {
    #[new]
    fn new(
        originals: Option<&Bound<'_, PyAny>>,
        id: &Bound<'_, PyString>,
        has_own_id: bool,
        client_version: i64,
    ) -> Fallible<Self> {
        OldClient::new(client_version)?;
        let last = match originals {
            None => None,
            Some(originals) => with_value!(originals, "messages", |input| {
                messages::ui_messages(&input)?
                    .last()
                    .filter(|last| is_continued(last))
                    .map(|last| last.to_json())
            }),
        };
        let continued = last.map(|json| Assembler::continuing(&Document::parse(&json?)?.value()));
        let continued = continued.transpose().at("original_messages[-1]")?;
        let continues = continued.is_some();
        let message = continued.unwrap_or_default().or_id(&text(id));
        Ok(Self(stream::Draft { message, continues, has_own_id, client_version }))
    }

    /// This draft in another stream: with the id of that, and with the message that `outer` continues.
    fn within(&self, outer: Option<&Self>, id: &str) -> Self {
        let own = &self.0;
        Self(match outer {
            Some(Self(outer)) if outer.continues => {
                stream::Draft { client_version: own.client_version, ..outer.clone() }
            }
            _ if own.has_own_id || own.continues => own.clone(),
            _ => stream::Draft { message: Assembler::new(id), ..*own },
        })
    }

    /// Open a channel, and give the inlet of its first scope. `enclosing` is the scope that will read it.
    fn open(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = needs)] needs: Needs,
        add_start: bool,
        unsent_bytes: usize,
        reply_bytes: usize,
        enclosing: Option<&Inlet>,
    ) -> Fallible<Inlet> {
        let limits = Limits { unsent_bytes, reply_bytes };
        let mut channel = stream::Channel::new(self.0.clone(), needs, add_start, limits)?;
        let inlet = channel.inlet(0);
        let call_ids = enclosing.map_or_else(SharedCallIds::default, |enclosing| {
            enclosing.with(|channel| channel.nest(&self.0));
            enclosing.call_ids.clone()
        });
        Ok(Inlet { channel: Py::new(py, Channel::new(channel))?, inlet, call_ids })
    }

    /// The calls of the continued message that have their input and no result.
    fn pending_calls<'py>(&self, py: Python<'py>) -> Fallible<Bound<'py, PyAny>> {
        loads(py, &stream::pending_calls(&self.0.message, |_| true)?)
    }

    #[getter]
    fn continues(&self) -> bool {
        self.0.continues
    }
}

/// One producer's way into a channel.
#[pyclass(frozen, module = "uimessage._core")]
pub struct Inlet {
    #[pyo3(get)]
    channel: Py<Channel>,
    inlet: stream::Inlet,
    pub call_ids: SharedCallIds,
}

impl Inlet {
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut stream::Channel) -> R) -> R {
        work(&mut self.channel.get().lock().channel)
    }

    /// Sends a chunk and says whether to pause. Call [`notify`](Self::notify) afterwards.
    #[inline]
    pub fn push(&self, chunk: Chunk<'_>, size: usize) -> Result<bool> {
        self.with(|channel| {
            channel.send(self.inlet, chunk, size).map(|()| channel.is_behind(self.inlet.scope))
        })
    }

    /// Another way into the same channel.
    fn beside(&self, py: Python<'_>, scope: stream::ScopeId) -> Self {
        let inlet = self.with(|channel| channel.inlet(scope));
        Self { channel: self.channel.clone_ref(py), inlet, call_ids: self.call_ids.clone() }
    }

    fn close_for(&self, py: Python<'_>, cause: CloseCause) -> Fallible<()> {
        self.with(|channel| channel.close_calls(self.inlet.scope, cause))?;
        Ok(self.notify(py)?)
    }

    #[inline]
    pub fn notify(&self, py: Python<'_>) -> PyResult<()> {
        self.channel.get().notify(py)
    }
}

#[pymethods]
impl Inlet {
    /// Check a chunk's shape and order and send it. A fault raises here, and is not sent.
    fn write(&self, chunk: &Bound<'_, PyAny>) -> Fallible<()> {
        self.send(chunk).map(drop)
    }

    /// `write`, and say whether the producer should pause.
    #[inline]
    fn send(&self, chunk: &Bound<'_, PyAny>) -> Fallible<bool> {
        let sent = with_chunk(chunk, |chunk, size| {
            let state = &mut *self.channel.get().lock();
            state.channel.send(self.inlet, chunk, size)?;
            Ok((state.channel.is_behind(self.inlet.scope), state.has_waiters()))
        });
        match sent {
            Ok((is_behind, has_waiters)) => {
                if has_waiters {
                    self.notify(chunk.py())?;
                }
                Ok(is_behind)
            }
            Err(_) if self.with(|channel| channel.is_sealed(self.inlet.scope)) => Ok(true),
            Err(error) => Err(error.at("chunk").into()),
        }
    }

    /// Send a chunk of the stream's own, whatever the seal and the limits say.
    fn force(&self, chunk: &Bound<'_, PyAny>) -> Fallible<()> {
        with_chunk(chunk, |chunk, _| self.with(|channel| channel.force(self.inlet, chunk)))?;
        Ok(self.notify(chunk.py())?)
    }

    /// Send whole events that another channel has checked, and say whether to pause.
    fn forward(&self, py: Python<'_>, events: &[u8]) -> Fallible<bool> {
        let events = json::utf8(events)?;
        self.with(|channel| channel.forward(self.inlet, events));
        self.notify(py)?;
        Ok(self.is_behind())
    }

    /// The inlet of a source that is merged into this scope.
    fn fork(&self, py: Python<'_>) -> Self {
        self.beside(py, self.inlet.scope)
    }

    /// The inlet of a new scope that is merged into this one.
    fn open_scope(
        &self,
        py: Python<'_>,
        draft: &Draft,
        #[pyo3(from_py_with = needs)] needs: Needs,
    ) -> Fallible<Self> {
        let scope = self.with(|channel| channel.add_scope(self.inlet.scope, &draft.0, needs))?;
        Ok(self.beside(py, scope))
    }

    /// Say who runs a call, whose chunk may still be on its way.
    #[pyo3(signature = (id, on_server, is_approved = false))]
    fn declare_call(&self, id: String, on_server: bool, is_approved: bool) {
        let executor = if on_server { Executor::Server { is_approved } } else { Executor::Browser };
        self.with(|channel| channel.declare(self.inlet, id, executor));
    }

    /// Say that the tool of a declared call is about to run, which makes a checkpoint due.
    fn start_call(&self, py: Python<'_>, id: &str, name: String, is_dynamic: bool) -> PyResult<()> {
        self.with(|channel| channel.start_call(self.inlet.scope, id, CalledTool { name, is_dynamic }));
        self.notify(py)
    }

    /// Say that the server will not run a call after all, so that it stays pending.
    fn release_call(&self, id: &str) {
        self.with(|channel| channel.release_call(id));
    }

    /// The calls that this inlet has declared for the server, and that have no result.
    fn open_calls<'py>(&self, py: Python<'py>) -> Fallible<Bound<'py, PyAny>> {
        loads(py, &self.with(|channel| channel.open_calls(self.inlet))?)
    }

    /// Give an error to each of `open_calls` that the user approved. Left pending, its approval would come again.
    fn close_approved_calls(&self, py: Python<'_>, error_text: &str) -> Fallible<()> {
        self.with(|channel| channel.close_approved_calls(self.inlet, error_text))?;
        Ok(self.notify(py)?)
    }

    /// Give each of the scope's unfinished calls an error result. Left pending, one would pass for the browser's.
    fn close_calls(&self, py: Python<'_>, cause: &str) -> Fallible<()> {
        let cause = match cause {
            "stop" => CloseCause::Stop,
            "failure" => CloseCause::Failure,
            _ => CloseCause::Unread,
        };
        self.close_for(py, cause)
    }

    /// Say that this fork's source is over, and close the calls that it leaves if it broke off.
    fn end_source(&self, py: Python<'_>, has_failed: bool) -> Fallible<()> {
        self.close_for(py, CloseCause::SourceEnd { source: self.inlet.producer, has_failed })
    }

    /// Say whether to drop the scope's later chunks, but for the results of open calls.
    fn seal(&self, py: Python<'_>, is_sealed: bool) -> PyResult<()> {
        self.channel.get().change(py, |state| state.channel.seal(self.inlet.scope, is_sealed))
    }

    /// End the scope, and with the first scope the stream.
    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        self.channel.get().change(py, |state| {
            state.channel.release(self.inlet.scope);
            state.finished |= self.inlet.scope == 0;
        })
    }

    /// The JSON of the scope's message.
    fn message<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        json_bytes(py, &self.with(|channel| channel.message(self.inlet.scope)))
    }

    /// The JSON of the scope's message as of the step that is due.
    fn next_step<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        json_bytes(py, &self.with(|channel| channel.next_step(self.inlet.scope)).unwrap_or_default())
    }

    /// The JSON of the scope's message as it would be saved if the stream stopped now.
    fn checkpoint<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        json_bytes(py, &self.with(|channel| channel.checkpoint(self.inlet.scope)))
    }

    #[getter]
    fn scope(&self) -> usize {
        self.inlet.scope
    }

    #[getter]
    fn is_behind(&self) -> bool {
        self.with(|channel| channel.is_behind(self.inlet.scope))
    }

    #[getter]
    fn is_aborted(&self) -> bool {
        self.with(|channel| channel.ending(self.inlet.scope).is_aborted)
    }

    #[getter]
    fn finish_reason(&self) -> Option<String> {
        self.with(|channel| channel.ending(self.inlet.scope).finish_reason.clone())
    }

    #[getter]
    fn error_text(&self) -> Option<String> {
        self.with(|channel| channel.ending(self.inlet.scope).error_text.clone())
    }
}

pub fn json_bytes<'py>(py: Python<'py>, json: &str) -> Bound<'py, PyAny> {
    PyBytes::new(py, json.as_bytes()).into_any()
}

/// Read the JSON of a reply. An integer that is too long for Python becomes the string of its digits.
///
/// A message that was sent must reach `on_end`, even if a model got stuck on one digit.
#[pyfunction]
pub fn load_reply<'py>(py: Python<'py>, json: &[u8]) -> Fallible<Bound<'py, PyAny>> {
    let json = json::utf8(json)?;
    loads(py, json).or_else(|_| {
        let options = [("parse_int", wrap_pyfunction!(int_or_digits, py)?)].into_py_dict(py)?;
        Ok(py.import("json")?.call_method("loads", (json,), Some(&options))?)
    })
}

#[pyfunction]
fn int_or_digits(digits: Bound<'_, PyAny>) -> Bound<'_, PyAny> {
    digits.py().get_type::<PyInt>().call1((&digits,)).unwrap_or(digits)
}
