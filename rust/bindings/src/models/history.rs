//! The rules for whole lists of model messages.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use uimessage_core::json::{Document, Value};
use uimessage_core::messages;
use uimessage_core::model::prune::Pruning;
use uimessage_core::model::{self, pending, repair};

use super::format;
use crate::build::to_python;
use crate::door::{self, with_value};
use crate::encode::{Halves, write_json};
use crate::error::Fallible;
use crate::object::Object;

/// Mend what providers reject. A sound history comes back unchanged.
///
/// A tool call with no result gets an error saying that it was interrupted, and input that is not an
/// object is wrapped in one. Blank text, empty messages, results with no call, repeated item ids and
/// reasoning left alone in its step go.
#[pyfunction]
pub fn repair_model_messages<'py>(model_messages: &Bound<'py, PyAny>) -> Fallible<Bound<'py, PyAny>> {
    with_value!(model_messages, "messages", |input| to_python(model_messages.py(), &repair::repair(&input)?))
}

#[pyfunction]
pub fn prune<'py>(messages: &Bound<'py, PyAny>, options: &Bound<'py, PyAny>) -> Fallible<Bound<'py, PyAny>> {
    let pruning = Pruning::read(&door::objects(options)?)?;
    with_value!(messages, "messages", |input| to_python(
        messages.py(),
        &model::prune::prune(&input, &pruning)?
    ))
}

/// The checked model messages of a `messages` argument, as a list of their own.
#[pyfunction]
pub fn load_model_messages<'py>(messages: &Bound<'py, PyAny>) -> Fallible<Bound<'py, PyAny>> {
    with_value!(messages, "messages", |input| {
        model::history(&input)?;
        to_python(messages.py(), &messages::list(&input)?.items().collect())
    })
}

#[pyfunction]
pub fn open_calls<'py>(messages: &Bound<'py, PyAny>) -> Fallible<Bound<'py, PyAny>> {
    with_value!(messages, "messages", |input| to_python(messages.py(), &pending::open_calls(&input)?))
}

/// The bytes to sign for a value, which are the same after a browser has read and written it.
#[pyfunction]
pub fn canonical_json<'py>(value: &Bound<'py, PyAny>) -> Fallible<Bound<'py, PyBytes>> {
    let (mut json, mut canonical) = (String::new(), String::new());
    write_json(value, Halves::Replace, &mut json)?;
    pending::write_canonical(Document::parse(&json)?.root(), &mut canonical);
    Ok(PyBytes::new(value.py(), canonical.as_bytes()))
}

#[pyfunction]
#[pyo3(signature = (format, messages, model = ""))]
pub fn to_request<'py>(
    format: &str,
    messages: &Bound<'py, PyAny>,
    model: &str,
) -> Fallible<Bound<'py, PyAny>> {
    let format = self::format(format)?;
    with_value!(messages, "messages", |input| to_python(
        messages.py(),
        &format.to_request_for(model, &input)?
    ))
}

#[pyfunction]
pub fn tool_definition<'py>(
    format: &str,
    name: Bound<'py, PyAny>,
    description: Option<Bound<'py, PyAny>>,
    schema: Bound<'py, PyAny>,
) -> Fallible<Bound<'py, PyAny>> {
    let (py, value) = (name.py(), |object| Value::Source(Object(object)));
    to_python(py, &self::format(format)?.tool(value(name), description.map(value).into(), value(schema)))
}
