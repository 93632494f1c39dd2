//! One model reply on its way to a channel: provider bytes in, and no Python object for a token.

use std::time::Instant;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use uimessage_core::assemble::Assembler;
use uimessage_core::chunk::{Chunk, ChunkType};
use uimessage_core::json::Document;
use uimessage_core::providers::{self, ProviderFailure, Target};
use uimessage_core::stream::pending_calls;
use uimessage_core::{Error, ErrorKind, Place, Result};

use crate::arguments::bytes_argument;
use crate::build::loads;
use crate::chunks::with_chunk;
use crate::error::{Failure, Fallible, new_provider_error};
use crate::inlet::Inlet;

#[pyclass(module = "uimessage._core")]
pub struct Transcoder {
    transcoder: providers::Transcoder,
    outlet: Outlet,
    /// Called once, when nothing more of the response is to be expected but the end of its body.
    #[pyo3(set)]
    on_last_event: Option<Py<PyAny>>,
}

struct Outlet {
    inlet: Py<Inlet>,
    send_reasoning: bool,
    send_sources: bool,
    /// The step in full, whatever the client is sent, for the model's next request.
    transcript: Assembler,
    behind: bool,
    /// When the latest response gave its first chunk.
    first_chunk: Option<Instant>,
    /// The events of a response that has shown the user nothing, while another may yet take its place.
    held: Option<Vec<String>>,
}

impl Outlet {
    #[inline]
    fn send(&mut self, chunk: Chunk<'_>, size: usize) -> Result<()> {
        if chunk.kind() == ChunkType::StartStep {
            self.first_chunk = Some(Instant::now());
        }
        if self.held.is_some() {
            return self.hold(chunk, size);
        }
        self.pass_on(chunk, size)
    }

    #[cold]
    fn hold(&mut self, chunk: Chunk<'_>, size: usize) -> Result<()> {
        use ChunkType::*;
        let kind = chunk.kind();
        let shows_nothing =
            matches!(kind, StartStep | TextStart | TextEnd | ReasoningStart | ReasoningEnd | Custom);
        if self.is_sent(kind) && !shows_nothing {
            return self.release().and_then(|()| self.pass_on(chunk, size));
        }
        let mut event = String::new();
        chunk.encode(&mut event)?;
        self.held.get_or_insert_default().push(event);
        Ok(())
    }

    fn release(&mut self) -> Result<()> {
        for event in self.held.take().unwrap_or_default() {
            Chunk::parse(event.trim_start_matches("data: ").trim_end(), |chunk| self.pass_on(chunk, 0))?;
        }
        Ok(())
    }

    #[inline]
    fn is_sent(&self, kind: ChunkType) -> bool {
        use ChunkType::*;
        match kind {
            ReasoningStart | ReasoningDelta | ReasoningEnd => self.send_reasoning,
            SourceUrl | SourceDocument => self.send_sources,
            _ => true,
        }
    }

    #[inline]
    fn pass_on(&mut self, chunk: Chunk<'_>, size: usize) -> Result<()> {
        if self.is_sent(chunk.kind()) {
            self.behind = self.inlet.get().push(chunk.clone(), size)?;
        }
        self.transcript.add(&chunk).map(drop)
    }
}

/// Waking the reader runs Python code, which must find the reply free to be read.
fn notify(reply: PyRefMut<'_, Transcoder>) -> PyResult<()> {
    let py = reply.py();
    let inlet = reply.outlet.inlet.clone_ref(py);
    drop(reply);
    inlet.get().notify(py)
}

/// The name that a provider is told for a tool.
#[pyfunction]
pub fn accepted_tool_name(name: &str) -> String {
    providers::accepted_tool_name(name).into_owned()
}

/// Whatever is wrong with a provider's bytes is the provider's failure.
#[cold]
fn provider_error(py: Python<'_>, mut error: Error) -> PyResult<PyErr> {
    if !matches!(error.kind(), ErrorKind::Protocol | ErrorKind::Validation) {
        return Ok(Failure(error).into());
    }
    match error.take_cause().and_then(|cause| cause.downcast::<ProviderFailure>().ok()) {
        Some(failure) => new_provider_error(py, &error, failure.status, failure.code.as_deref()),
        None => {
            let exception = new_provider_error(py, &error, None, None)?;
            exception.set_cause(py, Some(Failure(error).into()));
            Ok(exception)
        }
    }
}

impl Transcoder {
    /// Adds a chunk that the client already has to the transcript alone.
    pub fn note(&mut self, chunk: &str) -> Result<()> {
        let note = |chunk: Chunk<'_>| {
            if let Chunk::Other(_, fields) = &chunk {
                self.transcoder.claim_call_id(&fields.get("toolCallId").str());
            }
            self.outlet.transcript.add(&chunk).map(drop)
        };
        Chunk::parse(chunk, note).at("chunk")
    }
}

#[pymethods]
impl Transcoder {
    #[new]
    fn new(inlet: Py<Inlet>, send_reasoning: bool, send_sources: bool) -> Self {
        let transcript = Assembler::default();
        Self {
            transcoder: providers::Transcoder::sharing(inlet.get().call_ids.clone()),
            outlet: Outlet {
                inlet,
                send_reasoning,
                send_sources,
                transcript,
                behind: false,
                first_chunk: None,
                held: None,
            },
            on_last_event: None,
        }
    }

    /// Gives the names of the application's tools, which a provider may have been told in another form.
    fn set_tools(&mut self, names: Vec<String>) {
        self.transcoder.set_tools(names.iter().map(String::as_str));
    }

    /// Gives the ids of the reply's hosted calls that await results, and the transcript a place for those.
    fn carry_hosted_calls(&mut self) -> Fallible<Vec<String>> {
        let inlet = self.outlet.inlet.get();
        let ids: Vec<_> = inlet.with(|channel| channel.reply().hosted_calls().collect());
        if !ids.is_empty() {
            let is_hosted = |id: &str| ids.iter().any(|hosted| hosted == id);
            let pending = inlet.with(|channel| pending_calls(channel.reply(), is_hosted))?;
            for each in Document::parse(&pending)?.value().items() {
                self.note(&each.get("call").to_json()?)?;
            }
        }
        Ok(ids)
    }

    /// Starts a response, which may bring the results of these hosted calls.
    fn begin(
        &mut self,
        format: &str,
        model: &str,
        dialect: Option<&str>,
        hosted_calls: Vec<String>,
    ) -> Fallible<()> {
        self.outlet.first_chunk = None;
        self.outlet.held = None;
        self.transcoder.begin(&Target::new(format, model, dialect)?, hosted_calls);
        Ok(())
    }

    /// Says that the caller starts the step of the response that has just begun.
    fn join_step(&mut self) {
        self.transcoder.join_step();
    }

    /// Holds the response's chunks back until one would show the user something, or until `release`.
    fn hold(&mut self) {
        self.outlet.held = Some(Vec::new());
    }

    fn release(mut this: PyRefMut<'_, Self>) -> Fallible<()> {
        this.outlet.release()?;
        Ok(notify(this)?)
    }

    /// Whether all that the response has given is held back.
    #[getter]
    fn is_holding(&self) -> bool {
        self.outlet.held.is_some()
    }

    /// Gives up on a response that the client never got, or has been told to drop.
    fn forget(&mut self) {
        self.outlet.held = None;
        self.transcoder.forget();
    }

    /// The token to ask again with, if the provider stopped in mid-response. `feed` then takes the rest.
    fn resume(&mut self) -> Option<String> {
        self.transcoder.resume()
    }

    /// Sends the chunks of these bytes, and gives `None` when it needs more. It stops early to give the
    /// calls that the model has finished, or none if the reader is behind; go on with empty bytes.
    fn feed<'py>(
        mut this: PyRefMut<'py, Self>,
        data: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyList>>> {
        let py = data.py();
        let Self { transcoder, outlet, on_last_event } = &mut *this;
        transcoder.push(&bytes_argument(data)?);
        outlet.behind = false;
        let stopped = loop {
            match transcoder.next(&mut |chunk| outlet.send(chunk, 0)) {
                Ok(true) if !(outlet.behind || transcoder.has_calls()) => {}
                other => break other,
            }
        };
        let calls = transcoder.take_calls();
        let on_last_event = on_last_event.take_if(|_| transcoder.has_last_event());
        notify(this)?;
        if let Some(callback) = on_last_event {
            callback.call0(py)?;
        }
        match stopped {
            Ok(false) => Ok(None),
            Ok(true) => {
                PyList::new(py, calls.iter().map(|call| loads(py, call)).collect::<Fallible<Vec<_>>>()?)
                    .map(Some)
            }
            Err(error) => Err(provider_error(py, error)?),
        }
    }

    /// Says that the response has no more bytes. `feed` then sends what is left, or raises.
    fn close(&mut self) {
        self.transcoder.close();
    }

    /// Ends the text and reasoning that a failed response left open.
    fn abandon(mut this: PyRefMut<'_, Self>) -> Fallible<()> {
        let Self { transcoder, outlet, .. } = &mut *this;
        transcoder.abandon(&mut |chunk| outlet.send(chunk, 0))?;
        Ok(notify(this)?)
    }

    fn write(this: &Bound<'_, Self>, chunk: &Bound<'_, PyAny>) -> Fallible<()> {
        let borrow = || this.try_borrow_mut().map_err(|error| Error::host(PyErr::from(error)));
        with_chunk(chunk, |chunk, size| borrow()?.outlet.send(chunk, size)).at("chunk")?;
        Ok(notify(borrow()?)?)
    }

    /// `write` for a chunk that is JSON already.
    fn write_json(mut this: PyRefMut<'_, Self>, chunk: &[u8]) -> Fallible<()> {
        let json = uimessage_core::json::utf8(chunk)?;
        Chunk::parse(json, |chunk| this.outlet.send(chunk, json.len())).at("chunk")?;
        Ok(notify(this)?)
    }

    /// The JSON of a list of one UI message: everything since the transcript was cleared.
    fn transcript<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, format!("[{}]", self.outlet.transcript.message()).as_bytes())
    }

    fn clear_transcript(&mut self) {
        self.outlet.transcript = Assembler::default();
    }

    /// How many events all responses have brought. Pings and comments do not count.
    #[getter]
    fn events_seen(&self) -> u64 {
        self.transcoder.events_seen()
    }

    /// Whether nothing more of the response is to be expected but the end of its body.
    #[getter]
    fn has_last_event(&self) -> bool {
        self.transcoder.has_last_event()
    }

    /// The seconds since the latest response gave its first chunk, if it has.
    #[getter]
    fn first_chunk_age(&self) -> Option<f64> {
        self.outlet.first_chunk.map(|moment| moment.elapsed().as_secs_f64())
    }

    /// What the provider has said of the latest response.
    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (report, dict) = (self.transcoder.report(), PyDict::new(py));
        let usage = report.usage;
        dict.set_item(
            "usage",
            (usage.input, usage.output, usage.cached, usage.reasoning, usage.cache_write),
        )?;
        dict.set_item("raw_usage", report.raw_usage.as_ref().map(|json| loads(py, json)).transpose()?)?;
        dict.set_item("id", &report.id)?;
        dict.set_item("model", &report.model)?;
        dict.set_item("finish_reason", report.finish_reason)?;
        dict.set_item("paused", report.paused)?;
        dict.set_item("awaits_approval", report.awaits_approval)?;
        dict.set_item("withdrawn", &report.withdrawn)?;
        Ok(dict)
    }
}
