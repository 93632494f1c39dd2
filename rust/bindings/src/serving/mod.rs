//! Requests from a browser, and the replay of a continuation.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use uimessage_core::json::{self, Document, Value};
use uimessage_core::request::{self, Body, ClientTools, Policy, Request};
use uimessage_core::{Place, object, replay};

use crate::build::to_python;
use crate::door::{self, with_value};
use crate::encode::{Halves, write_json};
use crate::error::Fallible;
use crate::object::Object;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("BODY_BYTES", request::BODY_BYTES)?;
    module.add_function(wrap_pyfunction!(check_body_size, module)?)?;
    module.add_function(wrap_pyfunction!(parse_request, module)?)?;
    module.add_function(wrap_pyfunction!(apply_request, module)?)?;
    module.add_class::<Replay>()
}

#[pyfunction]
fn check_body_size(size: usize, limit: usize) -> Fallible<()> {
    Ok(request::check_size(size, limit)?)
}

/// The fields of a `ChatRequest`.
#[pyfunction]
fn parse_request<'py>(
    body: &Bound<'py, PyAny>,
    system_messages: bool,
    provider_references: bool,
    url_schemes: Vec<String>,
    max_bytes: usize,
) -> Fallible<Bound<'py, PyAny>> {
    request::check_size(door::bytes_of(body).map_or(0, |bytes| bytes.len()), max_bytes)?;
    let policy = Policy { system_messages, provider_references, url_schemes };
    with_value!(body, "body", |input| {
        let Body { id, request, extra } = request::parse(&input, &policy)?;
        let fields = object! {
            "id": id,
            "messages": request.messages,
            "trigger": request.trigger,
            "message_id": request.message_id.or(Value::Null),
            "extra": extra,
            "_single": request.single,
        };
        to_python(body.py(), &fields)
    })
}

/// `stored` is what `load_messages` returned.
#[pyfunction]
fn apply_request<'py>(
    request: &Bound<'py, PyAny>,
    stored: &Bound<'py, PyAny>,
    client_tools: Option<Vec<String>>,
) -> Fallible<Bound<'py, PyAny>> {
    let field = |name| request.getattr(name).map(|value| Value::Source(Object(value)));
    let request = Request {
        messages: door::objects(&request.getattr("messages")?).at("messages")?.items().collect(),
        trigger: field("trigger")?,
        message_id: field("message_id")?,
        single: field("_single")?.is_true(),
    };
    let messages: Vec<_> = Value::Source(Object(stored.clone())).items().collect();
    let tools = client_tools.map_or(ClientTools::Unknown, ClientTools::Named);
    to_python(stored.py(), &request::apply(&request, &messages, &tools)?)
}

#[pyclass(module = "uimessage._core")]
struct Replay(replay::Replay);

#[pymethods]
impl Replay {
    #[new]
    fn new(message: &Bound<'_, PyAny>, id: &str, client_version: i64) -> Fallible<Self> {
        let mut json = String::new();
        write_json(message, Halves::Replace, &mut json)?;
        Ok(Self(replay::Replay::new(&Document::parse(&json)?.value(), id, client_version)?))
    }

    /// The events that rebuild the message. They are given once.
    fn take_opening<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, std::mem::take(&mut self.0.opening).as_bytes())
    }

    /// What the replay has in place of a piece of the stream.
    fn follow<'py>(&mut self, piece: Bound<'py, PyBytes>) -> Fallible<Bound<'py, PyBytes>> {
        let changed = self.0.follow(json::utf8(piece.as_bytes())?);
        Ok(changed.map_or_else(|| piece.clone(), |events| PyBytes::new(piece.py(), events.as_bytes())))
    }
}
